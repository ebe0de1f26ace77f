"""The live table of a run's tasks. Anywhere but on a terminal there is none, and only the lines are printed."""

import sys
import time
from collections import Counter
from collections.abc import Collection

from rich import table
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from bridge.core.state import State, title
from bridge.core.tasks import jobs, scheduling
from bridge.core.tasks.state import Task
from bridge.views import tasks
from bridge.views.phrases import spaced
from cli.terminal import output
from protocol.events.tasks import TaskEnded

DRAW_SECONDS = 0.25
# The lines above it are to stay in sight.
MOST_ROWS = 12
COLOURS = {"queued": "dim", "needs you": "bold yellow", "paused": "yellow"}


class Table:
    def __init__(self) -> None:
        self.console = Console(file=sys.stderr, highlight=False)
        self.live: Live | None = None
        if sys.stderr.isatty() and not self.console.is_dumb_terminal:
            self.live = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
            self.live.start()
            self.console.show_cursor()  # A follower may be killed, and could not bring it back.
        self.outcomes: dict[str, str] = {}
        self.drawn_at = 0.0

    def close(self) -> None:
        if self.live:
            self.live.stop()

    def print(self, line: str) -> None:
        if self.live:
            self.console.print(Text(output.safe(line)), soft_wrap=True)
        else:
            output.note(line)

    def observe(self, event: object) -> None:
        if isinstance(event, TaskEnded):
            self.outcomes[event.task] = "merged" if event.commit else event.outcome

    def draw(self, state: State, family: Collection[str]) -> None:
        if not self.live or time.monotonic() - self.drawn_at < DRAW_SECONDS:
            return
        self.drawn_at, now = time.monotonic(), time.time()
        shown = sorted((state.tasks[task] for task in family if task in state.tasks), key=lambda t: not t.has_begun)
        grid = table.Table.grid(padding=(0, 2))
        for _ in range(5):
            grid.add_column(no_wrap=True, max_width=max(self.console.width // 3, 10))
        for task in shown[: min(MOST_ROWS, self.console.height // 2)]:
            step, detail = standing(state, task, now)
            lasted = output.span(now - task.phase.since) if task.has_begun else ""
            cells = task.id, task.spec.title, step, lasted, detail
            grid.add_row(*(Text(output.one_line(cell)) for cell in cells), style=COLOURS.get(step))
        counts = Counter(self.outcomes[task] for task in family if task in self.outcomes)
        total = ", ".join([*(f"{count} {outcome}" for outcome, count in counts.items()), f"{len(shown)} to go"])
        self.live.update(Group(Text(), grid, Text(total if len(family) > 1 else "", "dim")), refresh=True)


def standing(state: State, task: Task, now: float) -> tuple[str, str]:
    """A task's step, and who or what is at work on it."""
    if task.machine:
        there = tasks.standing(state, task)
        return "needs you" if there.needs_you else task.step, f"on {task.machine}"
    asked = (c.kind for c in state.inbox.values() if c.agent == task.actor != "" and c.traits.asks)
    if cause := scheduling.obstacle(state, task) or next(asked, ""):
        return "needs you", spaced(cause)
    if scheduling.provider_wait(state, task, now):
        return "paused" if task.has_begun else "queued", "waits for its provider"
    if not task.has_begun and scheduling.quota_wait(state, task, now):
        return "queued", "waits for quota"
    if not task.has_begun:
        return "queued", f"after {', '.join(task.after)}" if task.after else ""
    if isinstance(job := jobs.due_for(state, task, now), jobs.RunCheck):
        return "setting up" if job.purpose == "setup" else task.step, f"check {job.check.label}"
    if task.move and scheduling.is_waiting(state, task, now):
        return "paused", f"{title(task.move.member)}'s quota"
    return task.step, title(task.move.member) if task.move else ""
