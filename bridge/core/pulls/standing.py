"""What needs the person, and whether a run has anything left to wait for on its forge."""

from collections.abc import Iterator

from bridge.core import inbox
from bridge.core.pulls import effects, issues, looks, rounds, stacks
from bridge.core.pulls.state import Pull
from bridge.core.state import Entry, State
from bridge.core.steps import Steps, elapsed
from bridge.core.tasks.state import Run
from protocol.events import pulls as events
from protocol.events.pulls import PullObstacle
from protocol.visible import first_few

# A forge that is down for less than this is nobody's concern.
TOLD_AFTER_SECONDS = 300
FIRST_RETRY_SECONDS = 10
# One entry speaks for every pull request over a base that fails. No branch has this name.
RED_BASE = "the base"


def tell(state: State, now: float) -> Steps:
    if state.forge.repository is None:
        return
    yield from tell_of_trouble(state, now)
    for pull in state.forge.pulls.values():
        if (pull.run in state.runs or pull.obstacle) and (obstacle := obstacle_of(state, pull)) != pull.obstacle:
            yield from inbox.clear(state, "pull_request", subject=pull.branch)
            yield events.PullStuck(pull.branch, obstacle)
            if obstacle:
                subject = RED_BASE if obstacle == "failed_on_base" else pull.branch
                yield from inbox.put(state, "pull_request", words_for(state, pull, obstacle), subject=subject)
    if not any(pull.obstacle == "failed_on_base" for pull in state.forge.pulls.values()):
        yield from inbox.clear(state, "pull_request", subject=RED_BASE)


def retry_seconds(state: State) -> float:
    """After a refusal. A daemon that has just started again may be given its token any moment."""
    seconds = state.settings.forge_seconds
    return seconds if state.forge.is_trouble_lasting else min(seconds, FIRST_RETRY_SECONDS)


def tell_of_trouble(state: State, now: float) -> Steps:
    forge = state.forge
    if (trouble := forge.trouble) is None:
        yield from inbox.clear(state, "forge")
    elif not forge.is_trouble_lasting:
        is_down = trouble.kind == "wait"
        if (yield from elapsed(forge.trouble_since, TOLD_AFTER_SECONDS if is_down else 3 * retry_seconds(state), now)):
            yield events.ForgeFailed(trouble, lasts=True)
            goes_on = " The work goes on, and is pushed once the forge answers." if is_down else ""
            yield from inbox.put(state, "forge", trouble.text + goes_on)


def obstacle_of(state: State, pull: Pull) -> PullObstacle | None:
    forge = state.forge
    if pull.state == "closed" or forge.is_withdrawn(pull) or not pull.parts:
        return None
    if pull.is_blocked or pull.state == "merged":
        return pull.obstacle if pull.is_blocked and (pull.into or pull.state != "merged") else None
    return "parent_closed" if stacks.is_undermined(forge, pull) else obstacle_in_ci(state, pull)


def obstacle_in_ci(state: State, pull: Pull) -> PullObstacle | None:
    if pull.unpushed or pull.rounds:
        return None
    if pull.ci.verdict == "failed":
        return None if looks.is_to_mend(pull) else "ci_limit"
    if pull.ci.verdict == "failed_on_base":
        return None if is_its_parents(state, pull) else "failed_on_base"
    return "overdue" if pull.ci.verdict == "overdue" else None


def is_its_parents(state: State, pull: Pull) -> bool:
    """The failure is mended there, or the person hears of it there."""
    parent = stacks.parent_of(state.forge, pull)
    return parent is not None and not state.forge.is_withdrawn(parent) and parent.obstacle != "failed_on_base"


def words_for(state: State, pull: Pull, obstacle: PullObstacle) -> str:
    checks = first_few(pull.ci.checks, 10)
    if obstacle == "parent_closed":
        closed = next(other for other in stacks.beneath(state.forge, pull) if other.state == "closed")
        return f"{closed.name} is closed, and {pull.branch} holds its work. Reopen that one, or close this one too."
    if obstacle == "failed_on_base":
        return f"{pull.name} fails {checks}, but so does its base. No builder is asked to mend that, here or elsewhere."
    if obstacle == "overdue":
        what = f"{checks} has not ended" if checks else "the repository has CI, but none has run on its latest commit"
        hint = f" CI may run only once it is for {pull.target}." if pull.footing.on and not checks else ""
        return f"{pull.name} has waited too long: {what}.{hint} Continue to wait as long again."
    tried = (
        "the builder found nothing to change" if pull.ci.told == pull.head else f"{pull.ci.rounds} fixes did not help"
    )
    return f"{pull.name} fails {checks}, and {tried}. Continue to give the builder {looks.CI_ROUNDS} more rounds."


def go_on(state: State, entry: Entry) -> Steps:
    if entry.kind == "pull_request" and entry.subject in state.forge.pulls:
        yield events.PullRetried(entry.subject)
    elif entry.kind == "forge" and is_refused(state):
        yield events.ForgeRecovered()


def pulls_of(state: State, run: Run) -> Iterator[Pull]:
    own = (pull for pull in state.forge.pulls.values() if pull.run == run.id and pull.parts)
    return (pull for pull in own if not state.forge.is_withdrawn(pull))


def is_busy(state: State, run: Run) -> bool:
    """Something may yet happen on its forge that needs nothing of the person."""
    if (watch := state.forge.watches.get(run.id)) is None or is_refused(state):
        return False
    is_endless = watch.order.endless and not run.expired
    return is_endless or watch.unseen or any(is_pull_busy(state, pull) for pull in pulls_of(state, run))


def is_refused(state: State) -> bool:
    forge = state.forge
    return forge.trouble is not None and forge.trouble.kind != "wait" and forge.is_trouble_lasting


def is_pull_busy(state: State, pull: Pull) -> bool:
    if effects.due_for(state, pull):
        return True
    if pull.rounds or pull.is_blocked or pull.request is None:
        return False  # A round's task speaks for itself.
    if pull.unseen:
        return True
    is_unsettled = pull.ci.verdict in (None, "pending") or looks.is_to_mend(pull) or not rounds.is_at_rest(state, pull)
    return pull.state == "open" and is_unsettled and not pull.obstacle


def owes_posts(state: State, run: Run) -> bool:
    """At its deadline, work that is approved is still worth a moment."""
    return not state.forge.trouble and any(effects.due_for(state, pull) for pull in pulls_of(state, run))


def waits_for(state: State, run: Run) -> str:
    """The kind of entry that keeps it from its end, if one does."""
    if (watch := state.forge.watches.get(run.id)) is None:
        return ""
    if is_refused(state):
        return "forge"
    if any(pull.obstacle or is_unproven(pull) for pull in pulls_of(state, run)):
        return "pull_request"
    held = (issue for issue in issues.watched(state, watch.order) if issue.is_held)
    return next(("issue_waits" if issue.reason else "issue" for issue in held), "")


def is_unproven(pull: Pull) -> bool:
    return not pull.is_over and (bool(pull.unpushed) or pull.ci.verdict not in ("passed", "none"))


def has_closed(state: State, run: Run) -> bool:
    return any(pull.state == "closed" for pull in pulls_of(state, run))
