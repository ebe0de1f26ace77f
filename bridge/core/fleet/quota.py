"""Pacing an account that several machines spend.

Each machine reads the account and paces itself, as ever. Home adds up their steps, and tells each how many the others
have and the least room that any of them reckons with, so a new worker is paced by what the others have learnt.
Steps that wait take their turns in the order of the machines' names, or all would begin as soon as one ended.
"""

from collections.abc import Iterator

from bridge.core.budget.units import same_window
from bridge.core.fleet import places
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import crew, pace, scheduling
from bridge.core.tasks.state import Task
from protocol.events.budget import QuotaShared
from protocol.events.fleet import AccountUse
from protocol.quota import FIVE_HOUR, WEEKLY

# Home's name among the machines. It comes last.
HERE = "~"
# By how much of the week two readings of one account may differ, since one of them may be hours old.
WEEK_POINTS = 20
Uses = dict[str, tuple[AccountUse, ...]]


def own_use(state: State, now: float) -> Iterator[AccountUse]:
    for account, side in state.ledger.sides.items():
        if reading := side.own.latest or side.probe:
            # The reset of a window that nobody has used moves on with the clock.
            used = {name: each for name, each in reading.windows().items() if name in (WEEKLY, FIVE_HOUR) and each.util}
            resets = {name: each.reset_epoch for name, each in used.items() if (each.reset_epoch or 0) > now}
            week = round(used[WEEKLY].util) if WEEKLY in resets else 0
            waiting = sum(is_waiting(state, task, account, now) for task in state.working_tasks)
            steps = len(pace.agents_at_work(state, None, account))
            yield AccountUse(account, resets, steps, waiting, side.pace.room if side.pace else {}, week)


def is_waiting(state: State, task: Task, account: str, now: float) -> bool:
    """Its next step is on this account, and needs nothing but room."""
    move = task.move if task.has_begun else scheduling.first_move(state, task, now)
    if move is None or pace.is_under_way(task) or task.halted or scheduling.obstacle(state, task):
        return False
    asks = task.actor and crew.has_asked(state, task, task.actor)
    is_served = crew.takes_work(state, task, move.member, now) and pace.room_for(state, move) != 0
    return state.agents[move.member].account == account and is_served and not asks


def is_same(use: AccountUse, other: AccountUse) -> bool:
    """Two accounts that agree in all of this are paced as one, which costs only time, and little since they agree."""
    windows = use.resets.keys() & other.resets.keys()
    if use.account != other.account or (WEEKLY in windows and abs(use.week - other.week) > WEEK_POINTS):
        return False
    return bool(windows) and all(same_window(use.resets[name], other.resets[name]) for name in windows)


def uses(state: State, now: float) -> Uses:
    """By machine. The steps of a worker that cannot be heard may long be over."""
    present = (each for each in state.board.fleet.workers.items() if each[1].presence == "present")
    return {name: worker.capacity.accounts for name, worker in present} | {HERE: tuple(own_use(state, now))}


def sharers(all_uses: Uses, use: AccountUse) -> dict[str, AccountUse]:
    return {name: other for name, theirs in all_uses.items() for other in theirs if is_same(use, other)}


def least_room(shared: dict[str, AccountUse]) -> dict[str, int]:
    rooms = sorted((item for use in shared.values() for item in use.room.items()), key=lambda item: -item[1])
    return dict(rooms)


def starting(state: State, machines: dict[str, AccountUse]) -> int:
    """The tasks that these workers have been given, and do not yet count themselves."""
    leases = state.board.fleet.leases
    return sum(task.machine in machines and task.running and not leases[task.id].seq for task in places.away(state))


def shares_for(state: State, all_uses: Uses, machine: str) -> Iterator[QuotaShared]:
    for use in all_uses.get(machine, ()):
        if others := {name: other for name, other in sharers(all_uses, use).items() if name != machine}:
            ahead = sum(other.waiting for name, other in others.items() if name < machine)
            ahead += starting(state, others) if machine == HERE else 0
            yield QuotaShared(use.account, sum(other.steps for other in others.values()), ahead, least_room(others))


def fits_on(state: State, worker: str, account: str, role: str, now: float) -> bool:
    """Whether a new task's first step fits there, beside all that the machines have in hand."""
    all_uses = uses(state, now)
    use = next((use for use in all_uses.get(worker, ()) if use.account == account), None)
    shared = {worker: use} | sharers(all_uses, use) if use else {}
    room = least_room(shared).get(role)
    return room is None or sum(each.steps + each.waiting for each in shared.values()) + starting(state, shared) < room


def take_shares(state: State, shares: tuple[QuotaShared, ...]) -> Steps:
    given = {share.agent: share for share in shares}
    for account, side in state.ledger.sides.items():
        if (share := given.get(account, QuotaShared(account))) != (side.shared or QuotaShared(account)):
            yield share


def share_at_home(state: State, now: float) -> Steps:
    if state.board.fleet.workers:
        yield from take_shares(state, tuple(shares_for(state, uses(state, now), HERE)))
