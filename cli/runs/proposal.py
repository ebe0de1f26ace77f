"""From the specs or tasks that the person named, and their flags, to an order and what would come of it."""

import functools
import os
import re
import time
from collections.abc import Sequence

from msgspec.structs import replace

from bridge.agents.acp import membership
from bridge.core.admission import selection
from bridge.core.admission.facts import HISTORY_EVENTS, Facts, history_of
from bridge.core.admission.preview import Preview
from bridge.runtime.replay import replay
from bridge.specs.backlog import Backlog, read_backlog
from bridge.specs.spec import Spec
from bridge.worktree import ancestry
from cli.arguments import task_input
from cli.runs import elsewhere
from cli.runs.options import ForgeChoices
from protocol import control
from protocol.events.tasks import Check
from store.pairs import Pair
from store.reader import Log


def is_task_id(word: str) -> bool:
    return re.fullmatch(r"t\d+", word) is not None


def is_issue_url(word: str) -> bool:
    return re.fullmatch(r"https?://\S+/issues/\d+/?(?:[#?]\S*)?", word) is not None


def is_backlog(order: control.Order, sources: Sequence[str]) -> bool:
    return len(sources) > 1 or order.split or os.path.isdir(sources[0])


def with_backlog(order: control.Order, backlog: Backlog, sources: Sequence[str]) -> control.Order:
    items = tuple(control.Item(i.title, i.text, i.criteria, i.name, i.after) for i in backlog.items)
    terms = replace(order.terms, kind="worktree")
    return replace(order, items=items, terms=terms, backlog=backlog.name if is_backlog(order, sources) else "")


class Proposal:
    """It changes nothing. The daemon decides on the `order` again, by the same rules as made the `preview`."""

    def __init__(
        self, pair: Pair, order: control.Order, sources: Sequence[str] = (), forge: ForgeChoices | None = None
    ) -> None:
        self.pair, self.order = pair, order
        self.spec: Spec | None = None
        self.backlog: Backlog | None = None
        with Log(pair.log) as log:
            self.state = replay(log)
            self.history = history_of(log.select(*HISTORY_EVENTS, through=self.state.seq))
        membership.foresee(self.state)
        self.notes: list[str] = []
        order = self.with_forge(sources, forge) if forge else self.with_sources(sources)
        self.order = order = replace(order, seen=self.state.seq)
        inquiry = selection.inquiry_for(self.state, order, self.history)
        found = ancestry.find(pair.cwd, inquiry) if inquiry else None
        self.preview = Preview(self.state, order, Facts(self.state.seq, self.history, found, pair.command("").strip()))
        self.terms, self.open_tasks = self.preview.terms, self.preview.open_tasks
        self.notes += self.preview.notes

    def with_forge(self, sources: Sequence[str], asked: ForgeChoices) -> control.Order:
        from cli.runs import forge  # With its HTTP library.

        urls = list(filter(is_issue_url, sources))
        self.order, offers, self.notes = forge.ask(self.pair, self.state, self.order, asked, urls)
        name, self.order = self.order.backlog, replace(self.order, terms=replace(self.order.terms, kind="worktree"))
        order = self.with_sources([source for source in sources if source not in urls])
        if not name:
            return order
        order, read = forge.with_issues(self.state, self.history, replace(order, backlog=order.backlog or name), offers)
        elsewhere.refuse_issues(self.pair.cwd, [item.name for item in read.items], asked.label)
        files = self.backlog or Backlog(name, (), (), ())
        self.backlog = files._replace(items=files.items + read.items, warnings=files.warnings + read.warnings)
        return order

    def with_sources(self, sources: Sequence[str]) -> control.Order:
        order = self.order
        if not sources:
            return order
        if all(map(is_task_id, sources)) and not isinstance(order, control.AddTasks):
            return replace(order, tasks=tuple(sources))
        # One word is a misspelt name, rather than the text of a spec.
        is_file = os.path.isfile(sources[0]) or re.fullmatch(r"[\w.-]{2,}", sources[0], re.A)
        if not (is_backlog(order, sources) or (is_file and order.terms.kind == "worktree")):
            text, self.spec = task_input.read(sources[0])
            return replace(order, items=(control.Item(self.spec.title, text, self.spec.criteria, after=order.after),))
        known = [name for task in self.history.values() for name in (task.id, task.name)]
        self.backlog = read_backlog(list(sources), split=order.split, known=known, after=order.after)
        found = elsewhere.left_out(self.pair.cwd, with_backlog(order, self.backlog, sources))
        self.notes += found.notes
        return found.rest()

    @functools.cached_property
    def crews(self) -> list[tuple[str, tuple[str, ...]]]:
        return self.preview.crews(time.time())

    @property
    def has_new_tasks(self) -> bool:
        return any(each.task is None for each in self.preview.admitted)

    @property
    def items(self) -> list[control.Item]:
        """Those that are still to be built."""
        return [each.item for each in self.preview.admitted if each.item]

    @property
    def first_id(self) -> str:
        """Of its first task, unless another command records one first."""
        return next((task.id for task in self.open_tasks), f"t{self.state.counts.tasks + 1}")

    def all_checks(self) -> dict[str, tuple[Check, ...]]:
        """By what each task is called."""
        return {each.name: each.checks for each in self.preview.admitted}
