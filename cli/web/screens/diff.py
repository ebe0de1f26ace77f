"""A task's changes, by file and round, with the findings at their lines."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from bridge.core.state import title
from bridge.views import task_words
from bridge.views.task_page import TONES, Section
from bridge.views.task_view import OpenFinding, TaskView
from bridge.worktree import file_diffs, rounds
from bridge.worktree.changes import WHY_HIDDEN
from bridge.worktree.errors import TreeError, on_worker
from bridge.worktree.file_diffs import FileDiff, Line
from bridge.worktree.trees import Trees
from cli.web.access import hashed
from cli.web.markup import Child, Html, h, inline, joined, prose
from cli.web.projects import Project
from cli.web.screens import parts
from cli.web.screens.parts import Query, address_of
from protocol.errors import Refused
from store.reader import Log

# About 25,000 lines. A file that is left out is shown by itself.
PATCH_BYTES = 1_000_000
# The browser lays out only the groups that are in sight.
GROUP_LINES = 50


def draw(
    project: Project, task: TaskView, query: Query, about: list[Section]
) -> tuple[Child, dict[str, Callable[[], Html]]]:
    """The section, and its files as large parts. `about` is what the task's page says of them."""
    if not (task.start and task.snapshot):
        return None, {}
    number, only = parts.number_in(query, "round"), query.get("file", "")
    try:
        key = task.id, task.start, task.snapshot, task.round, number, only
        files, note = project.kept("diff", key, lambda: read(project, task, number, only)), "No file has changed."
    except (Refused, TreeError) as error:
        files, note = [], " ".join([str(error), *task_words.files_in_brief(task)])
    warnings = {row.code: row.warning for section in about for row in section.rows if row.warning}
    findings, large, drawn = findings_of(task, number), dict[str, Callable[[], Html]](), []
    # Those that decide what the checks prove come first.
    for file in sorted(files, key=lambda file: file.change.path not in warnings):
        path = file.change.path
        own = [each for each in findings if each.file and f"/{each.file}".endswith(f"/{path}")]
        large[part := hashed(repr((file, own)))[:16]] = functools.partial(lines_of, file, own)
        rest = file.cut and rest_of(project, task, number, path, bool(only))
        drawn.append(of_file(file, part, warnings.get(path, ""), rest))
    sentences = (h("p.hint", inline(sentence)) for section in about for sentence in section.sentences)
    top = h("div.heading", h("h2", "Changes"), totals(files), choices(project, task, None if only else number))
    return h("section.changes", top, sentences, drawn or h("p.hint", inline(note)), id="changes"), large


def read(project: Project, task: TaskView, number: int, only: str) -> list[FileDiff]:
    if task.machine and not (task.worktree or task.commit):
        raise on_worker(task.id, task.machine)
    span = rounds.Span(task.start or "", task.snapshot or "")
    if number:
        with Log(project.pair.log) as log:
            span = rounds.history(log, rounds.find_task(project.pair, project.state, task.id)[0]).round(task.id, number)
    return file_diffs.between(Trees(project.pair).store, *span, PATCH_BYTES, only)


def findings_of(task: TaskView, number: int) -> Sequence[OpenFinding]:
    """Those of that round's reviews, or with no round those that stand."""
    own = [each for verdict in task.verdicts if verdict.round == number for each in verdict.signed_findings]
    return own if number else task.open_findings


def choices(project: Project, task: TaskView, chosen: int | None) -> Child:
    count = task.round + (task.snapshot not in (task.tree, task.start) and not task.outcome)
    names = ["All", *(f"Round {number}" for number in range(1, count + 1))]
    links = (
        h("a", name, href=address_of(project, task.id, round=number), aria_current=number == chosen and "true")
        for number, name in enumerate(names)
    )
    return ((count > 1 and not task.machine) or chosen != 0) and h("nav.choices", links, aria_label="Rounds")


def totals(files: Sequence[FileDiff]) -> Html:
    added, removed = (sum(getattr(file.change, side) or 0 for file in files) for side in ("added", "removed"))
    return h("span.totals", added and h("ins", f"+{added:,}"), " ", removed and h("del", f"−{removed:,}"))


def rest_of(project: Project, task: TaskView, number: int, path: str, is_alone: bool) -> Html:
    if is_alone:
        return h("p.hint", inline(f"This is only its start. `{project.pair.command(f'task diff {task.id}')}` has all."))
    return h(
        "a.all", "Too much to show here. Open this file", href=address_of(project, task.id, round=number, file=path)
    )


def of_file(file: FileDiff, part: str, warning: str, rest: Child) -> Html:
    change = file.change
    facts = [change.status if change.status != "modified" else "", *file.modes, WHY_HIDDEN.get(change.hidden, "")]
    top = [h("code", change.path), warning and parts.pill(warning, "warn"), parts.dotted(*facts), totals([file])]
    lines = h("div.lines", data_part=part, data_path=change.path, id=f"part.{part}")
    return h("details.card.file", h("summary", top), lines, rest, open=True, id=f"file.{hashed(change.path)[:12]}")


def lines_of(file: FileDiff, findings: list[OpenFinding]) -> Html:
    shown = {line.number for hunk in file.hunks for line in hunk.lines if line.kind != "removed"}
    rows = itertools.chain((finding(each) for each in findings if each.line not in shown), rows_of(file, findings))
    groups = iter(lambda: list(itertools.islice(rows, GROUP_LINES)), [])
    return joined([h("div.group", group) for group in groups])


def rows_of(file: FileDiff, findings: list[OpenFinding]) -> Iterator[Html]:
    from cli.web.highlight import highlighted

    for hunk in file.hunks:
        if hunk.lines and hunk.lines[0].number > 1:
            yield h("div.gap", h("code", hunk.heading))
        for line, code in zip(hunk.lines, highlighted(file.change.path, hunk.lines), strict=True):
            yield h("div.line", number_of(line), h("code", code), look=line.kind)
            yield from (finding(each) for each in findings if each.line == line.number and line.kind != "removed")


def number_of(line: Line) -> Html:
    """The arrow keys lead from one to the next, so that Tab need not pass thousands."""
    label = f"Comment on {'' if line.kind == 'kept' else f'{line.kind} '}line {line.number}"
    return h("button", str(line.number), type="button", tabindex="-1", aria_label=label)


def finding(found: OpenFinding) -> Html:
    source = parts.dotted(title(found.reviewer), f"review {found.round}", found.line and f"line {found.line}")
    severity = parts.pill(found.severity or "finding", TONES.get(found.severity, ""))
    return h("div.finding", h("div.standing", severity, source), prose(found.text))
