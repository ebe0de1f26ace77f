"""A backlog's set-up and checks, from one night to the next. Rights are never remembered."""

from msgspec.structs import replace

from bridge.core.state import State
from bridge.core.steps import Steps
from protocol import control
from protocol.events.branches import ChecksRemembered
from protocol.events.tasks import Check

# The start of a run advises to add such a check, which must not put out the tests.
FOR_HOOKS = ("pre-commit", "commit-msg")


def recall(state: State, order: control.Order, branch: str) -> tuple[Check, ...]:
    """A new set-up takes the place of the old one, and new checks that of all the old ones."""
    named = {check.lane == "setup" for check in order.checks if check.label not in FOR_HOOKS}
    return tuple(check for check in unnamed(state, order, branch) if (check.lane == "setup") not in named)


def unnamed(state: State, order: control.Order, branch: str) -> list[Check]:
    """Those of last time whose labels are not in use now."""
    of_branch = state.board.checks_by_branch.get(branch) if branch else None
    stored = of_branch or state.board.checks_by_backlog.get(order.backlog, ())
    labels = {*state.checks, *(check.label for check in order.checks)}
    return [check for check in stored if check.label not in labels]


def given_up(state: State, order: control.Order, branch: str) -> list[Check]:
    staying = {check.command for check in (*order.checks, *recall(state, order, branch))}
    return [check for check in unnamed(state, order, branch) if check.command not in staying]


def remember(state: State, order: control.Order, branch: str, recalled: tuple[Check, ...]) -> Steps:
    checks = tuple(replace(check, unsandboxed=False) for check in (*recalled, *order.checks))
    stored = state.board.checks_by_branch.get(branch), state.board.checks_by_backlog.get(order.backlog)
    if order.backlog and checks and stored != (checks, checks):
        yield ChecksRemembered(backlog=order.backlog, branch=branch, checks=checks)
