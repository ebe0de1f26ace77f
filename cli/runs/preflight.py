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
from cli.runs import branch, commits, rights
from cli.runs.plan import Plan
from cli.terminal import output, spec_view
from protocol.errors import Refused
from protocol.events.agents import Access, AgentKind

OTHER_MODES = "For the agents, `--permissions ask` and `--permissions all` need no sandbox."
REVIEW_MODES = "A review by Claude needs no sandbox: `abg review --by claude`."
NAMED_TASKS = 5


def members(plan: Plan) -> dict[str, AgentKind]:
    names = [name for builder, reviewers in plan.crews for name in (builder, *reviewers)]
    agents = plan.state.agents
    return {name: agents[name].profile.kind for name in (*names, plan.terms.fallback) if name in agents}


def check(plan: Plan) -> None:
    team, access = members(plan), access_of(plan)
    if refusals := [refusal(plan, name, obstacle) for name in team if (obstacle := obstacle_to(plan, name))]:
        raise Refused(refusals[0].code, "\n".join(map(str, refusals)))
    checks = [check for checks in plan.all_checks().values() for check in checks]
    runs = [check for check in checks if check.lane != "setup" or plan.terms.kind == "worktree"]
    needs_sandbox = access.permissions != "all" and not all(check.unsandboxed for check in runs)
    if needs_sandbox and (fault := confine.probe(environment.for_commands(plan.pair))):
        raise Refused("no_sandbox", fault)
    for kind, name in {kind: name for name, kind in team.items()}.items():
        if obstacle := obstacles.in_its_sandbox(plan.pair, kind, access, os.environ):
            raise refusal(plan, name, obstacle)


def access_of(plan: Plan) -> Access:
    return Access("read-only") if plan.terms.kind == "review" else plan.terms.access


def obstacle_to(plan: Plan, name: str) -> Obstacle | None:
    if is_at_hand(plan, name):
        return None
    pair, profile, access = plan.pair, plan.state.agents[name].profile, access_of(plan)
    return (
        obstacles.in_sight(pair, profile, access, os.environ)
        or obstacles.with_its_login(pair, profile.kind, access, os.environ)
        or obstacles.by_policy(pair, profile.kind, os.environ)
    )


def refusal(plan: Plan, name: str, obstacle: Obstacle) -> Refused:
    """With the way around it that this run's flags offer."""
    text = f"{title(name)} cannot start. {obstacle}."
    other = next((each for each in programs.NAMES if each != name and not obstacle_to(plan, each)), "")
    if obstacle.code == obstacles.NO_SANDBOX:
        text += "" if "--permissions" in text else f"\n{REVIEW_MODES if plan.terms.kind == 'review' else OTHER_MODES}"
    elif name in programs.NAMES and other and plan.terms.kind in ("in_place", "worktree"):
        text += f" Or have {title(other)} do it all with `--worktree --to {other} --reviewer {other}`."
    return Refused(obstacle.code, text)


def is_at_hand(plan: Plan, name: str) -> bool:
    """A member that is running needs no program, unless the task starts sessions of it."""
    agent = plan.state.agents[name]
    return plan.terms.kind == "in_place" and not plan.terms.plan and agent.link.attached and bool(live_pid(agent))


def warnings(plan: Plan) -> list[str]:
    return [*about_the_order(plan), *commits.warnings(plan)]


def about_the_order(plan: Plan) -> list[str]:
    if plan.terms.kind == "review":
        return plan.notes
    checks = plan.all_checks()
    bare = [name for name, own in checks.items() if all(check.lane == "setup" for check in own)]
    if not bare:
        return plan.notes
    whose = "There are" if len(bare) == len(checks) else f"For {', '.join(bare[:NAMED_TASKS])} there are"
    implied = suggestions.flags(plan.pair.cwd, with_setup=plan.terms.kind == "worktree")
    advice = f"The project's files suggest `{implied}`." if implied else "Add one with `--check 'tests:COMMAND'`."
    return [*plan.notes, f"{whose} no checks, so only the review will judge the work. {advice}"]


def briefing(plan: Plan) -> Iterator[str]:
    """Who works, where, with what rights, and at whose cost."""
    terms = plan.terms
    if len(found := plan.crews) == 1:
        builder, reviewers = found[0]
        reviews = f"{' and '.join(map(title, reviewers))} review{'s' if len(reviewers) == 1 else ''}"
        apart = " in another session" if builder in reviewers else ""
        yield f"{title(builder)} builds, and {reviews}{apart}." if builder else f"{reviews}."
    yield from branch.briefing(plan)
    if not plan.preview.admitted:
        return
    if terms.kind == "worktree":
        result = f"merged into {terms.into}" if terms.into else "committed on a branch of its own"
        yield f"The work is done in a worktree, from {plan.preview.start[:12]}, and {result}{commits.manner(plan)}."
    if terms.kind != "review":
        yield f"Permissions: {rights.described(terms.access)}."
    yield from rights.withheld(terms.access)
    yield payers.describe(payers.payers(plan.pair, members(plan), access_of(plan)))


def announce(plan: Plan) -> None:
    if plan.spec:
        spec_view.tell(plan.spec)
    elif plan.backlog:
        spec_view.tell_backlog(plan.backlog, {item.name for item in plan.items})
    for line in briefing(plan):
        output.note(output.one_line(line))
    spec_view.warn(warnings(plan))
