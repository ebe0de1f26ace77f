"""What this project's steps and tasks have cost, in points of each window.

A provider reports only an account's total. So each rise is shared equally among the agents that are in a turn, and
whatever else spends the account at the same time makes a step look dearer than it was.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

from bridge.core.budget.units import same_window
from protocol.events.agents import Role
from protocol.quota import FIVE_HOUR, WEEKLY, Window

Cost = dict[str, float]  # by window

WINDOWS = (FIVE_HOUR, WEEKLY)
STEPS_KEPT, TASKS_KEPT = 40, 20  # enough to show the spread, and few enough to follow a change of model
# A step is taken to fit if this share of the past ones would have. What a 5-hour window leaves is still in the week;
# what a week leaves is lost.
HIGH_SHARE = {FIVE_HOUR: 0.9, WEEKLY: 0.8}
LAG_PCT = 2  # a figure that falls by no more is trailing its meter; a larger fall is new quota


class StepCosts(Struct):
    """Of one role on one account."""

    past: list[Cost] = []
    mean: Cost = {}
    high: Cost = {}

    def add(self, cost: Cost) -> None:
        self.past = [*self.past[1 - STEPS_KEPT :], cost]
        for name in WINDOWS:
            points = sorted(max(step.get(name, 0), 0) for step in self.past)
            self.mean[name], self.high[name] = mean_of(points), points[int(HIGH_SHARE[name] * len(points))]

    def of(self, steps: int, name: str) -> float:
        """What so many at once are likely to cost. Seldom is more than one of them dear."""
        return self.high.get(name, 0) + (steps - 1) * self.mean.get(name, 0)


class OpenStep(Struct):
    task: str
    role: Role
    used: Cost = {}


class TaskCost(Struct):
    used: dict[str, Cost] = {}  # by account
    seconds: float = 0  # for which it had a place to run
    running_since: float | None = None

    def stop(self, at: float) -> None:
        if self.running_since is not None:
            self.seconds, self.running_since = self.seconds + max(at - self.running_since, 0), None


class Costs(Struct):
    steps: dict[str, dict[Role, StepCosts]] = {}  # by account
    tasks: list[TaskCost] = []  # the last that were finished
    open_steps: dict[str, OpenStep] = {}  # by agent
    open_tasks: dict[str, TaskCost] = {}

    def charge(self, agent: str, account: str, cost: Cost) -> None:
        if (step := self.open_steps.get(agent)) is None:
            return
        task = self.open_tasks.get(step.task) or TaskCost()
        for total in (step.used, task.used.setdefault(account, {})):
            for name, points in cost.items():
                total[name] = total.get(name, 0) + points


def rise(before: dict[str, Window], after: dict[str, Window]) -> Cost:
    pairs = ((name, before[name], after[name]) for name in WINDOWS if name in before and name in after)
    return {
        name: new.util - old.util
        for name, old, new in pairs
        if same_window(old.reset_epoch, new.reset_epoch) and new.util >= old.util - LAG_PCT
    }


def mean_of(values: Sequence[float]) -> float:
    """Importing `statistics` would slow every query."""
    return math.fsum(values) / len(values)
