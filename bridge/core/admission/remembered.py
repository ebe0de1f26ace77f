"""A backlog's set-up and checks, from one night to the next. Rights are never remembered."""

from msgspec.structs import replace

from bridge.core.state import State
from bridge.core.steps import Steps
from protocol import control
from protocol.events.branches import ChecksRemembered
from protocol.events.tasks import Check


def recall(state: State, order: control.Order, branch: str) -> tuple[Check, ...]:
    """A new set-up takes the place of the old one, and new checks that of all the old ones."""
    board = state.board
    stored = board.checks_by_branch.get(branch) or board.checks_by_backlog.get(order.backlog, ())
    named = {check.lane == "setup" for check in order.checks}
    labels = {*state.checks, *(check.label for check in order.checks)}
    return tuple(check for check in stored if (check.lane == "setup") not in named and check.label not in labels)


def remember(state: State, order: control.Order, branch: str, recalled: tuple[Check, ...]) -> Steps:
    checks = tuple(replace(check, unsandboxed=False) for check in (*recalled, *order.checks))
    stored = state.board.checks_by_branch.get(branch), state.board.checks_by_backlog.get(order.backlog)
    if order.backlog and checks and stored != (checks, checks):
        yield ChecksRemembered(backlog=order.backlog, branch=branch, checks=checks)
