"""A stretch of a pair's life, for `abg report` and `abg export`."""

import shlex
from typing import Any

from bridge.core.state import State
from bridge.views import history, status, task_words
from bridge.views.stats import stats
from bridge.views.task_work import TaskWork
from bridge.views.tasks import TaskView, task_views
from bridge.views.team import Team
from protocol.events.attention import HoldLifted, HoldPlaced
from protocol.events.mail import MessageQueued
from protocol.events.process import DaemonStarted, DaemonStopped
from protocol.events.resumes import PauseBegan, PauseEnded
from store.pairs import Pair
from store.reader import Log

# What a report keeps of each task.
TASK_KEYS = (
    "id", "name", "title", "kind", "state", "step", "parked", "needsYou", "halted", "running", "waitsFor", "quotaWait",
    "round", "builder", "reviewers", "startedAt", "endedAt", "branch", "commit", "files", "guarded", "approvalHolds",
    "changedSinceApproval",
)  # fmt: skip


def pauses(log: Log, state: State, since: float = 0, until: float = float("inf")) -> list[dict[str, Any]]:
    """The quota pauses and holds that reach into that time, oldest first. An open one has no `until`.

    A task's own sessions pause with their member, so they are not listed beside it.
    """
    team = Team(log, state.seq)
    found: list[dict[str, Any]] = []
    unended: dict[str, dict[str, Any]] = {}
    for record in log.select(PauseBegan, PauseEnded, HoldPlaced, HoldLifted, through=state.seq):
        match event := record.event:
            case PauseBegan() if team.task_of(event.agent):
                continue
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


def branches(tasks: list[TaskView], work: TaskWork) -> list[dict[str, Any]]:
    """Where the work of these tasks is, or is going. `command` takes it, if there is any left to take."""
    by_name: dict[str, list[TaskView]] = {}
    for task in tasks:
        if name := task["branch"] or (not task["outcome"] and task["into"]):
            by_name.setdefault(name, []).append(task)
    found = []
    for name, own in by_name.items():
        merged = sorted((task for task in own if task["commit"]), key=lambda task: task["endedAt"])
        taken = bool(merged) and all(work.is_taken(task["commit"]) for task in reversed(merged))
        found.append({
            "name": name,
            "merged": [task["id"] for task in merged],
            "open": [task["id"] for task in own if not task["commit"]],
            "taken": taken,
            "command": f"git merge {shlex.quote(name)}" if merged and not taken and work.has_branch(name) else None,
        })  # fmt: skip
    return found


def report(pair: Pair, log: Log, state: State, since: float) -> dict[str, Any]:
    now, work = status.status(pair, state), TaskWork(pair)
    figures = stats(log, since, through=state.seq)
    views = [work.complete(view) for view in tasks_since(log, state, since, now["daemon"]["running"])]
    tasks = [
        {key: view[key] for key in TASK_KEYS}
        | {"tokens": figures["byTask"].get(view["id"], {}).get("total"), "cautions": list(task_words.cautions(view))}
        for view in views
    ]
    messages = log.select(MessageQueued, after=history.seq_before(log, since), through=state.seq)
    return {
        "ok": True,
        "pairId": pair.id,
        "since": since,
        "running": now["daemon"]["running"],
        "branches": branches(views, work),
        "attention": now["attention"],
        "finished": [task for task in tasks if task["endedAt"]],
        "open": [task for task in tasks if not task["endedAt"]],
        "cost": {key: figures[key] for key in ("tokens", "byAgent", "cachedShare", "turnsWithUnknownUsage")},
        "pauses": pauses(log, state, since),
        "messages": sum(record.at >= since for record in messages),
        "queued": now["queued"],
        "crashes": crashes(log, state, since),
    }
