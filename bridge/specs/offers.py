"""Issues, read as specs. Like a file, an issue can set its order and nothing else."""

import contextlib
import functools
import graphlib
import re
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from bridge.core.pulls.issues import Offer
from bridge.specs.issues import needs_in
from bridge.specs.model import BACKLOG_TASKS, Spec, SpecError, printable, short_title
from bridge.specs.spec import parse_spec
from protocol.events.pulls import IssueRef
from protocol.forge import Blocker, Issue
from protocol.visible import one_line


def offers(issues: Collection[Issue]) -> list[Offer]:
    """Each after those that block it. Those that block each other all wait, and say so."""
    by_number = {issue.number: offer(issue, issues) for issue in issues}
    ahead = {n: [b.number for b in each.blockers if b.number in by_number] for n, each in by_number.items()}
    sorter, ordered = graphlib.TopologicalSorter(ahead), list[int | None]()
    with contextlib.suppress(graphlib.CycleError):  # The rest can still be sorted.
        sorter.prepare()
    while ready := sorter.get_ready():
        ordered += sorted(ready, key=lambda number: number or 0)
        sorter.done(*ready)
    return [by_number[number] for number in dict.fromkeys([*ordered, *by_number]) if number]


def text_of(issue: Issue) -> str:
    return printable(f"# {one_line(issue.title)}\n\n{issue.body}".strip() + "\n")


@functools.lru_cache(BACKLOG_TASKS)
def read(title: str, body: str) -> Spec:
    """Every look reads every issue again."""
    return parse_spec(printable(body), title=printable(title))


def offer(issue: Issue, others: Iterable[Issue]) -> Offer:
    ref, title = IssueRef(issue.number, issue.url, issue.revision), short_title(printable(one_line(issue.title)))
    bare = Offer(ref, one_line(issue.author), is_trusted=issue.standing == "writer", title=title, spec="")
    try:
        spec = read(issue.title, issue.body)
    except SpecError as error:
        # The reader may quote the text, which must then be shown whole or not at all.
        why = str(error) if issue.standing == "writer" else "Its text cannot be read as a spec."
        return replace(bare, problem=why)
    named = {
        int(found[1])
        for name in (*spec.order.after, *needs_in(issue.body))
        if (found := re.fullmatch(r"(?:#|issue-)?(\d{1,12})", name))
    }
    more = (Blocker(other.number, other.url, open=True) for other in others if other.number in named - {issue.number})
    blockers = tuple(dict.fromkeys((*issue.blockers, *more)))
    return replace(bare, spec=text_of(issue), criteria=spec.criteria, blockers=blockers, warnings=spec.warnings)
