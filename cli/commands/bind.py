"""`abg bind`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol import control
from protocol.errors import Refused

PANEL = commands.TALK


def command(
    thread: Annotated[str, typer.Argument(help="As /status shows it in Codex.")], as_json: Json = False
) -> None:
    """Choose the Codex thread that messages go to. Nothing already in it crosses to Claude.

    Example: `abg bind 019a6f52-7c1e-7d30-b5a1-2f6c1d9e8a44`
    """
    if not thread.strip():
        raise Refused("usage", "The thread's id is empty: `/status` in Codex shows it.")
    bound = lifecycle.ask(selection.pair(), control.Bind(thread))
    output.result(as_json, {"threadId": bound}, f"Bound to thread {bound}.")
