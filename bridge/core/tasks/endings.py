"""How a task stops: parked until the person lets it go on, or ended for good."""

from bridge.core import inbox
from bridge.core.pulls import landing
from bridge.core.state import BRIDGE, State
from bridge.core.steps import Steps, notice, withdraw
from bridge.core.tasks import crew
from bridge.core.tasks.state import Task
from protocol.events import tasks as events
from protocol.events.attention import HoldLifted
from protocol.events.turns import AskSettled


def park(state: State, task: Task, cause: events.ParkCause, text: str) -> Steps:
    yield events.TaskParked(task.id, cause)
    yield from inbox.put(state, cause, text, subject=task.id, task=task.id)


def unpark(state: State, task: Task) -> Steps:
    if task.parked:
        yield from inbox.clear(state, task.parked, subject=task.id)
        yield events.TaskUnparked(task.id)


def check_rounds(state: State, task: Task) -> Steps:
    if task.counts.rounds >= (task.limits.rounds or state.settings.review_rounds):
        yield from park(
            state, task, "round_limit", f"Task {task.id} is not approved after review {task.counts.reviews}."
        )


def withdraw_prompt(state: State, task: Task) -> Steps:
    if task.actor:
        yield from withdraw(state, task.actor, task.request.prompt, "the task has moved on")


def end(state: State, task: Task, outcome: events.Outcome) -> Steps:
    yield from release_crew(state, task)
    merge = task.candidate if outcome != "cancelled" else None
    commit, branch = (merge.id, task.terms.into or merge.branch) if merge else ("", "")
    earlier = None if commit else landing.end_before_round(state, task)
    yield from landing.intend_push(state, task, commit) if commit else landing.drop_round(state, task, outcome)
    yield earlier or events.TaskEnded(task.id, outcome, task.proof.snapshot, commit, branch)
    yield from clear_up(state, task, outcome)
    yield from tell_delegator(state, task, outcome, branch)


def release_crew(state: State, task: Task) -> Steps:
    yield from withdraw_prompt(state, task)
    for name in list(task.crew.sessions.values()):
        yield from crew.dismiss(state, name, "its task has ended")
    for name in task.agents:
        yield from drop_cut_work(state, task, name)


def drop_cut_work(state: State, task: Task, name: str) -> Steps:
    """A turn that was cut is not continued for a task that is approved or over, or has passed to another."""
    work = state.agents[name].work
    for ask in [ask for ask in work.cut_asks if work.task == task.id and ask.sender == BRIDGE]:
        if ask.prompts.keys() >= {*ask.also}:  # Or else other mail came in the same turn, and is still to be seen to.
            yield AskSettled(name, ask.id, "interrupted")


def tell_delegator(state: State, task: Task, outcome: events.Outcome, branch: str) -> Steps:
    """Whoever delegated it waits for the end, unless its own verdict was the end."""
    knows = outcome == "approved" and task.panel == [task.spec.by] and not task.has_sessions
    if task.spec.by in state.agents and not knows:
        where = f" It is on the branch {branch}." if branch else ""
        cites = tuple(task.texts.findings) if outcome == "approved" else ()
        yield notice(state, task.spec.by, "task_ended", f"Task {task.id} is {outcome}.{where}", cites=cites)


def clear_up(state: State, task: Task, outcome: events.Outcome) -> Steps:
    """A question stays until it is answered, unless the person has given the task up."""
    for entry in [entry for entry in state.inbox.values() if entry.task == task.id]:
        if entry.kind != "question" or outcome == "cancelled":
            yield inbox.cleared(entry, "settled")
    for hold in [hold for hold in state.holds.values() if hold.task == task.id]:
        yield HoldLifted(hold.id, "bridge")


def park_stranded(state: State, now: float) -> Steps:
    """A task that waits for one that will never be approved is put to the person, whenever it is free to be."""
    for task in map(state.tasks.__getitem__, list(state.board.stranded)):
        if not task.parked and (gone := [other for other in task.after if other not in state.tasks]):
            text = (
                f"Task {task.id} comes after {gone[0]}, which was given up. It can go on without it, or be cancelled."
            )
            yield from park(state, task, "dependency", text)
