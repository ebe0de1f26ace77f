"""`abg up`."""

import os
import shlex
import shutil
from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.system import environment
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.launch import tmux
from cli.terminal import output

PANEL = commands.TALK


def command(
    unattended: Annotated[bool, typer.Option("--unattended", help="Skip both agents' permission prompts.")] = False,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Open them, but do not attach.")] = False,
    only_print: Annotated[bool, typer.Option("--print", help="Only print the commands to type.")] = False,
    as_json: Json = False,
) -> None:
    """Open Claude, Codex and the dashboard side by side in tmux, or attach to them.

    Example: `abg up`
    """
    pair, mode = selection.pair(), ["--unattended"] * unattended
    panes = {"claude": ["claude", *mode], "codex": ["codex", *mode], "watch": ["watch"]}
    if only_print or not shutil.which("tmux"):
        lines = [pair.command(" ".join(words)) for words in panes.values()]
        if as_json:
            output.emit_json({"ok": True, "session": None, "commands": lines})
        else:
            why = "" if only_print else "tmux is not installed. "
            output.note(f"{why}Type each of these in a terminal of its own, in {pair.cwd}:")
            output.say("\n".join(lines))
        return
    lifecycle.wake(pair)  # So that all three find this pair, and none a pair further up.
    programs = {role: environment.abg_command(f"--pair={pair.name}", *words) for role, words in panes.items()}
    opened, session = tmux.open_panes(pair, programs), tmux.session_name(pair)
    if unattended and not {"claude", "codex"} <= set(opened):
        output.warn("an agent that was already open keeps its permission prompts.")
    if as_json:
        output.emit_json({"ok": True, "session": session, "opened": opened})
    elif detach or not (os.isatty(0) and os.isatty(1)):
        output.say(f"They are open in tmux. To see them: tmux attach -t {shlex.quote(session)}")
    else:
        tmux.attach(pair)
