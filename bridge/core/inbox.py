"""The person's word on what waits for them."""

from bridge.core.attention import NEWS_KINDS, PARKING_KINDS, cleared
from bridge.core.mail import check_text, settle_doubt
from bridge.core.state import HUMAN, Concern, State, title
from bridge.core.steps import Steps, next_message_id
from bridge.core.tasks.endings import end
from bridge.core.tasks.orders import note
from protocol import control
from protocol.errors import Refused
from protocol.events.attention import Clearance, HoldLifted
from protocol.events.budget import Overridden
from protocol.events.mail import MessageQueued, Mode
from protocol.events.tasks import PlanApproved, TaskNoted, TaskUnparked

# An agent's last words, or its plan, can be answered too.
ANSWERED_KINDS = ("question", "input", "no_report", "no_verdict", "plan")


def go_on(state: State, command: control.Continue, now: float) -> Steps:
    """Lift one hold, and return a sentence about each thing that it did."""
    if command.override_seconds and not command.target:
        yield Overridden(now + command.override_seconds)
        return ["The budget gates are open for that long."]
    done = []
    for concern in choose(state, command.target):
        if concern.id in state.holds:
            yield HoldLifted(concern.id, "person")
        else:
            yield cleared(concern, "continued")
            if concern.kind in PARKING_KINDS:
                yield TaskUnparked(concern.task)
        done.append(f"Lifted {concern.id}: {concern.text}")
    if command.override_seconds:
        yield Overridden(now + command.override_seconds)
    return done


def choose(state: State, target: str) -> list[Concern]:
    blocking = [*state.holds.values(), *(c for c in state.attention.values() if c.kind in PARKING_KINDS)]
    news = [concern for concern in state.attention.values() if concern.kind in NEWS_KINDS]
    if target:
        if named := [c for c in blocking + news if c.id == target] or [
            c for c in blocking if target in (c.task, c.agent)
        ]:
            return named
        raise Refused("unknown_hold", f"{target} is nothing that can be lifted: `abg status` lists what waits.")
    # One `abg pause` holds both sides, so one `abg continue` frees them.
    if len(blocking) > 1 and any(concern.kind != "pause" for concern in blocking):
        lines = "".join(f"\n  {concern.id}  {concern.text}" for concern in blocking)
        raise Refused("several_holds", f"There are several holds: name one, as `abg continue {blocking[0].id}`.{lines}")
    return blocking or news


def entry(state: State, target: str, kinds: tuple[str, ...]) -> Concern:
    concern = state.attention.get(target)
    if concern is None or concern.kind not in kinds:
        raise Refused("unknown_id", f"No {kinds[0]} {target} is waiting: `abg inbox` lists those that are.")
    return concern


def permit(state: State, command: control.Permit, now: float) -> Steps:
    concern = entry(state, command.target, ("permission", "plan", "doubt"))
    if not concern.subject:
        raise Refused("in_terminal", f"{title(concern.agent)} asks this in its own terminal: answer it there.")
    how: Clearance = "approved" if command.allow else "denied"
    if concern.kind == "permission":
        yield from grant(state, concern, how, command)
    elif concern.kind == "doubt":
        yield cleared(concern, how)
        yield from settle_doubt(state, concern.agent, concern.subject, command.allow, now)
    elif command.allow:
        yield cleared(concern, how)
        yield PlanApproved(concern.task, command.text)
    else:
        yield cleared(concern, how, command.text)
        yield from end(state, state.tasks[concern.task], "cancelled")


def grant(state: State, concern: Concern, how: Clearance, command: control.Permit) -> Steps:
    if command.always and not (concern.grant and state.tasks_under_way):
        why = "No task is under way" if concern.grant else "This request is one of a kind"
        raise Refused("no_run", f"{why}, so --always has nothing to cover: run `abg approve {concern.id}`.")
    yield cleared(concern, how, command.text, command.always)
    if command.text and not command.allow and not state.agents[concern.agent].traits.steers:
        text = f"I refused this ({concern.id}): {concern.text}\n\nMy reason: {command.text}"
        yield MessageQueued(next_message_id(state), HUMAN, concern.agent, text)
    for other in list(state.attention.values()):
        if other.grant and state.is_granted(other.agent, other.grant):
            yield cleared(other, "approved")


def answer(state: State, command: control.Answer, now: float) -> Steps:
    """Return the id of the message that carries the answer, if one does."""
    concern = entry(state, command.target, ANSWERED_KINDS)
    check_text(command.text, "answer")
    yield cleared(concern, "answered", command.text)
    task, asker = state.tasks.get(concern.task), state.agents.get(concern.agent)
    if task and concern.kind == task.parked:
        said = f"{title(task.move.member)} said: {task.words}\n\nMy answer: " if task.words and task.move else ""
        yield TaskNoted(task.id, said + command.text)
        yield TaskUnparked(task.id)
        return ""
    kept = f"{title(asker.member if asker else concern.agent)} asked: {concern.text}\n\nMy answer: {command.text}"
    if task and task.actor != concern.agent:
        # Its move is over, and waking it now would only change files under the checks or the review.
        yield from note(state, control.NoteTask(task.id, kept), now)
        return ""
    if task:
        yield TaskNoted(task.id, kept)  # For the reviewer, and for whoever may take the task over.
    if asker is None or concern.kind == "input":
        return ""
    # An agent that asked in its terminal did not end its turn for the answer.
    mode: Mode = "steer" if concern.subject in asker.conversation.turns else "queue"
    text = f"You asked ({concern.id}): {concern.text}\n\nMy answer: {command.text}"
    queued = MessageQueued(next_message_id(state), HUMAN, concern.agent, text, mode=mode)
    yield queued
    return queued.id
