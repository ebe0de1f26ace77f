"""The person's word on what waits for them."""

from bridge.core.fleet import instructions
from bridge.core.inbox import cleared
from bridge.core.inbox_kinds import Verb
from bridge.core.mail import check_text, settle_doubt
from bridge.core.pulls import issues, standing
from bridge.core.state import HUMAN, Entry, State, title
from bridge.core.steps import Steps, next_message_id
from bridge.core.tasks import safeguards
from bridge.core.tasks.endings import end
from bridge.core.tasks.orders import add_note
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events.attention import Clearance, HoldLifted
from protocol.events.budget import Overridden
from protocol.events.mail import MessageQueued, Mode
from protocol.events.tasks import PlanApproved, TaskNoted, TaskUnparked


def go_on(state: State, command: control.Continue, now: float) -> Steps:
    """Lift one hold, and return a sentence about each thing that it did."""
    if command.override_seconds and not command.target:
        yield Overridden(now + command.override_seconds)
        return ["The budget gates are open for that long."]
    done = []
    for entry in choose(state, command.target):
        if entry.id in state.holds:
            yield HoldLifted(entry.id, "person")
        else:
            yield cleared(entry, "continued")
            if entry.traits.stops == "task":
                yield TaskUnparked(entry.task)
                yield from safeguards.send_back(state, entry.task, entry.kind)
            yield from standing.go_on(state, entry)
        done.append(f"Lifted {entry.id}: {entry.text}")
    if command.override_seconds:
        yield Overridden(now + command.override_seconds)
    return done


def choose(state: State, target: str) -> list[Entry]:
    lifted = [entry for entry in (*state.holds.values(), *state.inbox.values()) if "continue" in entry.traits.verbs]
    blocking = [entry for entry in lifted if entry.traits.stops in ("mail", "task")]
    if target:
        return named(target, lifted, blocking)
    check_only_one(blocking)
    return blocking or lifted


def named(target: str, lifted: list[Entry], blocking: list[Entry]) -> list[Entry]:
    by_id = [entry for entry in lifted if entry.id == target]
    if found := by_id or [entry for entry in blocking if target in (entry.task, entry.agent)]:
        return found
    raise Refused("unknown_hold", f"{target} is nothing that can be lifted: `abg status` lists what waits.")


def check_only_one(blocking: list[Entry]) -> None:
    # One `abg pause` holds both sides, so one `abg continue` frees them.
    if len(blocking) > 1 and any(entry.kind != "pause" for entry in blocking):
        lines = "".join(f"\n  {entry.id}  {entry.text}" for entry in blocking)
        raise Refused("several_holds", f"There are several holds: name one, as `abg continue {blocking[0].id}`.{lines}")


def waiting(state: State, target: str, verb: Verb, noun: str) -> Entry:
    entry = state.inbox.get(target)
    if entry is None or verb not in entry.traits.verbs:
        raise Refused("unknown_id", f"No {noun} {target} is waiting: `abg inbox` lists those that are.")
    return entry


def permit(state: State, command: control.Permit, now: float) -> Steps:
    entry = waiting(state, command.target, "approve" if command.allow else "deny", "permission")
    if not entry.subject:
        raise Refused("in_terminal", f"{title(entry.agent)} asks this in its own terminal: answer it there.")
    how: Clearance = "approved" if command.allow else "denied"
    if instructions.id_on_worker(state, entry) and (command.allow or entry.kind != "plan"):
        yield from instructions.permit(state, entry, command)
    elif entry.kind == "permission":
        yield from grant(state, entry, how, command)
    elif entry.kind == "issue":
        if command.text and command.allow:
            raise Refused(
                "usage", "An issue is approved as it stands. Edit it on the forge, or add a note to its task."
            )
        yield cleared(entry, how, command.text)
        yield from issues.judge(state, entry, command.allow)
    elif entry.kind == "doubt":
        yield cleared(entry, how)
        yield from settle_doubt(state, entry.agent, entry.subject, command.allow, now)
    elif command.allow:
        yield cleared(entry, how)
        yield PlanApproved(entry.task, command.text)
    else:
        yield cleared(entry, how, command.text)
        yield from end(state, state.tasks[entry.task], "cancelled")


def grant(state: State, entry: Entry, how: Clearance, command: control.Permit) -> Steps:
    if command.always and not (entry.grant and state.tasks_under_way):
        why = "No task is under way" if entry.grant else "This request is one of a kind"
        raise Refused("no_run", f"{why}, so --always has nothing to cover: run `abg approve {entry.id}`.")
    yield cleared(entry, how, command.text, command.always)
    if command.text and not command.allow and not state.agents[entry.agent].traits.steers:
        text = f"I refused this ({entry.id}): {entry.text}\n\nMy reason: {command.text}"
        yield MessageQueued(next_message_id(state), HUMAN, entry.agent, text)
    yield from clear_granted(state)


def clear_granted(state: State) -> Steps:
    for other in list(state.inbox.values()):
        if other.grant and state.is_granted(other.agent, other.grant):
            yield cleared(other, "approved")


def with_last_words(task: Task, answer: str) -> str:
    if task.request.words and task.move:
        return f"{title(task.move.member)} said: {task.request.words}\n\nMy answer: {answer}"
    return answer


def answer(state: State, command: control.Answer, now: float) -> Steps:
    """Return the id of the message that carries the answer, if one does."""
    entry = waiting(state, command.target, "answer", "question")
    check_text(command.text, "answer")
    if instructions.id_on_worker(state, entry):
        yield from instructions.answer(state, entry, command.text)
        return ""
    yield cleared(entry, "answered", command.text)
    task, asker = state.tasks.get(entry.task), state.agents.get(entry.agent)
    if task and entry.kind == task.parked:
        yield TaskNoted(task.id, with_last_words(task, command.text))
        yield TaskUnparked(task.id)
        return ""
    kept = f"{title(asker.member if asker else entry.agent)} asked: {entry.text}\n\nMy answer: {command.text}"
    if task and task.actor != entry.agent:
        # Its move is over, and waking it now would only change files under the checks or the review.
        yield from add_note(state, task, kept)
        return ""
    if task:
        yield TaskNoted(task.id, kept)  # For the reviewer, and for whoever may take the task over.
    if asker is None or entry.kind == "input":
        return ""
    # An agent that asked in its terminal did not end its turn for the answer.
    mode: Mode = "steer" if entry.subject in asker.conversation.turns else "queue"
    text = f"You asked ({entry.id}): {entry.text}\n\nMy answer: {command.text}"
    queued = MessageQueued(next_message_id(state), HUMAN, entry.agent, text, mode=mode)
    yield queued
    return queued.id
