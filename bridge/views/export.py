"""What an export holds. `markdown` is one of its forms."""

import os
import time
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.state import BRIDGE, HUMAN, State, title
from bridge.runtime.replay import replay
from bridge.views import history, quota_series, report
from bridge.views.history import MessageView
from bridge.views.phrases import listed, span, stamp
from bridge.views.quota_series import Series
from bridge.views.report import Pause, Work
from bridge.views.task_view import TaskView
from bridge.views.tasks import spec_of, task_views
from bridge.views.team import Team
from store.files import lock_holder
from store.pairs import Pair
from store.reader import Log

PAUSE_COLUMNS = ("Began", "Who", "Lasted", "Why")


class Document(Struct, frozen=True):
    """It names no path, secret or process of this machine, beyond what the agents wrote."""

    title: str
    since: float
    until: float
    task: str | None  # The one task that it is about, if it is about one.
    tasks: list[TaskView]
    pauses: list[Pause]
    quota: list[Series]
    messages: Iterator[MessageView]  # Read from the log as they are written out.

    @property
    def conversation(self) -> Iterator[MessageView]:
        """A task's own document leaves out the bridge's prompts, which only repeat its spec, checks and findings."""
        return (message for message in self.messages if not (self.task and message.sender == BRIDGE))

    @property
    def period(self) -> str:
        return f"{stamp(self.since)} to {stamp(self.until)} {time.strftime('%Z', time.localtime(self.until))}"


def gather(pair: Pair, log: Log, state: State, since: float, task: str, work: Work) -> Document:
    wanted = history.MessageFilter(log, since=since, task=task)
    every = task_views(log, state, lock_holder(pair.path("daemon.lock")) is not None)
    views = (view for view in every if task in ("", view.id) and not report.has_ended_before(view, since))
    tasks = [replace(work.complete(view), worktree=None) for view in views]
    start, until = max(since, next((first.at for first in log.read(0, 1)), 0)), state.at or time.time()
    then = state
    if task and tasks:
        start, until = max(since, tasks[0].added_at), tasks[0].ended_at or until
        then, tasks = replay(log, until=until), [replace(tasks[0], spec=spec_of(log, task))]
    readings = quota_series.readings(log, then, dict.fromkeys(quota_series.LOOK_BACK, start))
    return Document(
        title=f"{listed([title(name) for name in Team(log, state.seq).members])} in {os.path.basename(pair.cwd)}",
        since=min(start or until, until),
        until=until,
        task=task or None,
        tasks=tasks,
        pauses=report.pauses(log, state, start, until),
        quota=quota_series.all_series(then.ledger, readings, until),
        messages=history.history(log, state, None, wanted),
    )


def name(sender: str) -> str:
    return "Person" if sender == HUMAN else title(sender)


def envelope(message: MessageView) -> tuple[str, str]:
    """Who wrote to whom, and how far the message has come."""
    if message.is_aside:
        return f"{name(message.sender)} said", ""
    return f"{name(message.sender)} → {name(message.to)}", message.state


def pause_cells(pause: Pause) -> tuple[str, str, str, str]:
    lasted = span(pause.until - pause.since) if pause.until else "not over"
    return stamp(pause.since), title(pause.agent or "all"), lasted, pause.reason
