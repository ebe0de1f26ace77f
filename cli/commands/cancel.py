"""`abg cancel`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol import control

PANEL = commands.TALK


def command(
    message: Annotated[str, typer.Argument(metavar="ID", help="As `abg send` and `abg history` print it.")],
    as_json: Json = False,
) -> None:
    """Take back a message that has not been sent yet.

    Example: `abg cancel m12-h4b7df`
    """
    cancelled = lifecycle.ask(selection.existing_pair(), control.Cancel(message))
    output.result(as_json, {"id": cancelled, "state": "cancelled"}, f"Cancelled {cancelled}.")
