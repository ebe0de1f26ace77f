"""A task's issue and pull request, as values and in words."""

from collections.abc import Iterator

from bridge.core.pulls.state import ForgeState, Pull
from bridge.views.phrases import listed
from bridge.views.task_view import IssueView, PullView

CI_WORDS = {
    "pending": "CI is pending",
    "passed": "CI passed",
    "none": "no CI has reported",
    "failed": "CI failed",
    "failed_on_base": "CI fails on the base too",
    "overdue": "CI has not ended",
}


def pull_view(forge: ForgeState, pull: Pull | None) -> PullView | None:
    """None while no work has landed for it."""
    if pull is None or not pull.parts:
        return None
    request, parent = pull.request, forge.pulls.get(pull.footing.on)
    return PullView(
        url=request.url if request else None,
        number=request.number if request else None,
        state=pull.state,
        draft=request.draft if request else pull.draft,
        branch=pull.branch,
        base=request.base if request else pull.target,
        stacked_on=parent.request.number if parent and parent.request and not parent.is_over else None,
        head=pull.head,
        pushed=pull.pushed or None,
        has_others=pull.has_others,
        is_behind=bool(pull.unpushed),
        ci=pull.ci.verdict or ("pending" if pull.state == "open" else None),
        ci_checks=pull.ci.checks,
        obstacle=pull.obstacle,
    )


def issue_view(forge: ForgeState, task: str) -> IssueView | None:
    issue = forge.issue_of(task)
    return IssueView(issue.ref.number, issue.ref.url, issue.withdrawn or None) if issue else None


def standing(pull: PullView) -> str:
    """Such as `open, CI passed`."""
    if pull.state != "open":
        return "not opened yet" if pull.state == "unopened" else pull.state
    named = f"{' without' if pull.ci == 'passed' else ':'} {listed(pull.ci_checks, 3)}" if pull.ci_checks else ""
    stacked = f", stacked on #{pull.stacked_on}" if pull.stacked_on else ""
    return f"{'draft' if pull.draft else 'open'}{stacked}, {CI_WORDS[pull.ci or 'pending']}{named}"


def link(pull: PullView) -> str:
    return f"{pull.url or pull.branch} ({standing(pull)})"


def cautions(pull: PullView | None) -> Iterator[str]:
    if pull and pull.has_others:
        yield "Somebody else has committed to its pull request, and no agent has reviewed their commits."
    if pull and pull.is_behind:
        yield "Its pull request lacks the latest approved commit, which is not pushed."
