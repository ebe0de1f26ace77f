"""`abg approve`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from cli import commands, output, selection
from cli.options import Json
from protocol import control

PANEL = commands.TASKS


def command(
    request: Annotated[str, typer.Argument(metavar="ID")],
    always: Annotated[bool, typer.Option("--always", help="Also grant the same again, until the run is over.")] = False,
    as_json: Json = False,
) -> None:
    """Grant an agent's request for permission.

    Example: `abg approve a3`
    """
    lifecycle.ask(selection.existing_pair(), control.Permit(request, allow=True, always=always))
    if as_json:
        output.emit_json({"ok": True, "id": request})
    else:
        output.say(
            f"Approved {request}, and the same again until the run is over." if always else f"Approved {request}."
        )
