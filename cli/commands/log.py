"""`abg log verify`, `backup` and `salvage`."""

import os
from typing import Annotated

import msgspec
import typer

from bridge.runtime import integrity
from bridge.runtime import salvage as salvaging
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol.errors import Refused
from store.pairs import Pair, register
from store.reader import Log

PANEL = commands.ADMIN
# The rest of a long list is in `--json`.
LINES_SHOWN = 20

app = typer.Typer(help="Check, copy or rescue the event log.")


@app.command()
def verify(
    file: Annotated[str | None, typer.Argument(help="A backup to check, in place of the pair's log.")] = None,
    as_json: Json = False,
) -> None:
    """Check and replay every event, and check the whole file. It changes nothing.

    Example: `abg log verify`
    """
    if file is not None and not os.path.isfile(file):
        raise Refused("no_file", f"There is no file {file}: name a log, or a backup of one.")
    path = os.path.abspath(file) if file else selection.existing_pair().log
    if problems := integrity.verify(path):
        raise Refused("log_not_whole", " ".join(problems))
    with Log(path) as log:
        events = log.last_seq
    output.result(as_json, {"log": path, "events": events}, f"{path} is whole: {events:,} events.")


@app.command()
def backup(file: Annotated[str, typer.Argument(help="A new file for the copy.")], as_json: Json = False) -> None:
    """Copy the log, even while the pair runs.

    Example: `abg log backup ~/pair.db`
    """
    events = integrity.backup(selection.existing_pair().log, file)
    fields = {"backup": os.path.abspath(file), "events": events}
    output.result(as_json, fields, f"Copied {events:,} events to {file}.")


@app.command()
def salvage(
    with_backup: Annotated[
        str | None, typer.Option("--backup", metavar="FILE", help="Fill the holes from this backup.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Copy what can be read of a damaged log into a new one. The damaged one is kept.

    Example: `abg log salvage --backup ~/pair.db`
    """
    pair = selection.pair() if with_backup else selection.existing_pair()
    register(pair)  # A backup also restores a pair whose files are gone.
    report = salvaging.salvage(pair, with_backup)
    output.result(as_json, {"log": pair.log, **msgspec.to_builtins(report)}, "\n".join(account(pair, report)))


def account(pair: Pair, report: salvaging.Salvaged) -> list[str]:
    lines = [f"Salvaged {report.kept:,} events into {pair.log}."]
    if report.lost:
        lines.append(f"Lost {report.lost:,} events:")
    for hole in report.holes[:LINES_SHOWN]:
        when = f"after {output.clock(hole.after)}" if hole.after else "at the start"
        types = ", ".join(f"{count} {kind}" for kind, count in hole.types.items())
        lines.append(f"  {hole.first} to {hole.last}, {when}: {types}")
    if len(report.holes) > LINES_SHOWN:
        lines.append(f"  and more: each is a `log.lost` in `{pair.command('events')}`.")
    if not report.end_known:
        since = f"after {output.clock(report.last_at)}" if report.last_at else "in it"
        lines.append(f"The log's end could not be confirmed: anything {since} may be lost too.")
    if report.withdrawn:
        lines.append(
            f"Codex may or may not have run {', '.join(report.withdrawn[:LINES_SHOWN])}"
            f"{' and more' * (len(report.withdrawn) > LINES_SHOWN)}, so they are now cancelled. "
            f"Compare `{pair.command('history')}` with Codex's thread, and send again what it lacks."
        )
    if report.cancelled_tasks:
        tasks = ", ".join(report.cancelled_tasks)
        lines.append(f"Cancelled {tasks}: a task whose start is lost cannot be reviewed. Run its spec again.")
    if report.lost or not report.end_known:
        lines.append(f"Claude may get some mail again. Check `{pair.command('status')}` for an old hold or task.")
    else:
        lines.append("Nothing was lost.")
    if report.damaged:
        lines.append(f"The damaged log is kept as {report.damaged}.")
    return [*lines, f"Go on with `{pair.command('start')}`."]
