"""Going on after a pause, once: the claim is committed, then sent, and tombstoned on its receipt."""

from bridge.core import inbox
from bridge.core.budget import queries, rules
from bridge.core.commands import SettleResume
from bridge.core.pauses import is_being_stopped, listener_of, retract, unfinished_work
from bridge.core.state import BRIDGE, Ask, Pause, Resume, State, Turn, title
from bridge.core.steps import Steps, elapsed, notice, withdraw
from protocol.events import resumes as events
from protocol.events.mail import MessageQueued
from protocol.events.turns import AskSettled

# The outcomes after which nothing takes up the work of a cut turn, and what its sender is told.
LOST = {"cancelled": "the person cancelled its resume", "failed": "it refused its resume"}


def resume_when_due(state: State, now: float) -> Steps:
    for name, agent in state.agents.items():
        if agent.pause:
            yield from end_pause(state, name, now)
        if agent.resume:
            yield from pursue(state, name, agent.resume, now)


def end_pause(state: State, name: str, now: float, patient: bool = True) -> Steps:
    """Once the gate is open, close the pause and claim the resume that it owes.

    Not `patient`, it waits out no grace after a reset: the agent is being put to work right now.
    """
    agent = state.agents[name]
    if (pause := agent.pause) is None:
        return
    if not patient:
        yield from rules.skip_grace(state.ledger, agent.account, now)
    if queries.is_paused(state.ledger, agent.account, now):
        return
    if agent.takes_turns and is_being_stopped(agent, pause):
        return  # It cannot be taken back, and what is owed depends on whether it arrived.
    if patient and (yield from is_in_grace(state, name, pause, now)):
        return
    work = unfinished_work(state, name)
    for message_id in pause.messages.values():
        yield from withdraw(state, name, message_id, "the pause is over")
    yield events.PauseEnded(name)
    yield from claim(state, name, pause, work)
    if pause.announced:
        yield from announce_end(state, name, has_work=bool(work))


def announce_end(state: State, name: str, has_work: bool) -> Steps:
    agent = state.agents[name]
    if (listener := listener_of(agent)) != name:
        never_told = yield from retract(state, listener, ("budget_pause",), "the pause is over")
        if not never_told and not agent.mail.refused:
            text = f"{title(name)}'s pause is over" + (", and it resumes its work." if has_work else ".")
            yield notice(state, listener, "budget_resume", text, urgency="quiet")


def is_in_grace(state: State, name: str, pause: Pause, now: float) -> Steps:
    """One that may go on by itself after a limit error must not be resumed twice."""
    interactive = state.agents[name].traits.resumes_itself and not state.agents[name].link.headless
    at_its_reset = not state.ledger.sides[state.agents[name].account].limit_ended_early
    if not (interactive and pause.limited and at_its_reset) or queries.overridden(state.ledger, now):
        return False
    return not (yield from elapsed(pause.recovered_at or pause.since, state.settings.budget.reset_grace_seconds, now))


def claim(state: State, name: str, pause: Pause, work: list[str]) -> Steps:
    """One resume serves this pause and an earlier one whose resume never took."""
    agent, checkpoint = state.agents[name], pause.checkpoint
    if earlier := agent.resume:
        if agent.takes_turns and earlier.message in agent.mail.unread:
            return
        work, checkpoint = list(dict.fromkeys([*earlier.work, *work])), checkpoint or earlier.checkpoint
        yield from tombstone(state, name, "superseded")
    if (task := state.task_of(name)) and task.crew.passed_from == name != task.crew.builder:
        checkpoint = 0  # It went to the agent that took the task over.
    if work:
        prefix = f"system_budget_{name}_recovered" if agent.traits.acks_resume else "system_budget_resume"
        yield events.ResumeClaimed(f"{prefix}_{state.salt}_claim_{pause.seq}", name, tuple(work), checkpoint)


def take_success(state: State, name: str, turn: Turn, now: float) -> Steps:
    """A turn completed. If it was the person's, after a limit error, they have gone on before us."""
    agent = state.agents[name]
    pause = agent.pause
    # One that was under way when another session was refused proves nothing.
    if not (pause and turn.seq < pause.seq and queries.hit_limit(state.ledger, agent.account)):
        yield from rules.take_success(state.ledger, agent.account, now)
    if turn.by_person and agent.traits.resumes_itself and pause and pause.limited:
        yield from settle(state, SettleResume(name, "person"), now)


def pursue(state: State, name: str, resume: Resume, now: float) -> Steps:
    agent, settings = state.agents[name], state.settings
    if not resume.message:
        # A push joins the running turn, which was told to stop, and might do so after all.
        if agent.takes_turns or not agent.turn:
            yield message_for(state, name, resume)
    elif not agent.traits.acks_resume:
        if not agent.message(resume.message):
            yield from tombstone(state, name, "failed")
    elif resume.degraded_at is not None:
        if (yield from elapsed(resume.degraded_at, settings.resume_hint_ttl_seconds, now)):
            yield from tombstone(state, name, "expired")
    elif resume.pushed_at is not None and (
        yield from elapsed(resume.pushed_at, settings.resume_ack_timeout_seconds, now)
    ):
        yield from push_again(state, name, resume)


def push_again(state: State, name: str, resume: Resume) -> Steps:
    agent = state.agents[name]
    if agent.turn and resume.message not in agent.mail.unread:
        return  # It has the resume and is at work: a second one now would only distract it.
    yield from withdraw(state, name, resume.message, "it was not acknowledged in time")
    if resume.pushes < state.settings.resume_ack_pushes or agent.account in state.outages:
        yield message_for(state, name, resume)
    else:
        yield events.ResumeDegraded(resume.id, name)


def message_for(state: State, name: str, resume: Resume) -> MessageQueued:
    """Its id comes from the claim, so after a crash the receipt can be looked for."""
    message_id, ack = resume.id, ""
    if state.agents[name].traits.acks_resume:
        message_id = f"system_budget_resume_{resume.id.removeprefix('system_budget_')}_retry{resume.pushes}"
        ack = f' First call `ack_resume` with resume_id "{resume.id}".'
    thread = next((ask.thread for ask in state.agents[name].work.cut_asks), "")
    cites = (*filter(None, [resume.checkpoint]), *asks_to_repeat(state, name))
    return MessageQueued(
        message_id,
        "bridge",
        name,
        f"Your quota allows work again.{ack} {instructions(resume)}",
        kind="resume",
        thread=thread,
        cites=cites,
        resume_id=resume.id,
    )


def asks_to_repeat(state: State, name: str) -> list[int]:
    """An agent whose history has gaps may have lost the turn that the limit cut."""
    agent, task = state.agents[name], state.task_of(name)
    if agent.traits.shows_history:
        return []
    return [
        ask.seq for ask in agent.work.asks.values() if ask.sender != BRIDGE or (task and ask.id == task.request.prompt)
    ]


def instructions(resume: Resume) -> str:
    start = " Start from the next step of your checkpoint." if resume.checkpoint else ""
    return f"Resume {'; '.join(resume.work)}.{start} Repeat nothing that is already done."


def settle(state: State, command: SettleResume, now: float) -> Steps:
    """Return whether there was such a resume to settle."""
    agent = state.agents[command.agent]
    if not command.id:
        if agent.pause and command.outcome == "self":
            # The agent knows best that its window has reset.
            yield from rules.take_reset(state.ledger, agent.account, now)
        yield from end_pause(state, command.agent, now, patient=False)
        if agent.pause:
            return False
    if agent.resume is None or command.id not in ("", agent.resume.id):
        return False
    yield from tombstone(state, command.agent, command.outcome)
    return True


def tombstone(state: State, name: str, outcome: events.ResumeOutcome) -> Steps:
    agent = state.agents[name]
    if (resume := agent.resume) is None:
        return
    yield events.ResumeTombstoned(resume.id, name, outcome, events.tombstone_key(resume.id))
    yield from withdraw(state, name, resume.message, "the resume is settled")
    if outcome in LOST:
        yield from give_up_cut_asks(state, name, LOST[outcome], quietly=not agent.takes_turns)
    elif outcome != "superseded" and agent.traits.acks_resume:
        # The agent has gone on with what it knows. What it has forgotten is left for a continuation to repeat.
        for ask in [ask for ask in agent.work.cut_asks if not ask.forgotten]:
            yield AskSettled(name, ask.id, "interrupted")


def give_up_cut_asks(state: State, name: str, reason: str, quietly: bool = False) -> Steps:
    for ask in state.agents[name].work.cut_asks:
        if quietly:
            yield AskSettled(name, ask.id, "interrupted", reason)
        else:
            yield from give_up(state, name, ask, reason)


def give_up(state: State, name: str, ask: Ask, reason: str) -> Steps:
    yield AskSettled(name, ask.id, "failed", reason)
    text = f"{title(name)} did not finish the work for message {ask.id}: {reason}."
    sender = ask.sender if state.agents[name].takes_turns else ""
    yield from inbox.tell_sender(state, sender, name, ask.id, "turn_aborted", text)
