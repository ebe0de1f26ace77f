"""`abg continue`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, parse_duration
from cli.terminal import output
from protocol import control

PANEL = commands.TASKS


def command(
    target: Annotated[str, typer.Argument(metavar="[ID]", help="A hold or task, as `abg status` lists it.")] = "",
    override: Annotated[str, typer.Option(metavar="DURATION", help="Open the budget gates for this long.")] = "",
    as_json: Json = False,
) -> None:
    """Lift a hold: your Esc or pause, a spent allowance, the loop guard, a task's limit.

    Example: `abg continue --override 30m`
    """
    request = control.Continue(target, parse_duration(override) if override else 0)
    done = lifecycle.ask(selection.existing_pair(), request)
    text = "\n".join(done) or "Nothing is held by you. For a quota pause, use --override DURATION."
    output.result(as_json, {"done": done}, text)
