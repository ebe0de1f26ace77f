"""`abg stats`."""

from collections.abc import Iterator
from typing import Any, get_args

from bridge.views.phrases import spaced
from bridge.views.stats import stats
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, Since, parse_time
from cli.terminal import layout, output
from protocol.events.tasks import Outcome
from store.reader import Log

PANEL = commands.LOOK
TABLES = {"byAgent": "By agent", "byModel": "By model", "byTask": "By task", "byStep": "By step"}
COLUMNS = ("input", "cached", "output", "total")
# Of a longer table, only the rows with the most tokens are shown.
ROWS = 12


def command(since: Since = "", as_json: Json = False) -> None:
    """Show where the tokens and the time went.

    Example: `abg stats --since 1d`
    """
    pair = selection.pair()
    with Log(pair.log) as log:
        figures = stats(log, parse_time(since) if since else 0)
    output.result(as_json, {"pairId": pair.id, **figures}, "\n".join([*tables(figures), *facts(figures)]))


def tables(figures: dict[str, Any]) -> Iterator[str]:
    if not figures["tokens"]["total"]:
        yield "No tokens are recorded."
        return
    rows = [["Tokens", *COLUMNS], row("All", figures["tokens"])]
    for table, heading in TABLES.items():
        tallies, cut = figures[table], len(figures[table]) > ROWS
        names = sorted(tallies, key=lambda name: -(tallies[name] or {}).get("total", 0))[:ROWS] if cut else tallies
        rows.append([f"{heading}, the top {ROWS}" if cut else heading])
        rows += [row(f"  {output.one_line(name)}", tallies[name]) for name in names]
    name_width = max(len(name) for name, *_ in rows)
    cell_width = max(len(cell) for _, *cells in rows for cell in cells) + 2
    for name, *cells in rows:
        yield (name.ljust(name_width) + "".join(cell.rjust(cell_width) for cell in cells)).rstrip()


def row(name: str, tally: dict[str, int] | None) -> list[str]:
    return [name, *(f"{tally[column]:,}" for column in COLUMNS)] if tally else [name, "unknown"]


def facts(figures: dict[str, Any]) -> Iterator[str]:
    tasks = figures["tasks"]
    tokens = "unknown" if tasks["medianTokens"] is None else f"{tasks['medianTokens']:,.0f}"
    outcomes = (word for word in get_args(Outcome) if tasks[word] or word == "approved")
    lines = {
        "Unknown usage": ", ".join(f"{n} of {who}'s turns" for who, n in figures["turnsWithUnknownUsage"].items() if n),
        "From cache": share(figures["cachedShare"], "of the input"),
        "Rework": share(figures["reworkShare"], "of the tokens (fixes, and reviews after the first)"),
        "Tasks": ", ".join(f"{tasks[word]} {word}" for word in outcomes),
        "Median task": tasks["medianSeconds"] is not None and f"{tokens} tokens, {output.span(tasks['medianSeconds'])}",
        "Waited for": ", ".join(f"{spaced(cause)} {output.span(s)}" for cause, s in figures["waitingSeconds"].items()),
        "Runs stopped": ", ".join(f"{spaced(reason)} {count}" for reason, count in figures["runsStopped"].items()),
    }
    yield ""
    for name, words in lines.items():
        yield from layout.item(f"{name:14} ", words, margin=0) if words else ()


def share(part: float | None, whole: str) -> str:
    return "unknown" if part is None else f"{part:.0%} {whole}"
