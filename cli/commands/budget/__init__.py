"""`abg budget` and `abg budget simulate`."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from bridge.core.budget.queries import is_enforced
from bridge.core.state import State, title
from bridge.runtime.replay import replay
from bridge.views import forecast
from bridge.views.budget import reviewed
from bridge.views.budget_simulation import simulate
from bridge.views.times import moment
from cli import commands, queries
from cli.arguments import selection
from cli.arguments.options import Json, parse_time
from cli.terminal import output
from protocol.errors import Refused
from protocol.text_files import decode_text
from store.pairs import Pair
from store.reader import Log

PANEL = commands.LOOK

app = typer.Typer(invoke_without_command=True)


@app.callback()
def show(
    context: typer.Context,
    at: Annotated[
        str,
        typer.Option(metavar="TIME", help="As it was then: ISO 8601, Unix seconds, or a span such as 2h."),
    ] = "",
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the arithmetic and the events behind the phase.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show each account's quota and pause lines, and how much of the open work should fit.

    Example: `abg budget --at 2h --explain`
    """
    if context.invoked_subcommand:
        return
    then = parse_time(at) if at else None
    if as_json and explain:
        raise Refused("usage", "--explain is for reading: leave out --json, or use `abg events` for the events.")
    if as_json:
        queries.print_budget(then)
        return
    from rich.console import Console

    from cli.commands.budget import asking
    from cli.terminal import budget_view
    from cli.terminal.budget_explanation import explaining_records, explanation

    pair = selection.existing_pair()
    with Log(pair.log) as log:
        state = replay(log) if then is None else replay(log, until=then)
        records = explaining_records(log, state.seq) if explain else []
    console = Console(highlight=False)
    if then is None:
        asking.freshen(pair, state)
    else:
        output.say(f"As of {moment(then, time.time())}" + ("" if state.seq else ", before the pair's log began"))
    now = time.time() if then is None else then
    console.print(budget_view.overview(state.ledger, now))
    if expected := forecast.of_open_tasks(state, now):
        output.say("\n" + "\n".join(forecast.lines(expected, now)))
    for line in remedies(pair, state, now, at_present=then is None):
        output.say(line)
    if explain:
        console.print(explanation(state.ledger, now, records))
    for problem in filter(None, (state.config.error, *state.config.warnings)):
        output.note(f"Warning: {problem}")


def remedies(pair: Pair, state: State, now: float, at_present: bool) -> Iterator[str]:
    for entry in state.inbox.values():
        if entry.kind == "spend_cap":
            yield f"Once that is seen to, `{pair.command(f'continue {entry.id}')}` lets {title(entry.agent)} go on."
    for hold in state.holds.values():
        if hold.kind == "pause":
            yield f"{hold.text} `{pair.command('continue')}` lifts that."
    sides = reviewed(state.ledger, now).sides.values()
    if at_present and is_enforced(state.ledger, now) and any((s.pause and not s.cap) or s.pace for s in sides):
        yield f"`{pair.command('continue --override 30m')}` opens the budget's gates for that long."


@app.command("simulate")
def simulate_cases(
    file: Annotated[str, typer.Argument(help="Cases as JSON Lines, or - for standard input.")],
) -> None:
    """Run the budget policy over recorded or invented readings. It needs no pair.

    Example: `abg budget simulate cases.jsonl`
    """
    try:
        with sys.stdin.buffer if file == "-" else open(file, "rb") as stream:
            text = decode_text(stream.read())
        for result in simulate(text):
            output.emit_json(result)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Refused("bad_file", f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise Refused("bad_case", f"{file}: {error}") from None
