"""`abg export`: what a document holds. Its two forms are in `markdown` and `page`."""

import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from bridge.core.state import State, title
from bridge.runtime.replay import replay
from bridge.system.client import daemon_pid
from bridge.views import history, quota_series, report
from bridge.views.quota_series import Series
from bridge.views.tasks import TaskView
from cli.output import span
from store.pairs import Pair
from store.reader import Log


class Document(NamedTuple):
    """It names no path, secret or process of this machine, beyond what the agents wrote."""

    title: str
    since: float
    until: float
    tasks: list[TaskView]
    pauses: list[dict[str, Any]]
    quota: list[Series]
    messages: Iterator[dict[str, Any]]  # Read from the log as they are written out.

    @property
    def period(self) -> str:
        return f"{stamp(self.since)} to {stamp(self.until)} {time.strftime('%Z', time.localtime(self.until))}"


def gather(pair: Pair, log: Log, state: State, since: float, task: str) -> Document:
    sieve = history.Sieve(log, since=since, task=task)
    tasks = [t for t in report.tasks_since(log, state, since, daemon_pid(pair) is not None) if task in ("", t["id"])]
    start, until = max(since, next((first.at for first in log.read(0, 1)), 0)), state.at or time.time()
    then = state
    if task and tasks:
        start, until = max(since, tasks[0]["addedAt"]), tasks[0]["endedAt"] or until
        then = replay(log, until=until)
    readings = quota_series.readings(log, then, dict.fromkeys(quota_series.LOOK_BACK, start))
    return Document(
        f"Claude and Codex in {os.path.basename(pair.cwd)}",
        min(start or until, until),
        until,
        tasks,
        report.pauses(log, state, start, until),
        [quota_series.series(then.ledger, *window, past, until) for window, past in readings.items()],
        history.history(log, state, None, sieve),
    )


def stamp(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def name(sender: str) -> str:
    return "Person" if sender == "human" else title(sender)


def spaced(word: str) -> str:
    return word.replace("_", " ")


def task_facts(task: TaskView) -> str:
    facts = [
        task["parked"] and f"parked: {spaced(task['parked'])}",
        task["builder"] and f"built by {title(task['builder'])}",
        task["round"] and f"{task['round']} review round{'s' * (task['round'] > 1)}",
        task["startedAt"] and task["endedAt"] and span(task["endedAt"] - task["startedAt"]),
    ]
    return " · ".join(filter(None, facts))


def check_runs(task: TaskView) -> dict[str, str]:
    """Each check's outcomes, in order."""
    runs: dict[str, list[str]] = {}
    for run in task["checkRuns"]:
        runs.setdefault(run["label"], []).append(run["outcome"])
    return {label: " → ".join(outcomes) for label, outcomes in runs.items()}


def pause_cells(pause: dict[str, Any]) -> tuple[str, str, str, str]:
    lasted = span(pause["until"] - pause["since"]) if pause["until"] else "not over"
    return stamp(pause["since"]), title(pause["agent"] or "both"), lasted, pause["reason"]


PAUSE_COLUMNS = ("Began", "Who", "Lasted", "Why")
