"""Holding back the steps for which an account has no room. `bridge.core.budget.pacing` says how many fit."""

from datetime import UTC, tzinfo

from msgspec.structs import replace

from bridge.core.budget import pacing, queries
from bridge.core.budget.endings import expected_end
from bridge.core.budget.units import clock_time, same_window
from bridge.core.state import State, title
from bridge.core.steps import Steps, Wake
from bridge.core.tasks.state import Move, Task
from protocol.events.budget import Paced
from protocol.settings import DEFAULT_JOBS

# A week's line rises as its reset nears, whether or not a reading comes.
RECKON_SECONDS = 300
# As many as a run can have.
FLEET_STEPS = 64


def follow_quota(state: State, now: float) -> Steps:
    fleet = state.board.fleet
    is_worker = bool(fleet.hires or fleet.past)  # Home gives out tasks by what it reckons, even while it has none.
    has_work = state.board.working or state.board.ready or fleet.leases or is_worker
    if not has_work and not any(side.pace and side.pace.room for side in state.ledger.sides.values()):
        return
    # The one more is the task that has the person's own files, or a member's other work.
    wanted = 1 + (sum(run.jobs or DEFAULT_JOBS for run in state.runs.values()) or DEFAULT_JOBS)
    for account, side in state.ledger.sides.items():
        steps = FLEET_STEPS if is_worker else wanted
        pace = pacing.pace(state.ledger, state.costs, account, steps, now) if has_work else Paced(account)
        last = side.pace or Paced(account)
        if (pace.room, pace.window) != (last.room, last.window) or not same_window(pace.until, last.until):
            yield pace
        if pace.room:
            yield Wake(min(pace.until, now + RECKON_SECONDS))


def room_for(state: State, move: Move) -> int | None:
    """How many steps like this fit at once. None: as many as are wanted."""
    side = state.ledger.sides[state.agents[move.member].account]
    return min(
        (each.room[move.role] for each in (side.pace, side.shared) if each and move.role in each.room), default=None
    )


def fits(state: State, task: Task | None, move: Move) -> bool:
    """Whether this step may begin, beside those that are under way."""
    room = room_for(state, move)
    return room is None or (room > 0 and steps_beside(state, task, state.agents[move.member].account) < room)


def is_under_way(task: Task) -> bool:
    """Its step has been asked for. One that was stopped and gave up its place has to fit again."""
    return task.running and bool(task.request.prompt or task.request.nudges)


def steps_beside(state: State, task: Task | None, account: str) -> int:
    """A task that is still being set up counts against one that has not started, or a whole backlog would start."""
    starting, is_new = 0, task is None or not (task.running or task.has_begun)
    for other in running_beside(state, task) if is_new else ():
        if other.step == "queued" or other.is_opening:
            starting += not other.crew.builder or state.agents[other.crew.builder].account == account
    return len(agents_at_work(state, task, account)) + starting + state.ledger.sides[account].turns_elsewhere


def running_beside(state: State, task: Task | None) -> list[Task]:
    return [other for other in state.working_tasks if other is not task and other.running and not other.parked]


def agents_at_work(state: State, task: Task | None, account: str) -> set[str]:
    """On this machine, but for the task's own."""
    asked = (other.actor for other in running_beside(state, task) if is_under_way(other) and other.actor)
    agents = {*state.ledger.sides[account].working, *(name for name in asked if state.agents[name].account == account)}
    return agents - set(task.agents if task else ())


def is_short(state: State, task: Task, move: Move) -> bool:
    """This step would not fit even alone."""
    return not is_under_way(task) and room_for(state, move) == 0


def why_held(state: State, task: Task, move: Move, now: float, zone: tzinfo | None = UTC) -> str:
    """Why quota keeps this step waiting, as a sentence; empty if it does not."""
    member = state.agents[move.member]
    name, side = title(member.account), state.ledger.sides[member.account]
    gate = queries.gate(state.ledger, now, member.account)
    if gate == "closed":
        end = expected_end(state.ledger, member.account, now)
        return f"{name} is paused" + (f" until about {clock_time(end, now, zone)}." if end else ".")
    if side.admission and gate != "open" and member.takes_turns:
        return f"{name} is nearly out of quota until {clock_time(max(side.admission.resets.values()), now, zone)}."
    if is_under_way(task) or fits(state, task, move):
        return ""
    if side.pace is None or move.role not in side.pace.room:
        return f"{name}'s quota has no room for this step beside those on other machines."
    return pacing.describe(replace(side.pace, room={move.role: side.pace.room[move.role]}), now, zone)
