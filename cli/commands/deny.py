"""`abg deny`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol import control

PANEL = commands.TASKS


def command(
    request: Annotated[str, typer.Argument(metavar="ID")],
    reason: Annotated[list[str] | None, typer.Argument(metavar="[REASON]", help="What to tell the agent.")] = None,
    as_json: Json = False,
) -> None:
    """Refuse an agent's request for permission.

    Example: `abg deny a3 "Use the test database instead."`
    """
    lifecycle.ask(selection.existing_pair(), control.Permit(request, allow=False, text=" ".join(reason or ())))
    output.result(as_json, {"id": request}, f"Denied {request}.")
