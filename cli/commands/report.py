"""`abg report`."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from bridge.admin.inventory import counted
from bridge.runtime.replay import replay
from bridge.views.report import report
from cli import commands, output, selection
from cli.options import Json, parse_time
from cli.output import clock, one_line, span
from protocol.visible import clip
from store.reader import Log

PANEL = commands.LOOK
# A summary stays one screen: `--json` has the rest.
LISTED, LINE_CHARACTERS = 10, 200


def command(
    since: Annotated[str, typer.Option(metavar="TIME", help="ISO 8601, Unix seconds, or a span ago.")] = "24h",
    as_json: Json = False,
) -> None:
    """Sum up a night: what needs you, what finished, what it cost and where it paused.

    Example: `abg report --since 10h`
    """
    pair, start = selection.existing_pair(), parse_time(since)
    with Log(pair.log) as log:
        night = report(pair, log, replay(log), start)
    if as_json:
        output.emit_json(night)
    else:
        output.say("\n".join(lines(night, time.time())))


def lines(night: dict[str, Any], now: float) -> Iterator[str]:
    facts = [counted(night["messages"], "message")]
    facts += [f"{count} still to reach {name.capitalize()}" for name, count in night["queued"].items() if count]
    facts += [f"{counted(night['crashes'], 'restart')} after a crash"] * bool(night["crashes"])
    facts += ["the daemon is down"] * (not night["running"])
    yield f"Since {clock(night['since'])}: {', '.join(facts)}."
    yield from section("Needs you", [concern(entry, now) for entry in night["attention"]])
    yield from section("Finished", [task(each) for each in night["finished"]])
    if night["open"]:
        yield from section("Still open", [task(each) for each in night["open"]])
    yield from section("Cost", list(cost(night["cost"])))
    yield from section("Paused", [pause(each, now) for each in night["pauses"]])


def section(heading: str, rows: list[str]) -> Iterator[str]:
    yield f"\n{heading}"
    if len(rows) > LISTED:
        yield f"  ({len(rows) - LISTED} earlier ones are left out: --json has them all)"
    yield from (f"  {row}" for row in rows[-LISTED:] or ["Nothing."])


def brief(text: str) -> str:
    return clip(one_line(text), LINE_CHARACTERS)


def concern(entry: dict[str, Any], now: float) -> str:
    return f"{entry['id']}  for {span(now - entry['since'])}  {brief(entry['text'])}\n      {entry['command']}"


def task(entry: dict[str, Any]) -> str:
    facts = [
        entry["round"] and counted(entry["round"], "review"),
        entry["startedAt"] and entry["endedAt"] and span(entry["endedAt"] - entry["startedAt"]),
        entry["tokens"] and counted(entry["tokens"], "token"),
    ]
    state = f"parked ({entry['parked'].replace('_', ' ')})" if entry["parked"] else entry["state"]
    return f"{entry['id']}  {state}  {brief(entry['title'])}  {', '.join(filter(None, facts))}".rstrip()


def cost(figures: dict[str, Any]) -> Iterator[str]:
    for name, tally in figures["byAgent"].items():
        unknown = figures["turnsWithUnknownUsage"].get(name)
        spent = f"{tally['total']:,} tokens ({tally['cached']:,} cached, {tally['output']:,} output)" if tally else ""
        more = f"; the usage of {counted(unknown, 'turn')} is unknown" if unknown else ""
        yield f"{name.capitalize():7} {spent or 'no tokens recorded'}{more}"


def pause(entry: dict[str, Any], now: float) -> str:
    lasted = span((entry["until"] or now) - entry["since"]) + ("" if entry["until"] else " so far")
    return f"{clock(entry['since'])}  for {lasted}  {brief(entry['reason'])}"
