"""`abg events`."""

import sys
from typing import Annotated

import msgspec
import typer

from cli import commands
from cli.arguments import selection
from cli.terminal import output
from store.reader import Log

PANEL = commands.LOOK


def command(
    since: Annotated[
        int, typer.Option(min=0, max=2**62, metavar="SEQ", help="Show only the events after this one.")
    ] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as events are added.")] = False,
) -> None:
    """Print the raw log as JSON Lines.

    Example: `abg events -f | jq .type`
    """
    with Log(selection.pair().log) as log:
        for record in log.follow(since) if follow else log.read(since):
            if record is None:
                sys.stdout.flush()
            else:
                output.emit_json({"seq": record.seq, "at": record.at, **msgspec.to_builtins(record.event)})
