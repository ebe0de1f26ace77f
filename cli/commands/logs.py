"""`abg logs`."""

import os
import sys
from typing import Annotated

import typer

from bridge.system import logs
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol.errors import Refused
from protocol.visible import COLOUR

PANEL = commands.LOOK


def command(
    codex: Annotated[bool, typer.Option("--codex", help="The app-server's log, not the daemon's.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", metavar="N", min=0, help="How many lines.")] = 100,
    as_json: Json = False,
) -> None:
    """Print the end of the daemon's text log. For the conversation, see `abg history`.

    Example: `abg logs --codex -f`
    """
    pair = selection.pair()
    path = pair.path(logs.CODEX_LOG if codex else logs.DAEMON_LOG)
    if not os.path.exists(path):
        raise Refused("no_log", f"There is no log {path} yet: `{pair.command('start')}` starts the pair.")
    data, end = logs.tail(path, lines)
    show(path, data, as_json)
    for data in logs.follow(path, end) if follow else ():
        show(path, data, as_json)


def show(path: str, data: bytes, as_json: bool) -> None:
    """Codex colours its log even in a file."""
    lines = [COLOUR.sub("", line.decode(errors="replace")) for line in data.splitlines()]
    if as_json:
        output.emit_json({"ok": True, "log": path, "lines": lines})
    elif lines:
        output.say("\n".join(lines))
    sys.stdout.flush()
