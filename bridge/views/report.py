"""A stretch of a pair's life, for `abg report` and `abg export`."""

import shlex
from collections.abc import Iterator
from typing import Any, Protocol

from msgspec import field
from msgspec.structs import asdict, replace

from bridge.core.outages import headline
from bridge.core.state import State
from bridge.core.tasks.description import Description
from bridge.views import history, safeguard_words, status, task_words
from bridge.views.inbox import EntryView
from bridge.views.phrases import listed
from bridge.views.stats import stats
from bridge.views.task_view import IssueView, OpenFinding, PullView, Standing, TaskView
from bridge.views.tasks import task_views
from bridge.views.team import Team
from protocol.events.attention import HoldLifted, HoldPlaced
from protocol.events.base import Value
from protocol.events.files import FileChange, GuardedChange
from protocol.events.mail import MessageQueued
from protocol.events.outages import OutageEnded, ProviderFailed
from protocol.events.process import DaemonStarted, DaemonStopped
from protocol.events.resumes import PauseBegan, PauseEnded
from store.pairs import Pair
from store.reader import Log


class Work(Protocol):
    """What only the files and git can tell. A view asks neither itself: `TaskWork` does."""

    def complete(self, view: TaskView) -> TaskView: ...
    def place_of(self, view: TaskView) -> str | None: ...
    def would_return(self, view: TaskView) -> bool: ...
    def is_to_take(self, view: TaskView) -> bool: ...
    def conflicts(self, branch: str) -> list[str]: ...


class Pause(Value, frozen=True):
    agent: str | None
    cause: str
    reason: str
    since: float
    until: float | None = None


class Branch(Value, frozen=True):
    """Where the work of some tasks is, or is going. `command` takes it, if there is any left to take.

    Where a merge would have `conflicts`, or bring back the reverted tasks `returning`, the command rebases it first.
    """

    name: str
    merged: list[str]
    open: list[str]
    taken: bool
    command: str | None
    gone: list[str]
    conflicts: list[str]
    returning: list[str]


class TaskInBrief(Standing, kw_only=True):
    """All but the last three are as in its `TaskView`."""

    id: str
    name: str | None
    title: str
    kind: str
    round: int
    builder: str | None
    reviewers: tuple[str, ...]
    started_at: float | None
    ended_at: float | None
    branch: str | None
    commit: str | None
    issue: IssueView | None
    pull: PullView | None
    files: tuple[FileChange, ...]
    guarded: tuple[GuardedChange, ...]
    description: Description
    open_findings: tuple[OpenFinding, ...]
    approval_holds: bool | None
    changed_since_approval: tuple[str, ...]
    tokens: int | None
    changes: list[str]
    cautions: list[str]


class Report(Value, frozen=True, kw_only=True):
    ok: bool = True
    pair_id: str
    since: float
    running: bool
    broken_tests: dict[str, str]  # By task, where the old tests fail on its work.
    branches: list[Branch]
    inbox: list[EntryView] = field(name="attention")
    finished: list[TaskInBrief]
    earlier: list[TaskInBrief]  # These ended before `since`, and a merge of their branch would still bring them.
    open: list[TaskInBrief]
    cost: dict[str, Any]  # Part of the statistics.
    pauses: list[Pause]
    messages: int
    queued: dict[str, int]
    crashes: int


def pauses(log: Log, state: State, since: float = 0, until: float = float("inf")) -> list[Pause]:
    """The quota pauses, outages and holds that reach into that time, oldest first. An open one has no `until`.

    A task's own sessions pause with their member, so they are not listed beside it.
    """
    team = Team(log, state.seq)
    found: list[Pause] = []
    unended: dict[str, int] = {}
    for record in log.select(PauseBegan, PauseEnded, HoldPlaced, HoldLifted, through=state.seq):
        match event := record.event:
            case PauseBegan() if team.task_of(event.agent):
                continue
            case PauseBegan():
                name, cause, reason = event.agent, "quota", event.reason
            case HoldPlaced():
                name, cause, reason = event.id, event.kind, event.text
            case _:
                if (place := unended.pop(event.agent if isinstance(event, PauseEnded) else event.id, None)) is not None:
                    found[place] = replace(found[place], until=record.at)
                continue
        unended[name] = len(found)
        found.append(Pause(agent=event.agent or None, cause=cause, reason=reason, since=record.at))
    found = sorted([*found, *outages(log, state)], key=lambda pause: pause.since)
    return [pause for pause in found if pause.since <= until and (pause.until or since) >= since]


def outages(log: Log, state: State) -> Iterator[Pause]:
    unended: dict[str, Pause] = {}
    for record in log.select(ProviderFailed, OutageEnded, through=state.seq):
        account = (event := record.event).account
        if isinstance(event, ProviderFailed):
            reason = headline(account, event.cause, event.error)
            unended.setdefault(account, Pause(agent=account, cause=event.cause, reason=reason, since=record.at))
        elif account in unended:
            yield replace(unended.pop(account), until=record.at)
    yield from (pause for account, pause in unended.items() if account in state.outages)


def has_ended_before(task: TaskView | TaskInBrief, time: float) -> bool:
    return (task.ended_at or time) < time


def crashes(log: Log, state: State, since: float) -> int:
    """How often a daemon started where the one before had not stopped."""
    count, running = 0, False
    for record in log.select(DaemonStarted, DaemonStopped, through=state.seq):
        started = isinstance(record.event, DaemonStarted)
        count += started and running and record.at >= since
        running = started
    return count


def branches(pair: Pair, tasks: list[TaskView], work: Work) -> list[Branch]:
    by_name: dict[str, list[TaskView]] = {}
    for task in tasks:
        if not task.pull and (name := task.branch or (not task.outcome and task.into)):
            by_name.setdefault(name, []).append(task)
    return [branch(pair, name, own, work) for name, own in by_name.items()]


def branch(pair: Pair, name: str, tasks: list[TaskView], work: Work) -> Branch:
    """The `tasks` must have been through `Work.complete`."""
    merged = [task for task in sorted(tasks, key=lambda task: task.ended_at or 0) if task.is_merged]
    is_left = any(work.place_of(task) != "taken" for task in merged)
    conflicts = work.conflicts(name) if is_left else []
    returning = [task.id for task in tasks if is_left and work.would_return(task)]
    rebase = pair.command(f"run --rebase --into {shlex.quote(name)}")
    return Branch(
        name=name,
        merged=[task.id for task in merged],
        open=[task.id for task in tasks if not task.commit],
        taken=bool(merged) and not is_left,
        command=(rebase if conflicts or returning else f"git merge {shlex.quote(name)}") if is_left else None,
        gone=[task.id for task in tasks if task.gone],
        conflicts=conflicts,
        returning=returning,
    )


def why_not_merge(entry: Branch) -> str:
    """Empty if `git merge` will do."""
    harm = f"conflict in {listed(entry.conflicts)}" if entry.conflicts else f"bring back {listed(entry.returning)}"
    is_harmful = entry.conflicts or entry.returning
    return f"Your work has moved on, and `git merge {shlex.quote(entry.name)}` would {harm}." if is_harmful else ""


def in_brief(view: TaskView, tokens: int | None) -> TaskInBrief:
    kept = {name: value for name, value in asdict(view).items() if name in TaskInBrief.__struct_fields__}
    leading = safeguard_words.broken_tests(view)  # The report has it at its top.
    changes, cautions = task_words.files_in_brief(view), task_words.cautions(view)
    return TaskInBrief(
        **kept, tokens=tokens, changes=list(changes), cautions=[text for text in cautions if text != leading]
    )


def is_reported(view: TaskView, since: float, work: Work) -> bool:
    """It is open, has ended since then, or has work that the person has yet to take."""
    return not has_ended_before(view, since) or (view.pull.is_to_take if view.pull else work.is_to_take(view))


def report(pair: Pair, log: Log, state: State, since: float, work: Work) -> Report:
    now, figures = status.status(pair, state), stats(log, since, through=state.seq)
    every = task_views(log, state, now.daemon.running)
    views = [work.complete(view) for view in every if is_reported(view, since, work)]
    tasks = [in_brief(view, figures["byTask"].get(view.id, {}).get("total")) for view in views]
    messages = log.select(MessageQueued, after=history.seq_before(log, since), through=state.seq)
    return Report(
        pair_id=pair.id,
        since=since,
        running=now.daemon.running,
        broken_tests={
            view.id: text
            for view in views
            if view.outcome != "cancelled" and not view.gone and (text := safeguard_words.broken_tests(view))
        },
        branches=branches(pair, views, work),
        inbox=now.inbox,
        finished=[task for task in tasks if task.ended_at and not has_ended_before(task, since)],
        earlier=[task for task in tasks if has_ended_before(task, since)],
        open=[task for task in tasks if not task.ended_at],
        cost={key: figures[key] for key in ("tokens", "byAgent", "cachedShare", "turnsWithUnknownUsage")},
        pauses=pauses(log, state, since),
        messages=sum(record.at >= since for record in messages),
        queued=now.queued,
        crashes=crashes(log, state, since),
    )
