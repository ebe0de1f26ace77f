"""Runs. One is open from `abg run` until its tasks have ended, its deadline has come or the person stops it.

While only the person can move any of its tasks, it is stalled: whoever follows it is told, and it owes no work.
"""

import math
from collections.abc import Collection

from msgspec.structs import replace

from bridge.core import caps, inbox, outages
from bridge.core.fleet import places
from bridge.core.pulls import stacks, standing
from bridge.core.state import State
from bridge.core.steps import Steps, Wake, elapsed, notice
from bridge.core.tasks import crew, jobs, scheduling
from bridge.core.tasks.state import Run, Task
from protocol import control
from protocol.events import runs as events
from protocol.events.tasks import TaskSuspended

OUTCOMES = ("cancelled", "rejected", "accepted", "approved")  # From the worst.
# A turn that has not come to a clean point this long after the deadline is cut.
CLEAN_POINT_SECONDS = 600
# A branch that is checked out for no longer than this stops no run.
LOOK_SECONDS = 300
DEADLINE = "The run's time is up. Finish the edit that you are on and end your turn. The task goes on later."


def worst_of(outcomes: Collection[str | None]) -> str:
    return next((outcome for outcome in OUTCOMES if outcome in outcomes), "approved")


def stop(state: State, command: control.StopRun, now: float) -> Steps:
    for run in [run for run in state.runs.values() if command.run in ("", run.id)]:
        yield ended(run, command.reason)


def ended(run: Run, reason: str) -> events.RunEnded:
    return events.RunEnded(next(iter(run.tasks), ""), run.pid, reason, run.id)


def see_through(state: State, now: float) -> Steps:
    for run in list(state.runs.values()):
        if not (run.open or standing.is_busy(state, run) or standing.waits_for(state, run)):
            yield ended(run, "closed" if standing.has_closed(state, run) else worst_of(run.tasks.values()))
        elif run.until and now >= run.until:
            yield from wind_down(state, run, now)
        else:
            if run.until:
                yield Wake(run.until)
            if run.no_input:
                yield from deny_permissions(state, run)
            yield from follow_stall(state, run, now)


def follow_stall(state: State, run: Run, now: float) -> Steps:
    if (cause := stall_of(state, run)) == run.stalled:
        return
    if not cause:
        yield events.RunResumed(run.id)
    elif run.no_input or (yield from elapsed(looked_at_since(state, run), LOOK_SECONDS, now)):
        yield replace(ended(run, cause), stalled=True)


def looked_at_since(state: State, run: Run) -> float:
    """When one of its tasks last found its branch checked out, if one waits for that to end."""
    waiting = {task.id for task in state.working_tasks if task.run == run.id and jobs.branch_job(task)}
    entries = inbox.find(state.inbox, "merge_blocked")
    return max((entry.since for entry in entries if entry.task in waiting), default=-math.inf)


def wind_down(state: State, run: Run, now: float) -> Steps:
    away = places.away(state) if now < run.until + CLEAN_POINT_SECONDS else ()  # A worker keeps the deadline itself.
    running = [task for task in (*state.working_tasks, *away) if task.run == run.id and task.running]
    if not run.expired:
        yield events.RunExpired(run.id)
        for task in running:
            if task.actor and state.agents[task.actor].turn and state.agents[task.actor].work.task == task.id:
                yield notice(state, task.actor, "deadline", DEADLINE, mode="steer")
    elif not (running or (standing.owes_posts(state, run) and now < run.until + CLEAN_POINT_SECONDS)):
        yield ended(run, "deadline")
    elif now < run.until + CLEAN_POINT_SECONDS:
        yield Wake(run.until + CLEAN_POINT_SECONDS)
    else:
        yield from (TaskSuspended(task.id) for task in running if task.step != "merging")


def deny_permissions(state: State, run: Run) -> Steps:
    for entry in [entry for entry in state.inbox.values() if entry.kind == "permission" and entry.subject]:
        if (task := state.task_of(entry.agent)) and task.run == run.id:
            yield inbox.cleared(entry, "denied", "Nobody is there to ask. Do what you can without it.")


def stall_of(state: State, run: Run) -> str:
    """What the run waits for, if all its tasks wait for the person."""
    working = [task for task in state.working_tasks if task.run == run.id]
    causes: dict[str, str] = {}
    if standing.is_busy(state, run) or not all(cause_of(state, task, run, causes) for task in working):
        return ""
    found = [cause_of(state, state.tasks[task_id], run, causes) for task_id in run.open]
    return next(iter(found), standing.waits_for(state, run)) if all(found) else ""


def cause_of(state: State, task: Task, run: Run, causes: dict[str, str]) -> str:
    """Why the task cannot go on without the person. One that has not begun is as stuck as any that it waits for.

    `causes` holds the answers so far. A chain may be too long to walk by recursion.
    """
    walk, entered = [task], set[str]()
    while walk:
        each = walk.pop()
        if each.id in entered:
            causes[each.id] = next(filter(None, (causes.get(other.id) for other in ahead_of(state, each))), "")
        elif each.id not in causes:
            causes[each.id] = own_cause(state, each, run) or cause_at_start(state, each)
            if not causes[each.id]:
                entered.add(each.id)
                walk += [each, *(other for other in ahead_of(state, each) if other.id not in causes)]
    return causes[task.id]


def ahead_of(state: State, task: Task) -> list[Task]:
    if (task.has_begun or task.running) and not task.is_held_back:
        return []
    ahead = [state.tasks[task_id] for task_id in task.after if task_id in state.tasks]
    return [*ahead, state.task] if task.takes_tree and state.task else ahead


def waits_for_answer(state: State, task: Task) -> bool:
    return not state.agents[task.actor].conversation.turns and crew.has_asked(state, task, task.actor)


def own_cause(state: State, task: Task, run: Run) -> str:
    asking = inbox.stopping(state, task.actor, "turn", "move") if run.no_input and task.actor else ""
    if asking and (asking != "question" or waits_for_answer(state, task)):
        return asking
    # A turn in progress finishes, so that its work is saved and its tokens are counted.
    if any(state.agents[name].conversation.turns for name in crew.at_work(state, task)):
        return ""
    if task.step == "draft" or (task.halted and task.run != run.id):
        return "dependency"
    return scheduling.obstacle(state, task) or lost_login(state, task)


def lost_login(state: State, task: Task) -> str:
    """A lone review has no deadline, and somebody or some script waits for it."""
    outage = outages.of(state, task.move.member) if task.terms.kind == "review" and task.move else None
    return "login" if outage and outage.cause == "login" and outages.lasts(outage) else ""


def cause_at_start(state: State, task: Task) -> str:
    """What keeps a task from beginning."""
    if task.has_begun or task.running or task.round.carried or task.machine:
        return ""
    if stacks.awaits_footing(state, task) and not task.after:
        return "parents"
    if task.in_worktree and (cause := scheduling.stopped_by(state, task)):
        return cause
    if any(hold.kind == "allowance" and not hold.task for hold in state.holds.values()):
        return "allowance"
    builder = scheduling.first_move(state, task, state.at).member if task.in_worktree else ""
    if builder and caps.stops(state, builder) and not crew.successor_of(state, task, builder, state.at):
        return "spend_cap"
    return ""
