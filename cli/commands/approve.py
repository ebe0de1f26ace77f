"""`abg approve`."""

import os
import subprocess
import tempfile
from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.runtime.replay import replay, state_of
from bridge.specs.spec import read_file
from bridge.views.inbox import aftermath
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.arguments.text import read_text
from cli.terminal import output
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair
from store.reader import Log

PANEL = commands.TASKS


def command(
    request: Annotated[str, typer.Argument(metavar="ID")],
    always: Annotated[bool, typer.Option("--always", help="Also grant the same again, until the run is over.")] = False,
    edit: Annotated[bool, typer.Option("--edit", help="Change the plan in your editor first.")] = False,
    file: Annotated[
        str, typer.Option("--file", metavar="FILE", help="Approve the plan in this file instead; - for stdin.")
    ] = "",
    only_print: Annotated[bool, typer.Option("--print", hidden=True)] = False,
    as_json: Json = False,
) -> None:
    """Grant an agent's request for permission, or approve its plan.

    Example: `abg approve a3`
    """
    pair = selection.existing_pair()
    if only_print:  # For the editor of a person on another machine.
        output.emit_json({"ok": True, "plan": plans(pair, request, file)[1]})
        return
    plan = changed_plan(pair, request, edit, file) if edit or file else ""
    more = aftermath(pair, state_of(pair), request)
    lifecycle.ask(pair, control.Permit(request, allow=True, text=plan, always=always))
    how = ", with your plan" if plan else ", and the same again until the run is over" if always else ""
    output.result(as_json, {"id": request}, f"Approved {request}{how}.{more}")


def plans(pair: Pair, request: str, file: str) -> tuple[str, str]:
    """The agent's, and the one that the person starts from."""
    with Log(pair.log) as log:
        state = replay(log)
        if (entry := state.inbox.get(request)) is None or entry.kind != "plan":
            raise Refused("unknown_id", f"No plan {request} is waiting: `abg inbox` lists those that are.")
        drafted = log.event(state.tasks[entry.task].texts.plan).text
    return drafted, drafted if not file else read_text("-") if file == "-" else read_file(file)


def changed_plan(pair: Pair, request: str, edit: bool, file: str) -> str:
    """Empty if it is as the agent wrote it."""
    drafted, plan = plans(pair, request, file)
    if edit:
        plan = edited(plan)
    if not plan.strip():
        raise Refused("empty", f"The plan is empty, so nothing was approved. `abg deny {request}` refuses it.")
    return "" if plan.strip() == drafted.strip() else plan


def edited(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as directory:
        with open(path := os.path.join(directory, "plan.md"), "w", encoding="utf-8") as draft:
            draft.write(f"{text.rstrip()}\n")
        # Through the shell, as git does, since the variable may hold options.
        if status := subprocess.call(["/bin/sh", "-c", f'{editor} "$1"', "editor", path]):
            raise Refused("editor", f"{editor} exited with status {status}, so nothing was approved. Check $EDITOR.")
        return read_file(path)
