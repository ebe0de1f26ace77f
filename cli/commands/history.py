"""`abg history`."""

from typing import Annotated

import typer

from bridge.replay import replay
from bridge.views import history
from cli import commands, output, selection
from cli.options import Json
from store.reader import Log

PANEL = commands.LOOK


def command(
    count: Annotated[int, typer.Option("-n", min=0, metavar="N", help="Show the last N messages.")] = 50,
    everything: Annotated[bool, typer.Option("--all", help="Show every message.")] = False,
    as_json: Json = False,
) -> None:
    """Show the conversation, oldest first.

    Example: `abg history -n 10`
    """
    with Log(selection.pair().log) as log:
        entries = history.history(log, replay(log), None if everything else count)
        if as_json:
            output.emit_json(list(entries))
            return
        for entry in entries:
            state = entry["state"] + (f": {entry['reason']}" if entry["reason"] else "")
            output.say(f"{output.clock(entry['at'])}  {entry['from']} → {entry['to']}  {entry['id']}  ({state})")
            output.say("".join(f"    {line}\n" for line in entry["text"].split("\n")))
