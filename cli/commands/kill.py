"""`abg kill`."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.core.fleet import places
from bridge.fleet import records
from bridge.runtime.replay import state_of
from bridge.views.phrases import listed
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol.errors import Refused
from store.pairs import Pair, all_pair_directories, base_dir, find_pair, inherited_pair, pairs_here

PANEL = commands.ADMIN
STOP_FAILED = 2
# Stopping is mostly waiting, so many pairs stop side by side.
AT_ONCE = 16


def command(
    word: Annotated[str | None, typer.Argument(metavar="[all]", help="The same as --all.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Stop every pair on this machine.")] = False,
    as_json: Json = False,
) -> None:
    """Stop this directory's pairs, or the one that --pair names. History and queues stay.

    Claude Code stays open, but starts nothing until you do. Example: `abg kill --all`
    """
    if word not in (None, "all"):
        raise Refused("usage", f"`abg kill` takes no {word!r}: name one pair with `abg kill --pair NAME`.")
    pairs = chosen(everything or word == "all")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes = dict(zip(pairs, pool.map(stop, pairs), strict=True))
    stopped = [pair.id for pair, outcome in outcomes.items() if outcome is True]
    errors = [outcome for outcome in outcomes.values() if isinstance(outcome, str)]
    if as_json:
        output.emit_json_with_errors({"stopped": stopped}, errors)
    else:
        for pair_id in stopped:
            output.say(f"Stopped {pair_id}.")
        output.warn(*errors)
        if not stopped and not errors:
            output.note("Nothing was running.")
    for pair in pairs:
        for machine, tasks in left_at_work(pair).items():
            output.note(
                f"{machine} has not heard of the stop, and may go on with {listed(tasks)}. "
                "To end that, stop `abg worker join` there."
            )
    if errors:
        raise typer.Exit(STOP_FAILED)


def chosen(everything: bool) -> list[Pair]:
    if everything and selection.name is not None:
        raise Refused("usage", "--pair names one pair, and --all means every pair: give one or the other.")
    if everything:
        return all_pair_directories(base_dir())
    if selection.name is None and inherited_pair() is None:
        selection.tell_of_a_move(find_pair())
        return pairs_here()
    named = selection.pair()
    return [named] if any(pair.id == named.id for pair in all_pair_directories(named.base)) else []


def stop(pair: Pair) -> bool | str:
    """Whether anything ran, or what went wrong."""
    try:
        return lifecycle.kill(pair)
    except Refused as refusal:
        return str(refusal)
    except OSError as error:
        return f"Cannot read {pair.dir} ({error.strerror}): fix its permissions, then run this again."


def left_at_work(pair: Pair) -> dict[str, list[str]]:
    """By worker: the tasks that it has not said it has stopped."""
    found: dict[str, list[str]] = {}
    if os.path.exists(records.project_file(pair)):
        with contextlib.suppress(Refused, OSError):
            for task in places.at_work(state_of(pair)):
                found.setdefault(task.machine, []).append(task.id)
    return found
