"""The agents that work on a task: who they are, whether they are at rest, and their fresh sessions."""

from collections.abc import Generator

from msgspec.structs import replace

from bridge.core import holds, inbox, outages, resumes
from bridge.core.budget import queries
from bridge.core.pair import HELPER, LEAD
from bridge.core.pauses import awaited_by
from bridge.core.state import BRIDGE, Agent, State
from bridge.core.steps import Steps, Wake
from bridge.core.tasks import pace
from bridge.core.tasks.state import Move, Task
from protocol.events.agents import Access, AgentJoined, AgentLeft, Role
from protocol.events.attention import HoldLifted
from protocol.events.mail import MessageCancelled, end_key
from protocol.events.tasks import Terms
from protocol.settings import Tier

# Once the agent has made its move, what it left running is most likely a dev server.
LINGER_SECONDS = 60
# A push that has started no turn by then was dropped.
WAKING_SECONDS = 10


def takes_work(state: State, task: Task | None, member: str, now: float) -> bool:
    """Whether a fresh session of this member would be let to work on the task."""
    return is_served(state, task, member, now) and not inbox.find(state.holds, "pause", member)


def is_served(state: State, task: Task | None, member: str, now: float) -> bool:
    """A brief outage moves no work, since it would cost more than it saves."""
    is_down = outages.is_lasting(state, member) and outages.turns_away(state, member, task.id if task else "", now)
    return not is_down and is_admitted(state, member, now)


def is_admitted(state: State, member: str, now: float) -> bool:
    agent = state.agents[member]
    gate = queries.gate(state.ledger, now, agent.account)
    return gate == "open" or (gate != "closed" and not agent.takes_turns)


def preferred(state: State, now: float, role: Role = "reviewer", task: Task | None = None) -> str:
    """The budget's lighter side, or else the helper; but the other of the two if only that one has room."""

    def has_room(member: str) -> bool:
        return is_served(state, task, member, now) and pace.fits(state, task, Move(role, member))

    first = queries.lighter_side(state.ledger, now) or HELPER
    second = LEAD if first == HELPER else HELPER
    return second if not has_room(first) and has_room(second) else first


def choose(state: State, terms: Terms, named: str, now: float, task: Task | None = None) -> tuple[str, tuple[str, ...]]:
    """The builder and the reviewers: those that the person named, and otherwise two that report to each other."""
    reviewers = terms.reviewers
    if terms.kind == "review":
        return "", reviewers or (preferred(state, now, "reviewer", task),)
    builder = named or preferred(state, now, "builder", task)
    if not named and builder in reviewers:
        builder = state.agents[builder].profile.reports_to
    return builder, reviewers or (state.agents[builder].profile.reports_to,)


def successor_of(state: State, task: Task, member: str, now: float) -> str:
    """Who can build in this member's place now, if anybody."""
    for successor in (state.agents[member].profile.reports_to, task.terms.fallback):
        if successor != member and successor in state.agents and is_free(state, task, successor, now):
            return successor
    return ""


def is_free(state: State, task: Task, member: str, now: float) -> bool:
    if outages.of(state, member) or not pace.fits(
        state, task, Move(task.move.role if task.move else "builder", member)
    ):
        return False
    if task.has_sessions:
        return takes_work(state, task, member, now)
    agent = state.agents[member]
    return (agent.link.attached or agent.starts_on_mail) and not holds.holds_on(state, member, now)


def busy_until(state: State, task: Task, name: str) -> float:
    """Until when the jobs that the agent left running are waited for, and the turn that a push is about to start."""
    agent = state.agents[name]
    pushes = (m.moved_at for m in agent.mail.unread.values() if m.waking and m.sent_as == "push")
    waking = max(pushes, default=-WAKING_SECONDS) + WAKING_SECONDS if agent.link.attached else 0
    if not (started := agent.conversation.background.values()):
        return waking
    end = max(started) + state.settings.background_seconds
    return max(waking, end if task.actor == name else min(end, max(task.phase.since, *started) + LINGER_SECONDS))


def is_still(state: State, task: Task, name: str, now: float) -> bool:
    """Nothing of this agent's is changing files, as far as can be known."""
    agent = state.agents[name]
    starting = agent.link.attached and any(message.sent_as == "turn" for message in agent.mail.unread.values())
    longest = max(state.settings.background_seconds, WAKING_SECONDS)  # Any more, and the clock has gone back.
    return not (agent.conversation.turns or starting or 0 < busy_until(state, task, name) - now <= longest)


def at_work(state: State, task: Task) -> list[str]:
    """Its sessions, and the members whose present turn is for it."""
    return [name for name in task.agents if state.agents[name].profile.task or state.agents[name].work.task == task.id]


def watch_background(state: State, task: Task, now: float) -> Generator[Wake, None, None]:
    for name in task.agents:
        if (end := busy_until(state, task, name)) > now:
            yield Wake(end)


def is_at_rest(state: State, task: Task, name: str, now: float) -> bool:
    """Nothing that is already under way will make this agent take another turn, and it does not wait for the person."""
    agent = state.agents[name]
    if not is_still(state, task, name, now) or agent.work.asks or agent.mail.unread or agent.pause or agent.resume:
        return False
    if has_asked(state, task, name) or awaited_by(state, name) or inbox.stopping(state, name, "agent"):
        return False
    return not inbox.find(state.holds, "esc", name) and not any(m.waking for m in agent.samples)


def has_asked(state: State, task: Task, name: str) -> bool:
    """Whether its question waits for the person. One may outlive its task, and then holds up no other."""
    return any(question.task in ("", task.id) for question in inbox.find(state.inbox, "question", name))


def possible_authors(state: State, task: Task) -> tuple[str, ...]:
    """Also those whose turn may have gone unseen: one that was prompted with its hooks off, or has just judged."""
    agents = ((name, state.agents[name]) for name in task.agents if not task.has_sessions)
    unseen = [
        name
        for name, agent in agents
        if not agent.takes_turns
        and (name == task.pending_verdict or (agent.knows(task.id) and not agent.mail.gives_receipts))
    ]
    seen = (*possible_writers(state, task), *unseen)
    is_report = seen and task.step != "reviewing" and not task.is_looked_at
    return tuple(dict.fromkeys(seen if is_report else (*seen, *silent_writers(state, task))))


def silent_writers(state: State, task: Task) -> list[str]:
    """The reviewers that can change files without our hearing of it."""
    names = (task.agent_for(Move("reviewer", member)) for member in task.crew.reviewers)
    agents = (state.agents[name] for name in names if name)
    return [each.profile.name for each in agents if each.profile.access.permissions != "read-only" and is_unheard(each)]


def is_unheard(agent: Agent) -> bool:
    """Only hooks tell of a command that it leaves running, and of a turn that the person types in Claude's terminal."""
    if agent.takes_turns:
        return bool(agent.conversation.idle_seq)
    in_terminal = agent.link.attached and not agent.link.headless
    return not agent.mail.gives_receipts and bool(agent.conversation.idle_seq or in_terminal)


def possible_writers(state: State, task: Task) -> tuple[str, ...]:
    """The agents that may have changed the task's files since its snapshot."""
    names = task.agents if task.in_worktree else [name for name, agent in state.agents.items() if not agent.profile.cwd]
    agents = ((name, state.agents[name]) for name in names)
    return tuple(
        name
        for name, agent in agents
        if agent.profile.access.permissions != "read-only"
        and (agent.conversation.turns or agent.conversation.background or agent.conversation.idle_seq > task.proof.seq)
    )


def join(state: State, task: Task, move: Move) -> AgentJoined:
    member = state.agents[move.member].profile
    # The first builder and reviewer have the plain names. Any later session is numbered.
    name = f"{move.member}-{task.id}"
    if task.crew.session_count > len(task.crew.sessions) or name in state.agents:
        name += f"-{task.crew.session_count + 1}"
    reads = move.role == "planner" or (move.role == "reviewer" and not task.in_worktree)
    model = model_for(task, move)
    return AgentJoined(
        name=name,
        kind=member.kind,
        account=member.account,
        traits=replace(member.traits, acks_resume=False, resumes_itself=False),
        reports_to="",
        task=task.id,
        cwd=task.place.cwd if task.in_worktree else "",
        member=move.member,
        role=move.role,
        access=Access("read-only") if reads else task.terms.access,
        model=model.model,
        effort=model.effort,
    )


def model_for(task: Task, move: Move) -> Tier:
    """A model that was named for one kind of agent is not passed to another that takes its place."""
    if task.crew.passed_from:
        return Tier()
    builds = move.role == "builder" or (move.role == "planner" and not task.texts.plan)
    if builds:
        return task.terms.builder_model
    named = task.terms.reviewers or task.crew.reviewers
    return task.terms.reviewer_model if move.member == named[0] != task.terms.fallback else Tier()


def dismiss(state: State, name: str, reason: str) -> Steps:
    """End a session, and all that was open for it but its questions to the person."""
    agent = state.agents[name]
    yield from resumes.tombstone(state, name, "superseded")
    for message_id in (*agent.mail.unread, *agent.mail.waiting):
        yield MessageCancelled(name, message_id, reason, end_key(message_id))
    for entry in [c for c in state.inbox.values() if c.agent == name and c.kind != "question"]:
        yield inbox.cleared(entry, "settled")
    for hold in [hold for hold in state.holds.values() if hold.agent == name]:
        yield HoldLifted(hold.id, "bridge")
    for ask in [ask for ask in agent.work.asks.values() if ask.sender != BRIDGE]:
        yield from resumes.give_up(state, name, ask, reason)
    yield AgentLeft(name)
