"""`abg export`: what a document holds. Its two forms are in `markdown` and `page`."""

import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from bridge.core.state import BRIDGE, State, title
from bridge.runtime.replay import replay
from bridge.system.client import daemon_pid
from bridge.views import history, quota_series, report, task_words
from bridge.views.phrases import counted, listed, spaced
from bridge.views.quota_series import Series
from bridge.views.task_work import TaskWork
from bridge.views.tasks import TaskView, spec_of
from bridge.views.team import Team
from cli.terminal.output import span
from store.pairs import Pair
from store.reader import Log


class Document(NamedTuple):
    """It names no path, secret or process of this machine, beyond what the agents wrote."""

    title: str
    since: float
    until: float
    task: str | None  # The one task that it is about, if it is about one.
    tasks: list[TaskView]
    pauses: list[dict[str, Any]]
    quota: list[Series]
    messages: Iterator[dict[str, Any]]  # Read from the log as they are written out.

    @property
    def conversation(self) -> Iterator[dict[str, Any]]:
        """A task's own document leaves out the bridge's prompts, which only repeat its spec, checks and findings."""
        return (entry for entry in self.messages if not (self.task and entry["from"] == BRIDGE))

    @property
    def period(self) -> str:
        return f"{stamp(self.since)} to {stamp(self.until)} {time.strftime('%Z', time.localtime(self.until))}"


def gather(pair: Pair, log: Log, state: State, since: float, task: str) -> Document:
    sieve = history.Sieve(log, since=since, task=task)
    work, views = TaskWork(pair), report.tasks_since(log, state, since, daemon_pid(pair) is not None)
    tasks: list[TaskView] = [work.complete(view) | {"worktree": None} for view in views if task in ("", view["id"])]
    start, until = max(since, next((first.at for first in log.read(0, 1)), 0)), state.at or time.time()
    then = state
    if task and tasks:
        start, until = max(since, tasks[0]["addedAt"]), tasks[0]["endedAt"] or until
        then, tasks[0]["spec"] = replay(log, until=until), spec_of(log, task)
    readings = quota_series.readings(log, then, dict.fromkeys(quota_series.LOOK_BACK, start))
    return Document(
        f"{listed([title(name) for name in Team(log, state.seq).members])} in {os.path.basename(pair.cwd)}",
        min(start or until, until),
        until,
        task or None,
        tasks,
        report.pauses(log, state, start, until),
        [quota_series.series(then.ledger, *window, past, until) for window, past in readings.items()],
        history.history(log, state, None, sieve),
    )


def stamp(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def name(sender: str) -> str:
    return "Person" if sender == "human" else title(sender)


def envelope(entry: dict[str, Any]) -> tuple[str, str]:
    """Who wrote to whom, and how far the message has come."""
    if history.is_aside(entry):
        return f"{name(entry['from'])} said", ""
    return f"{name(entry['from'])} → {name(entry['to'])}", entry["state"]


def task_facts(task: TaskView) -> list[str]:
    facts: list[Any] = [
        task["parked"] and f"parked: {spaced(task['parked'])}",
        task["builder"] and f"built by {title(task['builder'])}",
        task["approvedBy"] and f"approved by {task_words.who(task['approvedBy'])}",
        task["round"] and counted(task["round"], "review round"),
        task["startedAt"] and task["endedAt"] and span(task["endedAt"] - task["startedAt"]),
        task_words.destination(task),
    ]
    return list(filter(None, facts))


def pause_cells(pause: dict[str, Any]) -> tuple[str, str, str, str]:
    lasted = span(pause["until"] - pause["since"]) if pause["until"] else "not over"
    return stamp(pause["since"]), title(pause["agent"] or "all"), lasted, pause["reason"]


PAUSE_COLUMNS = ("Began", "Who", "Lasted", "Why")
