"""Before a token is spent: what cannot work is refused, and what the person should know is said."""

import os
from collections.abc import Iterator

from bridge.agents import obstacles
from bridge.agents.errors import Obstacle
from bridge.agents.quota import payers
from bridge.core.state import title
from bridge.sandbox import confine
from bridge.system import environment, programs
from bridge.views.inbox import live_pid
from bridge.worktree import suggestions
from cli.runs import branch, commits, rights, workers
from cli.runs.proposal import Proposal
from cli.terminal import output, spec_view
from protocol.errors import Refused
from protocol.events.agents import Access, AgentKind

OTHER_MODES = "For the agents, `--permissions ask` and `--permissions all` need no sandbox."
REVIEW_MODES = "A review by Claude needs no sandbox: `abg review --by claude`."
NAMED_TASKS = 5


def members(proposal: Proposal) -> dict[str, AgentKind]:
    names = [name for builder, reviewers in proposal.crews for name in (builder, *reviewers)]
    agents = proposal.state.agents
    return {name: agents[name].profile.kind for name in (*names, proposal.terms.fallback) if name in agents}


def check(proposal: Proposal) -> None:
    team, access = members(proposal) if workers.builds_here(proposal.order) else {}, access_of(proposal)
    if refusals := [refusal(proposal, name, obstacle) for name in team if (obstacle := obstacle_to(proposal, name))]:
        raise Refused(refusals[0].code, "\n".join(map(str, refusals)))
    checks = [check for checks in proposal.all_checks().values() for check in checks]
    runs = [check for check in checks if check.lane != "setup" or proposal.terms.kind == "worktree"]
    needs_sandbox = access.permissions != "all" and not all(check.unsandboxed for check in runs)
    if needs_sandbox and (fault := confine.probe(environment.for_commands(proposal.pair))):
        raise Refused("no_sandbox", fault)
    for kind, name in {kind: name for name, kind in team.items()}.items():
        if obstacle := obstacles.in_its_sandbox(proposal.pair, kind, access, os.environ):
            raise refusal(proposal, name, obstacle)


def access_of(proposal: Proposal) -> Access:
    return Access("read-only") if proposal.terms.kind == "review" else proposal.terms.access


def obstacle_to(proposal: Proposal, name: str) -> Obstacle | None:
    if is_at_hand(proposal, name):
        return None
    pair, profile, access = proposal.pair, proposal.state.agents[name].profile, access_of(proposal)
    return (
        obstacles.in_sight(pair, profile, access, os.environ)
        or obstacles.with_its_login(pair, profile.kind, access, os.environ)
        or obstacles.by_policy(pair, profile.kind, os.environ)
    )


def refusal(proposal: Proposal, name: str, obstacle: Obstacle) -> Refused:
    """With the way around it that this run's flags offer."""
    text = f"{title(name)} cannot start. {obstacle}."
    other = next((each for each in programs.NAMES if each != name and not obstacle_to(proposal, each)), "")
    if obstacle.code == obstacles.NO_SANDBOX:
        if "--permissions" not in text:
            text += f"\n{REVIEW_MODES if proposal.terms.kind == 'review' else OTHER_MODES}"
    elif name in programs.NAMES and other and proposal.terms.kind in ("in_place", "worktree"):
        text += f" Or have {title(other)} do it all with `--worktree --to {other} --reviewer {other}`."
    return Refused(obstacle.code, text)


def is_at_hand(proposal: Proposal, name: str) -> bool:
    """A member that is running needs no program, unless the task starts sessions of it."""
    agent = proposal.state.agents[name]
    return (
        proposal.terms.kind == "in_place" and not proposal.terms.plan and agent.link.attached and bool(live_pid(agent))
    )


def warnings(proposal: Proposal) -> list[str]:
    return [*about_the_order(proposal), *commits.warnings(proposal)]


def about_the_order(proposal: Proposal) -> list[str]:
    if proposal.terms.kind == "review":
        return proposal.notes
    checks = proposal.all_checks()
    bare = [name for name, own in checks.items() if all(check.lane == "setup" for check in own)]
    if not bare:
        return proposal.notes
    whose = "There are" if len(bare) == len(checks) else f"For {', '.join(bare[:NAMED_TASKS])} there are"
    implied = suggestions.flags(proposal.pair.cwd, with_setup=proposal.terms.kind == "worktree")
    advice = f"The project's files suggest `{implied}`." if implied else "Add one with `--check 'tests:COMMAND'`."
    return [*proposal.notes, f"{whose} no checks, so only the review will judge the work. {advice}"]


def briefing(proposal: Proposal) -> Iterator[str]:
    """Who works, where, with what rights, and at whose cost."""
    terms = proposal.terms
    if len(found := proposal.crews) == 1:
        builder, reviewers = found[0]
        reviews = f"{' and '.join(map(title, reviewers))} review{'s' if len(reviewers) == 1 else ''}"
        apart = " in another session" if builder in reviewers else ""
        yield f"{title(builder)} builds, and {reviews}{apart}." if builder else f"{reviews}."
    yield from branch.briefing(proposal)
    if not proposal.preview.admitted:
        return
    if terms.kind == "worktree":
        result = f"merged into {terms.into}" if terms.into else "committed on a branch of its own"
        if terms.pr:
            result += f" for a {'draft ' * terms.draft}pull request into {terms.pr}"
        start = proposal.preview.start[:12]
        yield f"The work is done in a worktree, from {start}, and {result}{commits.manner(proposal)}."
    if terms.kind != "review":
        yield f"Permissions: {rights.described(terms.access)}."
    yield from rights.withheld(terms.access)
    yield from workers.briefing(proposal.pair, proposal.order)
    if workers.builds_here(proposal.order):
        yield payers.describe(payers.payers(proposal.pair, members(proposal), access_of(proposal)))


def announce(proposal: Proposal) -> None:
    if proposal.spec:
        spec_view.tell(proposal.spec)
    elif proposal.backlog:
        spec_view.tell_backlog(proposal.backlog, {item.name for item in proposal.items})
    for line in briefing(proposal):
        output.note(output.one_line(line))
    spec_view.warn(warnings(proposal))
