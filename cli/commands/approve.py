"""`abg approve`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from cli import commands, output, selection
from cli.options import Json
from protocol import control

PANEL = commands.TASKS


def command(request: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Grant an agent's request for permission.

    Example: `abg approve a3`
    """
    lifecycle.ask(selection.existing_pair(), control.Permit(request, allow=True))
    if as_json:
        output.emit_json({"ok": True, "id": request})
    else:
        output.say(f"Approved {request}.")
