"""Seeing an outage through: whose work tries the provider next, who is told, and when it is over."""

from bridge.core import holds, inbox, outages
from bridge.core.pauses import open_mail
from bridge.core.state import Outage, State
from bridge.core.steps import Steps, elapsed, notice
from bridge.core.tasks import crew, scheduling
from bridge.core.tasks.state import Task
from protocol.events.outages import OutageEnded, ProbeGranted

# A provider that answers and fails by turns is in one outage, with one alert and waits that go on growing.
RECOVERY_SECONDS = 60


def follow_outages(state: State, now: float) -> Steps:
    yield from clear_past(state)
    for account, outage in list(state.outages.items()):
        if outage.announced and not is_raised(state, outage):
            yield OutageEnded(account, "person")  # The person has settled its entry, so all work tries again.
        elif outage.answered_at is None:
            yield from announce(state, outage)
            yield from pursue(state, account, outage, now)
        elif (yield from elapsed(outage.answered_at, RECOVERY_SECONDS, now)):
            yield OutageEnded(account, "recovered")


def clear_past(state: State) -> Steps:
    """One outage may have ended and the next begun in a single reading of an agent's history."""
    for entry in [entry for entry in state.inbox.values() if entry.is_outage]:
        announced = (outage for outage in state.outages.values() if outage.announced)
        if not any((outage.member, outage.cause) == (entry.agent, entry.kind) for outage in announced):
            yield inbox.cleared(entry, "settled")


def is_raised(state: State, outage: Outage) -> bool:
    return any(entry.is_outage and entry.agent == outage.member for entry in state.inbox.values())


def announce(state: State, outage: Outage) -> Steps:
    """The entry is the member's, since sessions are dismissed. A login may need the person, so they hear at once."""
    if outage.announced or not (outage.cause == "login" or outages.lasts(outage)):
        return
    text, member = outages.describe(outage.member, outage), state.agents[outage.member]
    yield from inbox.put(state, outage.cause, text, outage.member, subject="")
    for sender in dict.fromkeys(one.sender for one in open_mail(member) if state.awaits_answers(one.sender)):
        yield notice(state, sender, "outage", f"{text} Your messages are kept. Meanwhile, go on alone.")


def pursue(state: State, account: str, outage: Outage, now: float) -> Steps:
    if not outage.probe and not (yield from elapsed(outage.failed_at, outages.wait_of(state, outage), now)):
        return
    if is_trying(state, account, outage):
        return
    waiting = waiters(state, account, now)
    if outage.probe in waiting:
        # One that never gets to its turn, as when it cannot start, must not keep the others waiting.
        waiting.remove(outage.probe)
        if not waiting or not (yield from elapsed(outage.probed_at, outages.LONGEST_WAIT_SECONDS, now)):
            return
    # Each in its turn, since it may be one conversation, or one model, that the provider fails on.
    chosen = min(waiting, key=lambda one: outage.tried.get(one, 0), default="")
    if chosen != outage.probe:
        yield ProbeGranted(account, chosen)
    elif outage.cause == "outage" and not has_tasks(state):
        yield OutageEnded(account, "unneeded")


def is_trying(state: State, account: str, outage: Outage) -> bool:
    """The probe is on its way, or in a turn. One that hangs is before the person, and holds up nobody else."""
    for name, agent in state.agents.items():
        if agent.account == account and outages.claimant(agent) == outage.probe:
            starting = agent.link.attached and agent.takes_turns and agent.mail.unread
            hangs = inbox.stopping(state, name, "turn") or inbox.find(state.inbox, "stalled", name)
            if (agent.conversation.turns or starting) and not hangs:
                return True
    return False


def waiters(state: State, account: str, now: float) -> list[str]:
    """The members and the tasks that only the outage keeps from a turn."""
    tasks = [task.id for task in state.working_tasks if needs(state, task, account)]
    agents = [agent for name, agent in state.agents.items() if agent.account == account and has_mail(state, name, now)]
    return list(dict.fromkeys([*tasks, *map(outages.claimant, agents)]))


def has_mail(state: State, name: str, now: float) -> bool:
    agent = state.agents[name]
    if not (agent.link.attached or agent.runs_on_demand):
        return False
    others = [hold for hold in holds.holds_on(state, name, now) if hold != "outage"]
    mail = (*agent.mail.unread.values(), *agent.samples)
    return any(message.waking and not holds.blocker_of(others, agent, message) for message in mail)


def needs(state: State, task: Task, account: str) -> bool:
    """Its next move is for a session on this account."""
    if (move := task.move) is None or state.agents[move.member].account != account or task.actor == move.member:
        return False
    held = task.halted or scheduling.obstacle(state, task) or inbox.find(state.holds, "pause", move.member)
    return not (held or crew.has_asked(state, task, task.actor))


def has_tasks(state: State) -> bool:
    """Any of them may yet need the account, and the person is not to hear of the same outage again."""
    return any(not state.tasks[task_id].halted for task_id in (*state.board.working, *state.board.ready))
