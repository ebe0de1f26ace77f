"""How many more tasks should fit, going by those that this project has finished.

It takes each task to cost what the last ones did on average, on the same accounts, and nothing else to spend them.
"""

from collections.abc import Iterator
from math import ceil, floor

from msgspec import Struct

from bridge.core.budget.costs import WINDOWS, Costs, mean_of
from bridge.core.budget.ledger import Ledger
from bridge.core.budget.lines import Standing
from bridge.core.budget.units import FIVE_HOURS, HOUR, WEEK_HOURS
from bridge.core.budget.usage import usage
from protocol.quota import FIVE_HOUR, WEEKLY

LENGTHS = {FIVE_HOUR: FIVE_HOURS, WEEKLY: WEEK_HOURS * HOUR}


class WindowFit(Struct, frozen=True, rename="camel"):
    account: str
    window: str
    reset_epoch: float
    cost_pct: float  # of one task
    fits: int  # before the reset


class DeadlineFit(Struct, frozen=True, rename="camel"):
    epoch: float
    fits: int
    account: str | None = None  # with `window`, what sets that number; None if time does, or all fit
    window: str | None = None


class Forecast(Struct, frozen=True, rename="camel"):
    tasks: int
    basis: int = 0  # how many finished tasks it goes by; with none, nothing else is known
    task_seconds: float | None = None
    windows: tuple[WindowFit, ...] = ()
    deadline: DeadlineFit | None = None


def forecast(ledger: Ledger, costs: Costs, tasks: int, jobs: int, until: float, now: float) -> Forecast:
    if not costs.tasks:
        return Forecast(tasks)
    seconds = mean_of([task.seconds for task in costs.tasks])
    windows = []
    # Tasks that run side by side end together, so only whole rounds count.
    bounds = [DeadlineFit(until, min(tasks, jobs * floor(max(until - now, 0) / max(seconds, 1))))]
    for account, name, cost in _costs_of_a_task(ledger, costs):
        present = next((s for s in usage(ledger, account, now).fresh if s.name == name), None)
        if present and present.kind == "paid":
            continue
        if present:
            fits = min(tasks, floor(_room(ledger, account, present, present.window.reset_epoch) / cost))
            windows.append(WindowFit(account, name, present.window.reset_epoch, round(cost, 2), fits))
        bounds.append(
            DeadlineFit(until, floor(_room_until(ledger, account, name, present, until, now) / cost), account, name)
        )
    deadline = min(bounds, key=lambda bound: bound.fits) if until else None
    return Forecast(tasks, len(costs.tasks), round(seconds), tuple(windows), deadline)


def _costs_of_a_task(ledger: Ledger, costs: Costs) -> Iterator[tuple[str, str, float]]:
    for account in ledger.sides if ledger.settings.enabled else ():
        for name in WINDOWS:
            if (cost := mean_of([task.used.get(account, {}).get(name, 0) for task in costs.tasks])) > 0:
                yield account, name, cost


def _room(ledger: Ledger, account: str, present: Standing, until: float) -> float:
    """The points that are left of this window. A week's last ones are given out only as its reset nears."""
    side, settings = ledger.sides[account], ledger.settings
    if side.waits_for_person or side.limit_until >= min(until, present.window.reset_epoch):
        return 0
    to_its_end = present.name == WEEKLY and until >= present.window.reset_epoch
    line = settings.target_util if to_its_end else min(present.pause_line, settings.target_util)
    return max(line - present.window.util, 0)


def _room_until(ledger: Ledger, account: str, name: str, present: Standing | None, until: float, now: float) -> float:
    """With the windows that follow it. One that has reset since it was last read is taken to be empty."""
    side = ledger.sides[account]
    if side.waits_for_person:
        return 0
    next_begins = max(present.window.reset_epoch if present else now, side.limit_until)
    later = ceil(max(until - next_begins, 0) / LENGTHS[name])
    return (_room(ledger, account, present, until) if present else 0) + later * ledger.settings.pause_at
