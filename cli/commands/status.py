"""`abg status`."""

import time
from collections.abc import Iterator
from typing import Any

from bridge.core import holds
from bridge.core.state import AGENTS, CODEX
from bridge.runtime.replay import replay
from bridge.views.status import status
from cli import commands, output, selection
from cli.options import Json
from store.pairs import Pair
from store.reader import Log

PANEL = commands.LOOK


def command(as_json: Json = False) -> None:
    """Show who is doing what, and what waits for you.

    Example: `abg status --json`
    """
    pair = selection.pair()
    with Log(pair.log) as log:
        state = replay(log)
    report, now = status(pair, state), time.time()
    if as_json:
        output.emit_json(report)
        return
    daemon, task = report["daemon"], report["task"]
    output.say(f"Pair    {pair.id} in {pair.cwd}")
    output.say(f"Daemon  running, pid {daemon['pid']}" if daemon["running"] else "Daemon  not running")
    for name in AGENTS:
        output.say(f"{name.capitalize():7} {', '.join(agent_words(pair, report, name))}")
        # The other holds wait for the person, and are listed below.
        for hold in {"budget", "admission"}.intersection(holds.holds_on(state, name, now)):
            output.say(f"{'':7} {output.one_line(holds.explain(state, name, hold, now))}")
    if task:
        output.say(f"Task    {task['id']} {task['step']}: {output.one_line(task['title'])}")
    if report["attention"]:
        output.say("\nWaiting for you")
    for entry in report["attention"]:
        output.say(f"  {entry['id']}  {output.span(now - entry['since'])}  {output.one_line(entry['text'])}")
        output.say(f"      {entry['command']}")


def agent_words(pair: Pair, report: dict[str, Any], name: str) -> Iterator[str]:
    agent = report[name]
    yield agent["state"]
    if queued := report["queued"][name]:
        yield f"{queued} queued"
    if agent["unattended"]:
        yield "UNATTENDED"
    if name == CODEX:
        yield f"thread {agent['threadId']}" if agent["threadId"] else "no thread yet"
    else:
        yield f"pushes by {agent['route']}" if agent["attached"] else f"run `{pair.command('claude')}`"
