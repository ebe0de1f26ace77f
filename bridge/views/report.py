"""A stretch of a pair's life, for `abg report` and `abg export`."""

from typing import Any

from bridge.core.state import State
from bridge.views import history, status
from bridge.views.stats import stats
from bridge.views.tasks import TaskView, task_views
from protocol.events.attention import HoldLifted, HoldPlaced
from protocol.events.mail import MessageQueued
from protocol.events.process import DaemonStarted, DaemonStopped
from protocol.events.resumes import PauseBegan, PauseEnded
from store.pairs import Pair
from store.reader import Log


def pauses(log: Log, state: State, since: float = 0, until: float = float("inf")) -> list[dict[str, Any]]:
    """The quota pauses and holds that reach into that time, oldest first. An open one has no `until`."""
    found: list[dict[str, Any]] = []
    unended: dict[str, dict[str, Any]] = {}
    for record in log.select(PauseBegan, PauseEnded, HoldPlaced, HoldLifted, through=state.seq):
        match event := record.event:
            case PauseBegan():
                name, cause, reason = event.agent, "quota", event.reason
            case HoldPlaced():
                name, cause, reason = event.id, event.kind, event.text
            case _:
                unended.pop(event.agent if isinstance(event, PauseEnded) else event.id, {})["until"] = record.at
                continue
        found.append(
            {"agent": event.agent or None, "cause": cause, "reason": reason, "since": record.at, "until": None}
        )
        unended[name] = found[-1]
    return [pause for pause in found if pause["since"] <= until and (pause["until"] or since) >= since]


def tasks_since(log: Log, state: State, since: float, running: bool) -> list[TaskView]:
    """Those that are open, or ended since then."""
    return [task for task in task_views(log, state, running) if (task["endedAt"] or since) >= since]


def crashes(log: Log, state: State, since: float) -> int:
    """How often a daemon started where the one before had not stopped."""
    count, running = 0, False
    for record in log.select(DaemonStarted, DaemonStopped, through=state.seq):
        started = isinstance(record.event, DaemonStarted)
        count += started and running and record.at >= since
        running = started
    return count


def report(pair: Pair, log: Log, state: State, since: float) -> dict[str, Any]:
    now = status.status(pair, state)
    figures = stats(log, since, through=state.seq)
    tasks = [
        {key: task[key] for key in ("id", "title", "state", "parked", "round", "builder", "startedAt", "endedAt")}
        | {"tokens": figures["byTask"].get(task["id"], {}).get("total")}
        for task in tasks_since(log, state, since, now["daemon"]["running"])
    ]
    messages = log.select(MessageQueued, after=history.seq_before(log, since), through=state.seq)
    return {
        "ok": True,
        "pairId": pair.id,
        "since": since,
        "running": now["daemon"]["running"],
        "attention": now["attention"],
        "finished": [task for task in tasks if task["endedAt"]],
        "open": [task for task in tasks if not task["endedAt"]],
        "cost": {key: figures[key] for key in ("tokens", "byAgent", "cachedShare", "turnsWithUnknownUsage")},
        "pauses": pauses(log, state, since),
        "messages": sum(record.at >= since for record in messages),
        "queued": now["queued"],
        "crashes": crashes(log, state, since),
    }
