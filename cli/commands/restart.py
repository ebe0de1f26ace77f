"""`abg restart`."""

import signal
from enum import StrEnum
from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.admin.restart import restart
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output

PANEL = commands.ADMIN


class Part(StrEnum):
    codex = "codex"
    daemon = "daemon"


def command(
    part: Annotated[Part | None, typer.Argument(metavar="[codex|daemon]", help="Both, unless you name one.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Do not wait for Codex's turn to end.")] = False,
    as_json: Json = False,
) -> None:
    """Restart Codex's app-server or the daemon. The thread, the queue and the terminals carry on.

    Example, after updating Codex: `abg restart codex`
    """
    pair = selection.existing_pair()
    parts = [part] if part else [Part.daemon, Part.codex]
    for number in (signal.SIGTERM, signal.SIGHUP):  # As with Ctrl-C, the queue that it paused must go on.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    restart(pair, daemon=Part.daemon in parts, codex=Part.codex in parts, now=now, tell=output.note)
    warnings = lifecycle.start(pair)
    if as_json:
        output.emit_json({"ok": True, "pairId": pair.id, "restarted": parts, "warnings": warnings})
        return
    output.warn(*warnings)
    names = {Part.daemon: "the daemon", Part.codex: "Codex's app-server"}
    output.say(f"Restarted {' and '.join(names[part] for part in parts)} of {pair.id}.")
