"""`abg stats`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from bridge.views.stats import stats
from cli import commands, output, selection
from cli.options import Json, parse_time
from store.reader import Log

PANEL = commands.LOOK
TABLES = {"byAgent": "By agent", "byModel": "By model", "byTask": "By task", "byStep": "By step"}
COLUMNS = ("input", "cached", "output", "total")


def command(
    since: Annotated[str, typer.Option(metavar="TIME", help="ISO 8601, Unix seconds, or a span such as 2h.")] = "",
    as_json: Json = False,
) -> None:
    """Show where the tokens and the time went.

    Example: `abg stats --since 1d`
    """
    pair = selection.pair()
    with Log(pair.log) as log:
        figures = stats(log, parse_time(since) if since else 0)
    if as_json:
        output.emit_json({"ok": True, "pairId": pair.id, **figures})
    else:
        output.say("\n".join([*tables(figures), *facts(figures)]))


def tables(figures: dict[str, Any]) -> Iterator[str]:
    if not figures["tokens"]["total"]:
        yield "No tokens are recorded."
        return
    width = max(len("By model"), *(len(name) + 2 for table in TABLES for name in figures[table]))

    def row(name: str, tally: dict[str, int] | None) -> str:
        cells = (f"{tally[column]:,}" for column in COLUMNS) if tally else ["unknown"]
        return name.ljust(width) + "".join(cell.rjust(14) for cell in cells)

    yield "Tokens".ljust(width) + "".join(column.rjust(14) for column in COLUMNS)
    yield row("All", figures["tokens"])
    for table, heading in TABLES.items():
        yield heading
        yield from (row(f"  {output.one_line(name)}", tally) for name, tally in figures[table].items())


def facts(figures: dict[str, Any]) -> Iterator[str]:
    tasks = figures["tasks"]
    tokens = "unknown" if tasks["medianTokens"] is None else f"{tasks['medianTokens']:,.0f}"
    lines = {
        "Unknown usage": ", ".join(f"{n} of {who}'s turns" for who, n in figures["turnsWithUnknownUsage"].items() if n),
        "From cache": share(figures["cachedShare"], "of the input"),
        "Rework": share(figures["reworkShare"], "of the tokens (fixes, and reviews after the first)"),
        "Tasks": f"{tasks['approved']} approved, {tasks['cancelled']} cancelled",
        "Median task": tasks["approved"] and f"{tokens} tokens, {output.span(tasks['medianSeconds'])}",
        "Waited for": ", ".join(f"{cause} {output.span(s)}" for cause, s in figures["waitingSeconds"].items()),
        "Runs stopped": ", ".join(f"{reason} {count}" for reason, count in figures["runsStopped"].items()),
    }
    yield ""
    yield from (f"{name:14} {words}" for name, words in lines.items() if words)


def share(part: float | None, whole: str) -> str:
    return "unknown" if part is None else f"{part:.0%} {whole}"
