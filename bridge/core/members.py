"""The members that the person adds to the pair's two. The team follows the person's settings."""

from bridge.core import inbox, resumes
from bridge.core.commands import Enrol
from bridge.core.state import HUMAN, Ask, Message, State, title
from bridge.core.steps import Steps
from bridge.core.tasks import crew
from bridge.core.tasks.cautions import listed
from protocol.events.turns import AskSettled

REMOVED = "the person removed the agent"


def enrol(state: State, command: Enrol, now: float) -> Steps:
    """One that is no longer listed stays for as long as a task needs it."""
    for member in command.members:
        if member.name not in state.agents:
            yield member
    kept = {member.name for member in command.members}
    for name in [name for name, agent in state.agents.items() if agent.starts_on_mail and name not in kept]:
        if not tasks_of(state, name):
            yield from remove(state, name)


def tasks_of(state: State, member: str) -> list[str]:
    """The open tasks that name this member."""
    return [
        task.id
        for task in state.tasks.values()
        if member in (task.crew.builder, task.terms.fallback, *task.crew.reviewers, *task.terms.reviewers)
    ]


def remove(state: State, name: str) -> Steps:
    """Whoever still waits for it is told so. The log keeps their messages."""
    agent = state.agents[name]
    senders: dict[str, list[str]] = {}
    mail: list[Ask | Message] = [*agent.work.asks.values(), *agent.mail.unread.values(), *agent.mail.waiting.values()]
    for entry in mail:
        senders.setdefault(entry.sender, []).append(entry.id)
    yield from resumes.tombstone(state, name, "superseded")
    for ask_id in list(agent.work.asks):
        yield AskSettled(name, ask_id, "failed", REMOVED)
    yield from inbox.clear(state, "question", name)
    yield from crew.dismiss(state, name, REMOVED)
    for sender, ids in senders.items():
        if state.awaits_answers(sender) or sender == HUMAN:
            text = f"{title(name)} was removed from the team, and will not answer {listed(tuple(ids))}."
            yield from inbox.tell_sender(state, sender, "", ids[0], "cancelled", text)
