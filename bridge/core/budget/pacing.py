"""How many steps fit in an account at once.

A step that the pause line stops has to wind down and be resumed, which costs quota and time. So steps fit only if,
at the cost of this project's past ones, they would all end before any window reaches its line.
"""

from datetime import UTC, tzinfo
from itertools import product

from bridge.core.budget import queries
from bridge.core.budget.burn import after_spending
from bridge.core.budget.costs import Costs, StepCosts
from bridge.core.budget.ledger import Ledger
from bridge.core.budget.lines import Standing, standing
from bridge.core.budget.units import clock_time, window_label
from bridge.core.budget.usage import usage
from protocol.events.agents import Role
from protocol.events.budget import Paced
from protocol.settings import BudgetSettings

ROLES: tuple[Role, ...] = ("planner", "builder", "reviewer")
NEW_WINDOW_PCT = 10  # a step that does not fit in a window this empty would wait for ever


def pace(ledger: Ledger, costs: Costs, account: str, wanted: int, now: float) -> Paced:
    """For up to `wanted` steps at once. An account that is paused, or has no figures, is not paced."""
    use = usage(ledger, account, now)
    if not use.advisory or not queries.is_enforced(ledger, now) or ledger.sides[account].pause:
        return Paced(account)
    past = costs.steps.get(account, {})
    rooms = [
        (role, room, window)
        for role, window in product(ROLES, use.fresh)
        if window.kind != "paid"
        if (room := room_in(window, past.get(role, StepCosts()), wanted, ledger.settings, now)) < wanted
    ]
    if not rooms:
        return Paced(account)
    rooms.sort(key=lambda found: (-found[1], found[2].window.reset_epoch))
    tightest = rooms[-1][2]
    return Paced(account, {role: room for role, room, _ in rooms}, tightest.name, tightest.window.reset_epoch)


def describe(pace: Paced, now: float, zone: tzinfo | None = UTC) -> str:
    """For the role that has the least room."""
    room = min(pace.room.values())
    steps = {0: "no further step", 1: "one step at a time"}.get(room, f"{room} steps at a time")
    window = f"{pace.agent.capitalize()}'s {window_label(pace.window)} window"
    return f"{window} has room for {steps}. It resets at {clock_time(pace.until, now, zone)}."


def room_in(present: Standing, costs: StepCosts, wanted: int, settings: BudgetSettings, now: float) -> int:
    def fit(steps: int) -> bool:
        after = after_spending(present.window, present.name, costs.of(steps, present.name))
        return not standing(present.name, after, settings, now, steps).trips

    room = wanted if fit(wanted) else next(steps for steps in range(wanted) if not fit(steps + 1))
    return max(room, 1) if present.window.util < NEW_WINDOW_PCT else room
