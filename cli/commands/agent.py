"""`abg agent`."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer

from bridge.admin import lifecycle
from bridge.agents.acp import dialects, launch
from bridge.agents.errors import Obstacle
from bridge.config import agents
from bridge.config.agents import AgentSetting
from bridge.core import members
from bridge.runtime.replay import state_of
from bridge.system import client
from cli import commands
from cli.arguments.options import Json
from cli.terminal import output
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair, all_pairs, base_dir, pairs_here

PANEL = commands.ADMIN
app = typer.Typer(help="More agents for your teams: Gemini CLI, OpenCode, Qwen Code, or any other that speaks ACP.")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command()
def add(
    name: Name,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="Not needed for gemini, opencode and qwen.", show_default=False),
    ] = None,
    writable: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Where it keeps its state, for use in a sandbox.")
    ] = None,
    key: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE", help="A key of Claude's or Codex's that it may use too.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add an agent to every pair of yours, or replace the one with this name.

    Example: `abg agent add gemini`, or `abg agent add flash -- gemini --acp -m gemini-2.5-flash`
    """
    if problem := agents.name_problem(name):
        raise Refused("bad_name", f"{name!r} cannot name an agent: {problem}.")
    if any("=" in variable for variable in key or ()):
        raise Refused("usage", "--key takes only the name of a variable, as in --key OPENAI_API_KEY.")
    places = tuple(os.path.abspath(os.path.expanduser(path)) for path in writable or ())
    setting = AgentSetting(checked(name, command or []), places, tuple(key or ()))
    with telling_the_daemons():
        replaced = agents.save(name, setting)
    text = f"{'Replaced' if replaced else 'Added'} {name}: {shlex.join(setting.command)}"
    remark = f"It starts when it has mail. Try `abg send {name} 'Say hello' --wait`."
    output.result(as_json, {"agent": view(name, setting)}, text, remark)


def checked(name: str, words: list[str]) -> tuple[str, ...]:
    if not words and name not in dialects.KNOWN:
        known = ", ".join(dialects.KNOWN)
        raise Refused(
            "usage", f"Give its command, as in `abg agent add {name} -- PROGRAM --acp`. Only {known} need none."
        )
    program, *arguments = words or dialects.KNOWN[name].command
    command = (os.path.abspath(program) if os.sep in program and os.path.exists(program) else program, *arguments)
    try:
        launch.find(command, os.environ)
    except Obstacle as missing:
        quoted = " Give the command as separate words, with no quotes around them." if " " in program else ""
        raise Refused("agent_missing", f"{missing}.{quoted}") from None
    return command


@contextlib.contextmanager
def telling_the_daemons() -> Iterator[None]:
    """Before the change, a daemon refuses its own agents. After it, each tries again with the new settings."""
    running = [pair for pair in all_pairs(base_dir()) if client.probe(pair)]
    for pair in running:
        try:
            client.call(pair, control.Lend({}, guests_only=True))
        except Refused as refusal:
            if refusal.code == "not_the_person":
                raise
    yield
    for pair in running:
        if pair in pairs_here():  # This shell's environment may be meant for this project alone.
            lifecycle.lend_environment(pair, guests_only=True)
        else:
            with contextlib.suppress(Refused):
                client.call(pair, control.Lend({}, guests_only=True))


def view(name: str, setting: AgentSetting) -> dict[str, object]:
    return {"name": name, **msgspec.structs.asdict(setting), "installed": bool(shutil.which(setting.command[0]))}


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the agents that you have added.

    Example: `abg agent list`
    """
    added = agents.load()
    width, lines = max(map(len, added), default=0), []
    for name, setting in added.items():
        missing = "" if shutil.which(setting.command[0]) else "  (not installed)"
        lines.append(f"{name:{width}}  {output.one_line(shlex.join(setting.command))}{missing}")
    fields = {"agents": [view(name, setting) for name, setting in added.items()]}
    output.listing(as_json, fields, lines, "No agents beside Claude and Codex yet: `abg agent add gemini` adds one.")


@app.command()
def rm(name: Name, as_json: Json = False) -> None:
    """Remove an agent, unless a task needs it. Mail that waits for it is cancelled.

    Example: `abg agent rm gemini`
    """
    for pair in all_pairs(base_dir()):
        if tasks := open_tasks(pair, name):
            raise Refused(
                "agent_in_use",
                f"{name} has open tasks in {pair.cwd}: {', '.join(tasks)}. "
                f"Let them end, or run `{pair.command(f'task cancel {tasks[0]}')}` there.",
            )
    with telling_the_daemons():
        if not agents.save(name, None):
            raise Refused("unknown_agent", f"You have added no agent {name!r}: see `abg agent list`.")
    output.result(as_json, {"name": name}, f"Removed {name}.")


def open_tasks(pair: Pair, name: str) -> list[str]:
    """A pair whose log cannot be read keeps the agent by itself, for as long as a task needs it."""
    with contextlib.suppress(Refused, OSError):
        state = state_of(pair)
        if name in state.agents and state.agents[name].starts_on_mail and not pair.project_gone:
            return members.tasks_of(state, name)
    return []
