"""Moving the active task along: prompts, nudges and handing over. Nothing here loops for ever."""

from bridge.core import attention, holds, task_prompts
from bridge.core.pauses import awaited_by
from bridge.core.state import State, Task, title
from bridge.core.steps import Steps, notice, withdraw
from protocol.events import tasks as events

# The limits that the person set. Any other hold, like a question or a permission request, is waited out.
STOPPING_HOLDS = ("allowance", "loop_guard")


def review(state: State, now: float) -> Steps:
    task = state.task
    if task is None or task.parked or not task.actor:
        return
    if task.step == "building" and can_hand_over(state, task, now):
        pause = state.agents[task.builder].pause
        yield from withdraw_prompt(state, task)
        yield events.TaskPassed(task.id, task.reviewer, pause.checkpoint if pause else 0)
    if task.prompt and task.turn_over and is_at_rest(state, task.actor):
        yield from chase(state, task)
    if not task.prompt and not task.parked and not reviewer_lingers(state, task):
        step, text, cites = task_prompts.prompt(state, task)
        yield notice(state, task.actor, f"task_{step}", text, "task", cites=cites, task=task.id, step=step)


def reviewer_lingers(state: State, task: Task) -> bool:
    """The turn that gave the verdict still runs. Its tokens count against the allowance before the fix begins."""
    reviewer = state.agents[task.reviewer]
    in_review = reviewer.task == task.id and reviewer.step in task_prompts.REVIEW_STEPS
    return task.step == "building" and in_review and reviewer.turn is not None


def has_made_its_move(state: State, name: str) -> bool:
    """This turn is a task's, and owes it nothing: the next prompt will wake the other agent if need be."""
    agent, task = state.agents[name], state.task
    owes = task and task.actor == name and task.prompt and not agent.message(task.prompt)
    return bool(agent.task) and not owes


def can_hand_over(state: State, task: Task, now: float) -> bool:
    """The builder has come to rest in a quota pause, and the other agent is free to work."""
    builder, heir = state.agents[task.builder], task.reviewer
    if builder.pause is None or builder.pause.recovered_at is not None or builder.turns:
        return False
    if builder.takes_turns and (builder.unread or builder.pause.messages.get("baton") in builder.waiting):
        return False
    if builder.attached and builder.message(builder.pause.messages.get("handoff", "")):
        return False
    return state.agents[heir].attached and not holds.holds_on(state, heir, now)


def is_at_rest(state: State, name: str) -> bool:
    """Nothing that is already under way will make this agent take another turn, and it does not wait for the person."""
    agent = state.agents[name]
    if agent.turns or agent.asks or agent.unread or agent.pause or agent.resume:
        return False
    if awaited_by(state, name) or any(attention.find(state.attention, kind, name) for kind in ("question", "login")):
        return False
    return not attention.find(state.holds, "esc", name) and not any(m.waking for m in agent.waiting.values())


def chase(state: State, task: Task) -> Steps:
    """A turn ended without the report or verdict that it owed: one nudge, and then the person."""
    if not task.nudged:
        yield events.TaskNudged(task.id)
    elif task.step == "reviewing":
        yield events.VerdictGiven(task.id, task.actor, "not_run")
        yield from park(state, task, "no_verdict", f"{title(task.actor)} gave no verdict on task {task.id}.")
    else:
        yield from park(state, task, "no_report", f"{title(task.actor)} stopped without reporting task {task.id} done.")


def park(state: State, task: Task, cause: str, text: str) -> Steps:
    yield events.TaskParked(task.id, cause)
    yield from attention.put(state, cause, text, subject=task.id, task=task.id)


def unpark(state: State, task: Task) -> Steps:
    yield from attention.clear(state, task.parked, subject=task.id)
    yield events.TaskUnparked(task.id)


def withdraw_prompt(state: State, task: Task) -> Steps:
    if task.actor:
        yield from withdraw(state, task.actor, task.prompt, "the task has moved on")


def obstacle(state: State, task: Task) -> str:
    """Why the task has stopped until the person lets it go on, if it has."""
    if task.parked or task is not state.task:
        return task.parked
    if task.turn_over and attention.find(state.attention, "login", task.actor):
        return "login"
    return next((hold.kind for hold in state.holds.values() if hold.kind in STOPPING_HOLDS), "")


def next_job(state: State) -> Task | None:
    """The task for which the daemon must now look at the work tree: to start it, or to run its checks."""
    if task := state.task:
        # The builder may still be editing until its turn ends.
        ready = task.step == "checking" and not task.parked and not state.agents[task.builder].turn
        return task if ready else None
    return next((task for task in state.tasks.values() if task.step == "queued" and not task.parked), None)
