"""Nothing waits in silence: these conditions are before the person for exactly as long as they hold."""

from bridge.core import inbox, outages, sessions
from bridge.core.dispatch import REMINDERS, quiet_since
from bridge.core.holds import holds_on
from bridge.core.state import State, title
from bridge.core.steps import Steps, elapsed
from bridge.core.tasks import crew
from bridge.core.tasks.state import Task
from protocol.events.attention import EntryKind

# Long enough for a restart to go unremarked.
ABSENT_SECONDS = 60
REVIEW_WAIT_SECONDS = 3600

Conditions = dict[tuple[EntryKind, str], str]


def raise_conditions(state: State, now: float) -> Steps:
    found: Conditions = {("config", ""): state.config.error} if state.config.error else {}
    for name in state.agents:
        yield from stuck_agent(state, name, found, now)
    for task in state.working_tasks:
        if task.actor and not (task.parked or task.halted):
            yield from stuck_task(state, task, found, now)
    yield from clear_past(state, found)
    for (kind, name), text in found.items():
        yield from inbox.put(state, kind, text, name)


def clear_past(state: State, found: Conditions) -> Steps:
    for entry in [entry for entry in state.inbox.values() if entry.traits.watched]:
        if (entry.kind, entry.agent) not in found or (entry.kind == "config" and entry.text != state.config.error):
            yield inbox.cleared(entry, "settled")


def stuck_agent(state: State, name: str, found: Conditions, now: float) -> Steps:
    agent = state.agents[name]
    # Where one that the daemon starts is not wanted, another entry says why.
    if agent.mail.count and (not agent.runs_on_demand or sessions.is_wanted(state, name)):
        is_away = not agent.link.attached or (agent.takes_turns and not agent.conversation.thread)
        yield from (absent if is_away else unread)(state, name, found, now)
    if agent.resume and agent.resume.degraded_at is not None:
        text = f"{title(name)} did not acknowledge its resume. Type anything in its terminal."
        found["resume_unacknowledged", name] = text


def stuck_task(state: State, task: Task, found: Conditions, now: float) -> Steps:
    name = task.actor
    if task.step == "reviewing" and {"budget", "admission"} & set(holds_on(state, name, now)):
        if (yield from elapsed(task.phase.since, REVIEW_WAIT_SECONDS, now)):
            found["review_wait", name] = f"Task {task.id} has waited over an hour for {title(name)}'s quota."
    elif (
        task.running and task.request.prompt and not task.request.turn_over and crew.is_at_rest(state, task, name, now)
    ):
        # Its prompt arrived in a turn that we never saw, as when hooks are off, so no turn's end will move it on.
        since = max(task.phase.since, state.agents[name].conversation.idle_since)
        if (yield from elapsed(since, state.settings.stall_seconds, now)):
            text = f"{title(name)} has said nothing of task {task.id}."
            found["task_silent", name] = f"{text} {sessions.where_to_look(state, name)}"


def absent(state: State, name: str, found: Conditions, now: float) -> Steps:
    agent = state.agents[name]
    if agent.runs_on_demand and outages.holds(state, name):
        return
    oldest = next((m for box in (agent.mail.unread, agent.mail.waiting) for m in box.values() if m.waking), None)
    # One that the daemon starts was rightly away for as long as its mail was held.
    freed_at = agent.mail.released_at if agent.runs_on_demand else 0
    if oldest and (yield from elapsed(max(oldest.at, freed_at), ABSENT_SECONDS, now)):
        found["absent", name] = f"Mail waits for {title(name)}, which is not attached."


def unread(state: State, name: str, found: Conditions, now: float) -> Steps:
    agent = state.agents[name]
    if not agent.mail.unread or agent.turn:
        return
    if agent.takes_turns:
        if (yield from elapsed(quiet_since(agent, now), ABSENT_SECONDS, now)):
            found["unread", name] = f"{title(name)} has not confirmed a message. Its app-server may be frozen."
    elif agent.mail.reminders >= REMINDERS and (
        yield from elapsed(agent.mail.reminded_at, state.settings.reminder_seconds, now)
    ):
        found["unread", name] = f"{title(name)} has not read its mail. Ask it to call get_messages."
