"""`abg history`."""

import sys
from itertools import chain
from typing import Annotated

import typer

from bridge.runtime.replay import replay
from bridge.views import history
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, parse_time
from cli.terminal import output
from protocol.errors import Refused
from store.reader import END, Log

PANEL = commands.LOOK
# A few screens.
USUAL_COUNT = 50


def command(
    count: Annotated[
        int | None,
        typer.Option("-n", min=0, max=END, metavar="N", help=f"Show the last N messages, not {USUAL_COUNT}."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Show every message.")] = False,
    query: Annotated[
        str | None, typer.Option("--search", metavar="WORDS", help="Only messages that contain all of these.")
    ] = None,
    sender: Annotated[
        str, typer.Option("--from", metavar="NAME", help="Only this sender's: an agent, human or bridge.")
    ] = "",
    since: Annotated[
        str, typer.Option(metavar="TIME", help="All since ISO 8601, Unix seconds, or a span such as 2h.")
    ] = "",
    task: Annotated[str, typer.Option(metavar="ID", help="All of this task's.")] = "",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as messages come; JSON is then lines.")] = False,
    as_json: Json = False,
) -> None:
    """Show or search the conversation, oldest first.

    Example: `abg history --search 'retry_after(' --from codex`
    """
    if query is not None and not query.strip():
        raise Refused("usage", "--search is empty: give the words to look for.")
    if count is None and not (since or task):
        count = USUAL_COUNT
    with Log(selection.pair().log) as log:
        state = replay(log)
        wanted = history.MessageFilter(log, query or "", sender, parse_time(since) if since else 0, task)
        entries = history.history(log, state, None if everything else count, wanted)
        if as_json and not follow:
            output.emit_json_list(entries)
            return
        shown = False
        for entry in chain(entries, history.follow(log, state, wanted) if follow else ()):
            if entry is None:
                sys.stdout.flush()
            else:
                shown = True
                (output.emit_json if as_json else show)(entry)
    if not shown:
        output.note("No message matches." if query or sender or since or task else "No messages.")


def show(entry: history.MessageView) -> None:
    state = entry.state + (f": {output.one_line(entry.reason)}" if entry.reason else "")
    route = f"→ {entry.to}  {entry.id}  ({state})"
    if entry.is_aside:
        route = f"said  {entry.id}"
    output.say(f"{output.clock(entry.at)}  {entry.sender} {route}")
    output.say("".join(f"    {line}\n" for line in output.safe(entry.text).split("\n")))
