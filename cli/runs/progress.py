"""What a run says as it goes: one line for each event that the person would want to know of."""

import contextlib
import sys
import time
from collections.abc import Collection, Iterator

from bridge.core.actions import task_id_of
from bridge.core.state import Entry, State, title
from bridge.views.inbox import view_of
from bridge.worktree import listing
from cli.runs.narration import narrate
from cli.runs.retelling import Retelling
from cli.runs.table import Table
from cli.terminal import inbox_view, output
from protocol.events.base import Record
from store import trouble
from store.files import open_private
from store.pairs import Pair

INDENT = " " * len("00:00:00  ")

# For a person on another machine, it tells the events in the place of `Progress`.
retelling: Retelling | None = None


def progress_path(pair: Pair, task: str) -> str:
    return pair.path(f"run-{task}.log")


@contextlib.contextmanager
def outside_the_tree(pair: Pair, name: str) -> Iterator[None]:
    """Progress that grew a file of the work tree, such as nohup.out, would void every approval."""
    if not listing.counts_file(pair.cwd, sys.stderr.fileno()):
        yield
        return
    path = progress_path(pair, name)
    output.warn(f"this file must not change while the work tree is reviewed, so the progress goes to {path}")
    with open(path, "a", buffering=1, encoding="utf-8", opener=open_private) as file, contextlib.redirect_stderr(file):
        yield


class Progress:
    """On a terminal, a table of the run's tasks stays below the lines."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.shown: set[str] = set()
        self.table = Table()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.table.close()

    def tell(self, text: str) -> None:
        self.table.print(f"{output.clock(time.time())}  {text}")

    def tell_waits(self, state: State, tasks: list[str]) -> None:
        """Why nothing may happen for a while."""
        if state.board.active_task not in ("", *tasks) and state.tasks[tasks[0]].takes_tree:
            self.tell(f"Task {tasks[0]} waits for {state.board.active_task} to end.")
        for name, agent in state.agents.items():
            if agent.pause and not agent.profile.task:
                self.tell(f"{title(name)} is paused for quota.")

    def show(self, record: Record, state: State, family: Collection[str]) -> None:
        self.table.observe(record.event)
        if retelling:
            retelling.catch_up(record.seq, self.table.print)
        elif text := narrate(record.event, state, family):
            self.tell(output.one_line(text))

    def refresh(self, state: State, family: Collection[str]) -> None:
        """From the state, so that what was waiting before the run began is shown too."""
        for entry in (*state.holds.values(), *state.inbox.values()):
            if entry.id not in self.shown and is_ours(state, entry, family):
                self.shown.add(entry.id)
                self.show_entry(state, entry)
        # The one thing that the log cannot tell.
        if (fault := trouble.read(self.pair.log)) and fault.text not in self.shown:
            self.shown.add(fault.text)
            self.tell(f"FOR YOU: {output.one_line(fault.text)}")
        self.table.draw(state, family)

    def show_entry(self, state: State, entry: Entry) -> None:
        if entry.kind == "allowance_warning":
            self.tell(output.one_line(entry.text))
            return
        view = view_of(self.pair, state, entry)
        self.tell(f"\n{INDENT}".join([f"FOR YOU: {inbox_view.heading(view)}", *inbox_view.body(view, most=None)]))


def is_ours(state: State, entry: Entry, family: Collection[str]) -> bool:
    """What is about another run's task, or a member that has no part in this one, is not this run's to tell."""
    agent = state.agents.get(entry.agent)
    tasks = [state.tasks[task] for task in family if task in state.tasks]
    if task := task_id_of(state, entry):
        return task in family or (task == state.board.active_task and any(each.takes_tree for each in tasks))
    if agent is None or not all(each.has_sessions for each in tasks):
        return True
    return any(entry.agent in (each.crew.builder, *each.crew.reviewers) for each in tasks)
