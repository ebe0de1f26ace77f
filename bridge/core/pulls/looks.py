"""What is made of a look at a pull request: its state, its head's CI, and its comments."""

import re
from collections.abc import Iterable

from msgspec import Struct

from bridge.core.pulls import rounds, stacks
from bridge.core.pulls.state import Pull
from bridge.core.state import State
from bridge.core.steps import Steps
from protocol.events import pulls as events
from protocol.events.pulls import CiVerdict
from protocol.forge import Ci, CiResult, Comment, PullRequest
from protocol.text import digest_of

CI_ROUNDS = 2
# A check that ran on the base has this many times as long to show itself as one of which nothing is known.
PATIENCE = 10


class SeePull(Struct, frozen=True):
    """`beneath` is the CI of what the work lies on, and `tip` where the base stands once this is merged."""

    pull: str
    request: PullRequest
    ci: Ci | None = None
    beneath: tuple[Ci, ...] = ()
    comments: tuple[Comment, ...] = ()
    tip: str = ""


def see(state: State, command: SeePull, now: float) -> Steps:
    pull, request = state.forge.pulls[command.pull], command.request
    if command.tip:
        yield from note_base(state, pull.target, command.tip)
    if any(each.end.commit == request.head for each in pull.unpushed):  # The push was made before a crash.
        yield events.Pushed(pull.branch, request.head)
    seen = events.PullSeen(pull.branch, request, *judge(state, pull, command, now))
    has_new_verdict = seen.ci and (seen.ci, seen.checks) != (pull.ci.verdict, pull.ci.checks)
    if pull.unseen or request != pull.request or has_new_verdict:
        yield seen
    if is_open_to_feedback(state, pull):
        yield from pass_on(state, pull, command)


def note_base(state: State, branch: str, commit: str) -> Steps:
    if branch not in state.forge.bases or state.forge.bases[branch].commit != commit:
        yield events.BaseFetched(branch, commit)


def is_open_to_feedback(state: State, pull: Pull) -> bool:
    is_current = pull.state == "open" and not (pull.is_outlived or stacks.new_footing(state, pull))
    return is_current and rounds.is_at_rest(state, pull) and rounds.may_begin(state, pull)


def pass_on(state: State, pull: Pull, command: SeePull) -> Steps:
    heard = pull.posts.heard
    comments = tuple(
        each for each in command.comments if each.is_feedback and heard.get(each.id) != digest_of(each.text)
    )
    failures = own_failures(command.ci, command.beneath) if is_to_mend(pull) else ()
    if comments or failures:
        task = next(reversed(pull.parts))
        yield from rounds.begin(state, pull, task, "feedback", failures=failures, comments=comments)


def is_to_mend(pull: Pull) -> bool:
    """A builder that has seen this very failure, and changed nothing, is not asked again."""
    return pull.ci.verdict == "failed" and pull.ci.rounds < CI_ROUNDS and pull.ci.told != pull.head


def may_be_told(pull: Pull, ci: Ci, beneath: Iterable[Ci]) -> bool:
    """Whether the logs of this failure are worth fetching."""
    has_turn = ci.commit != pull.head or (pull.ci.rounds < CI_ROUNDS and pull.ci.told != ci.commit)
    return has_turn and bool(own_failures(ci, beneath))


def job_of(name: str) -> str:
    """Gitea ends a job's name with what started it, which differs between a pull request and its base."""
    return re.sub(r" \((?:push|pull_request\w*)\)$", "", name)


def own_failures(ci: Ci | None, beneath: Iterable[Ci]) -> tuple[CiResult, ...]:
    excused = {job_of(result.name) for other in beneath for result in other.failed}
    return tuple(result for result in (ci.failed if ci else ()) if job_of(result.name) not in excused)


def judge(state: State, pull: Pull, command: SeePull, now: float) -> tuple[CiVerdict | None, tuple[str, ...]]:
    """A head's checks appear one by one, so what the first few say is not yet the verdict."""
    ci, settings = command.ci, state.settings
    if ci is None or ci.commit != command.request.head:
        return None, ()
    age = abs(now - pull.ci.since) if ci.commit == pull.head else 0
    if ci.state == "failed":
        return judge_failure(command, is_late=age >= settings.ci_seconds)
    unended = tuple(result.name for result in ci.results if result.state == "pending")
    if unended or (ci.state == "none" and pull.ci.has_run):
        return "overdue" if age >= settings.ci_seconds else "pending", unended
    return judge_so_far(ci, command.beneath, age / settings.ci_start_seconds)


def judge_so_far(ci: Ci, beneath: Iterable[Ci], waits: float) -> tuple[CiVerdict, tuple[str, ...]]:
    """Nothing fails or runs. Some of the base's checks, such as a deployment, never come to a pull request."""
    expected = {job_of(result.name) for other in beneath for result in other.results if result.state != "skipped"}
    missing = tuple(sorted(expected - {job_of(result.name) for result in ci.results}))
    is_silent = bool(expected) and ci.state == "none"
    if waits < (PATIENCE if missing or is_silent else 1):
        return "pending", missing if waits >= 1 else ()
    return ("overdue", ()) if is_silent else (ci.state, missing)


def judge_failure(command: SeePull, is_late: bool) -> tuple[CiVerdict, tuple[str, ...]]:
    own = tuple(result.name for result in own_failures(command.ci, command.beneath))
    undecided = {job_of(result.name) for ci in command.beneath for result in ci.results if result.state == "pending"}
    if not own:
        return "failed_on_base", tuple(result.name for result in (command.ci.failed if command.ci else ()))
    return "pending" if undecided.issuperset(map(job_of, own)) and not is_late else "failed", own
