"""A review, for a terminal: the verdict, then the findings by severity, file and line."""

from collections import Counter

from bridge.core.state import title
from bridge.views import safeguard_words
from bridge.views import task_words as words
from bridge.views.phrases import counted, listed
from bridge.views.task_page import task_page
from bridge.views.task_view import Judgement, TaskView
from bridge.worktree.errors import TreeError
from bridge.worktree.snapshots import Snapshots
from cli.terminal import layout, task_view
from store.pairs import Pair

KINDS = ("review", "fix")


def changed_meanwhile(pair: Pair, view: TaskView) -> list[str]:
    """The files that differ from what was reviewed, whatever the verdict was."""
    if view.outcome != "rejected" or not view.tree:
        return list(view.changed_since_approval or ())
    try:
        return Snapshots(pair).changed_since(pair.cwd, view.tree, [each.path for each in view.left_out])
    except TreeError:
        return []


def lines(pair: Pair, view: TaskView) -> list[str]:
    page = task_page(view)
    parts = [*layout.wrap(verdict(view)), *cautions(pair, view), *task_view.sections(page.about("findings"))]
    parts += [*opinions(view), *task_view.sections(page.about("checks"))]
    if view.kind == "fix" and (mended := mended_files(view)):
        show = pair.command(f"task show {view.id}")
        parts += ["", *layout.wrap(f"{title(view.builder or '')} changed {listed(mended)}. `{show}` has each round.")]
    elif view.outcome == "rejected":
        parts += ["", "To have these mended and reviewed again, add --fix."]
    return parts


def verdict(view: TaskView) -> str:
    scope = f" ({words.totals(view)})" if view.files else ""
    if view.outcome == "approved":
        return f"Approved by {words.who(view.reviewers)}{scope}.{tally(view)}"
    if view.outcome == "rejected":
        objectors = [name for name, said in last_verdicts(view).items() if said.verdict == "changes_requested"]
        cause = f"Changes requested by {words.who(objectors)}" if objectors else "Not approved, since a check failed"
        return f"{cause}{scope}.{tally(view)}"
    if view.outcome == "cancelled":
        return "The review is cancelled."
    return f"Not approved yet: the review is unfinished, as task {view.id}.{tally(view)}"


def tally(view: TaskView) -> str:
    if not view.open_findings:
        return ""
    counts = Counter(finding.severity for finding in words.by_severity(view.open_findings) if finding.severity)
    kinds = ", ".join(f"{count} {severity}" for severity, count in counts.items())
    return f" {counted(len(view.open_findings), 'finding')}{': ' if kinds else ''}{kinds}."


def cautions(pair: Pair, view: TaskView) -> list[str]:
    said = [safeguard_words.broken_tests(view), *view.review_cautions, *safeguard_words.unseen_files(view)]
    if changed := changed_meanwhile(pair, view):
        said.append(f"These files changed meanwhile, and the review did not see that: {listed(changed)}.")
    if guarded := [f"{change.path} ({change.status})" for change in safeguard_words.unproven(view)]:
        said.append(f"Tests, or what the checks run, are among the changes: {listed(guarded)}.")
    return layout.paragraphs(said)


def last_verdicts(view: TaskView) -> dict[str, Judgement]:
    return {said.reviewer: said for said in view.verdicts if said.verdict in ("approved", "changes_requested")}


def opinions(view: TaskView) -> list[str]:
    found = []
    for name, said in last_verdicts(view).items():
        if said.summary or len(view.reviewers) > 1:
            summary = layout.paragraphs(said.summary.splitlines(), margin=2)
            found += ["", f"{title(name)}: {words.verdict_words(said)}", *(f"  {line}" for line in summary)]
    return found


def mended_files(view: TaskView) -> list[str]:
    return list(dict.fromkeys(path for author in view.authors if author.agents for path in author.files))
