"""Which tasks run. Finishing comes before starting, and a task that only waits makes room for another."""

from collections import Counter
from datetime import UTC, tzinfo

from bridge.core import caps, inbox, outages
from bridge.core.fleet import places
from bridge.core.pulls import stacks
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import bases, crew, jobs, pace
from bridge.core.tasks.state import Move, Task
from protocol.events.tasks import TaskScheduled, TaskSuspended
from protocol.settings import DEFAULT_JOBS


def schedule(state: State, now: float) -> Steps:
    if not (state.board.working or state.board.ready):
        return
    for task in state.working_tasks:
        if task.running and gives_way(state, task, now):
            yield TaskSuspended(task.id)
    busy = busy_jobs(state)
    if chosen := next_to_go_on(state, busy, now) or next_to_start(state, busy, now):
        yield TaskScheduled(chosen.id)


def busy_jobs(state: State) -> Counter[str]:
    """By run, on all machines."""
    return Counter(
        task.run for task in (*state.working_tasks, *places.away(state)) if task.running and task.in_worktree
    )


def next_to_go_on(state: State, busy: Counter[str], now: float) -> Task | None:
    begun = sorted((task for task in state.working_tasks if not task.running), key=lambda task: task.step == "building")
    return next((task for task in begun if has_room(state, task, busy) and not is_held_up(state, task, now)), None)


def is_held_up(state: State, task: Task, now: float) -> bool:
    return bool(task.halted) or (task.in_worktree and is_waiting(state, task, now))


def has_room(state: State, task: Task, busy: Counter[str]) -> bool:
    if task.takes_tree:
        return all(other is task or not other.takes_tree for other in state.working_tasks)
    return has_job(state, task, busy) and places.has_place(state, task)


def has_job(state: State, task: Task, busy: Counter[str]) -> bool:
    run = state.runs.get(task.run)
    most = 1 if bases.goes_alone(state, task) else (run and run.jobs) or DEFAULT_JOBS
    return not task.in_worktree or busy[task.run] < most


def next_to_start(state: State, busy: Counter[str], now: float) -> Task | None:
    refused = set()  # What holds for one task of a run holds for its like, however long the backlog.
    for task_id in state.board.ready:
        task = state.tasks[task_id]
        like = (task.run, task.terms.kind, task.crew.builder, bool(task.round.carried))
        if like in refused or task.parked or task.halted or stacks.is_kept_back(state, task):
            continue
        if has_room(state, task, busy) and (not task.in_worktree or may_start(state, task, now)):
            return task
        refused.add(like)
    return None


def may_start(state: State, task: Task, now: float) -> bool:
    if task.round.carried:
        return True  # It needs no agent, and no set-up of its own.
    if stopped_by(state, task) or waits_for_green(state, task):
        return False
    if any(hold.kind == "allowance" and not hold.task for hold in state.holds.values()):
        return False
    move = first_move(state, task, now)
    if inbox.find(state.holds, "pause", move.member):
        return False
    if crew.takes_work(state, task, move.member, now) and not pace.is_short(state, task, move):
        return pace.fits(state, task, move) and not outages.turns_away(state, move.member, task.id, now)
    return bool(crew.successor_of(state, task, move.member, now))


def first_move(state: State, task: Task, now: float) -> Move:
    return Move(
        "planner" if task.terms.plan else "builder", crew.choose(state, task.terms, task.crew.builder, now, task)[0]
    )


def awaited_move(state: State, task: Task, now: float) -> Move | None:
    """The move that the task would have made now, if only its member could."""
    at_work = task.actor and state.agents[task.actor].conversation.turns
    if at_work or task.parked or task.halted:
        return None
    if task.id in state.board.ready and task.in_worktree and not may_start(state, task, now):
        return first_move(state, task, now)
    return task.move


def quota_wait(state: State, task: Task, now: float, zone: tzinfo | None = UTC) -> str:
    """Why the task waits for quota, as a sentence; empty if it does not."""
    return pace.why_held(state, task, move, now, zone) if (move := awaited_move(state, task, now)) else ""


def provider_wait(state: State, task: Task, now: float) -> str:
    """Why the task waits for its provider, as a sentence; empty if it does not."""
    return outages.explain(state, move.member) if state.outages and (move := awaited_move(state, task, now)) else ""


def stopped_by(state: State, task: Task) -> str:
    """Why another task of its run did not get past the base, if this one would fare no better."""
    return next((o.parked for o in state.working_tasks if o.run == task.run and bases.stops_the_run(state, o)), "")


def waits_for_green(state: State, task: Task) -> bool:
    """Another is making the checks pass, and needs nothing of the person for that."""
    ahead = (other for other in state.working_tasks if (other.run, other.terms.into) == (task.run, task.terms.into))
    return bases.goes_alone(state, task) and any(not (other.halted or obstacle(state, other)) for other in ahead)


def gives_way(state: State, task: Task, now: float) -> bool:
    if task.is_moving_branch:
        return False
    if task.halted == "interrupted" or (task.step == "queued" and (task.halted or task.parked or task.after)):
        return True
    if not is_held_up(state, task, now):
        return False
    if task.step == "merging" and not (task.parked or task.is_held_back):
        return False  # It costs no tokens.
    still = all(crew.is_still(state, task, name, now) for name in crew.at_work(state, task))
    return still and not jobs.due_for(state, task, now)


def is_waiting(state: State, task: Task, now: float) -> bool:
    """It can do nothing until the person, a quota or a provider lets it."""
    if obstacle(state, task) or task.is_held_back:
        return True
    move = task.move
    if move is None or task.proof.stale or jobs.preparation(task):
        return False
    if name := task.agent_for(move):
        agent = state.agents[name]
        woken = any(message.waking for message in (*agent.mail.unread.values(), *agent.samples))
        if crew.has_asked(state, task, name) and not woken:
            return True
    return not (
        crew.takes_work(state, task, move.member, now) and (pace.is_under_way(task) or pace.fits(state, task, move))
    )


def obstacle(state: State, task: Task) -> str:
    """Why the task has stopped until the person lets it go on, if it has."""
    if task.machine:
        return places.obstacle(state, task)
    if task.parked or not task.has_begun:
        return task.parked
    return actors_obstacle(state, task) or limit_reached(state, task)


def actors_obstacle(state: State, task: Task) -> str:
    idle = task.actor and not state.agents[task.actor].conversation.turns
    return inbox.stopping(state, task.actor, "agent") if idle else ""


def limit_reached(state: State, task: Task) -> str:
    """Of those that the person set. Any other hold, like a question or a permission request, is waited out."""
    if (move := task.move) and not task.proof.stale and caps.stops(state, move.member):
        return "spend_cap"
    limits = (hold for hold in state.holds.values() if not hold.traits.own and hold.task in ("", task.id))
    return next((hold.kind for hold in limits if hold.kind == "allowance" or not task.has_sessions), "")
