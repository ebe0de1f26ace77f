"""The core's way to the fleet's rules, which a machine that stands alone never loads."""

from bridge.core.commands import FromFleet
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.results import Prepared
from bridge.core.tasks.state import Task


def decide(state: State, command: FromFleet, now: float) -> Steps:
    from bridge.core.fleet.facts import DECIDERS

    return DECIDERS[type(command.fact)](state, command.fact, now)


def receive(state: State, task: Task, laid: Prepared) -> Steps:
    from bridge.core.fleet import arrival

    return arrival.receive(state, task, laid)


def first_rules(state: State, now: float) -> Steps:
    if state.board.fleet.is_used:
        from bridge.core.fleet.facts import FIRST_RULES

        for rule in FIRST_RULES:
            yield from rule(state, now)


def last_rules(state: State, now: float) -> Steps:
    if state.board.fleet.is_used:
        from bridge.core.fleet.facts import LAST_RULES

        for rule in LAST_RULES:
            yield from rule(state, now)
