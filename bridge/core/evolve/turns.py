"""Folds for threads, turns and tokens."""

from bridge.core.evolve.mail import adopt_cut_asks
from bridge.core.evolve.table import folds
from bridge.core.fleet.state import is_elsewhere
from bridge.core.state import Agent, Cursor, Pause, State, Turn, Work
from bridge.core.tasks.state import Task
from protocol.events import turns as events


@folds(events.ThreadBound)
def bound(state: State, event: events.ThreadBound, at: float) -> None:
    agent = state.agents[event.agent]
    if event.thread != agent.conversation.thread:
        agent.conversation.tier, agent.conversation.background, agent.conversation.briefed_task = "full", {}, ""
        for ask in agent.work.asks.values():
            ask.forgotten |= not agent.takes_turns and not ask.turn  # A new session knows nothing of the last one's.
    agent.conversation.thread, agent.conversation.transcript = event.thread, event.transcript
    agent.conversation.bound_at = at
    if event.thread:
        agent.conversation.threads.setdefault(event.thread, Cursor(event.after_turn, event.after_at, event.old_items))
    forget_finished_threads(agent)


@folds(events.ThreadLost)
def lost(state: State, event: events.ThreadLost, at: float) -> None:
    agent = state.agents[event.agent]
    agent.conversation.threads.pop(event.thread, None)
    for ask in agent.work.asks.values():
        if ask.thread == event.thread:
            ask.thread, ask.forgotten = "", True
    if agent.conversation.thread == event.thread:
        bound(state, events.ThreadBound(event.agent, ""), at)


def forget_finished_threads(agent: Agent) -> None:
    """A thread that the person has left is watched until our business in it is done."""
    if agent.conversation.threads.keys() - {agent.conversation.thread}:
        busy = {agent.conversation.thread, *agent.conversation.turns, *(ask.thread for ask in agent.work.asks.values())}
        busy.update(message.thread for box in (agent.mail.waiting, agent.mail.unread) for message in box.values())
        agent.conversation.threads = {
            thread: cursor for thread, cursor in agent.conversation.threads.items() if thread in busy
        }


@folds(events.TurnStarted)
def started(state: State, event: events.TurnStarted, at: float) -> None:
    agent = state.agents[event.agent]
    agent.conversation.turns[event.thread] = Turn(event.turn, state.seq, at)
    state.activity.at = at
    task = state.task_of(event.agent)
    if not (agent.profile.task or (task and task.id == agent.work.task and task.actor == event.agent)):
        agent.work.task = agent.work.step = ""


@folds(events.PersonSpoke)
def person_spoke(state: State, event: events.PersonSpoke, at: float) -> None:
    agent = state.agents[event.agent]
    state.activity.exchanges, state.activity.speaker = 0, ""
    if turn := agent.conversation.turns.get(event.thread):
        turn.by_person = turn.for_others = True
        if agent.resume:
            adopt_cut_asks(agent, event.thread)


@folds(events.ToolUsed)
def tool_used(state: State, event: events.ToolUsed, at: float) -> None:
    state.activity.exchanges, state.activity.speaker = 0, ""


@folds(events.InterruptRequested)
def interrupting(state: State, event: events.InterruptRequested, at: float) -> None:
    if turn := state.agents[event.agent].conversation.turns.get(event.thread):
        turn.interrupting = True


@folds(events.TokensSpent)
def tokens_spent(state: State, event: events.TokensSpent, at: float) -> None:
    state.activity.spend.tokens += event.input + event.output
    if task := state.tasks.get(event.task):
        task.spend.tokens += event.input + event.output
    if event.totals and not is_elsewhere(event.agent):
        totals_changed(state, event, at)


@folds(events.TokensBaselined)
def totals_changed(state: State, event: events.TokensSpent | events.TokensBaselined, at: float) -> None:
    if cursor := state.agents[event.agent].conversation.threads.get(event.thread):
        cursor.totals = event.totals


@folds(events.TurnEnded)
def ended(state: State, event: events.TurnEnded, at: float) -> None:
    if is_elsewhere(event.agent):
        return
    agent = state.agents[event.agent]
    conversation = agent.conversation
    turn = conversation.turns.pop(event.thread, None)
    conversation.idle_since, conversation.idle_seq = at, state.seq
    conversation.background = {job: conversation.background.get(job, at) for job in event.background}
    if cursor := conversation.threads.get(event.thread):
        cursor.old_items = ()
    if event.status == "completed":
        agent.link.deaths = 0
    if agent.pause:
        note_stop(agent.pause, turn, limited=event.status == "limited")
    leave_asks(agent.work, event, state.seq)
    if (task := state.task_of(event.agent)) and task.actor == event.agent:
        end_move(task, agent, event)
    forget_finished_threads(agent)


def note_stop(pause: Pause, turn: Turn | None, limited: bool) -> None:
    if turn and turn.for_others and (pause.stopped or limited):
        pause.stopped_others = True
    if limited:
        pause.limited, pause.recovered_at = True, None


def leave_asks(work: Work, end: events.TurnEnded, seq: int) -> None:
    """Only a turn that was cut leaves its asks for another."""
    for ask in [ask for ask in work.asks.values() if (ask.thread, ask.turn) == (end.thread, end.turn)]:
        ask.turn, ask.carrier, ask.cut_seq = "", "", seq
        if end.status not in ("cut", "limited"):
            del work.asks[ask.id]
    if end.status == "limited":
        work.cut = True
    elif end.status != "cut" or not work.asks:
        work.retries = 0


def end_move(task: Task, agent: Agent, end: events.TurnEnded) -> None:
    if task.request.prompt and not agent.message(task.request.prompt):
        task.request.turn_over, task.proof.stale = True, task.proof.stale or task.step == "building"
        # A turn that the agent's own job woke has no ask that would be continued, so it earns a nudge.
        task.request.progressed |= end.status == "cut" and not agent.work.asks
        task.request.error = end.error if end.status == "failed" else ""


@folds(events.JobEnded)
def job_ended(state: State, event: events.JobEnded, at: float) -> None:
    agent = state.agents[event.agent]
    agent.conversation.background.pop(event.job, None)
    agent.conversation.idle_seq = state.seq  # It may have changed files up to now.
    if (task := state.task_of(event.agent)) and task.step == "building" and task.request.turn_over:
        task.proof.stale = True


@folds(events.AskForgotten)
def ask_forgotten(state: State, event: events.AskForgotten, at: float) -> None:
    if ask := state.agents[event.agent].work.asks.get(event.id):
        ask.forgotten = True


@folds(events.AskSettled)
def ask_settled(state: State, event: events.AskSettled, at: float) -> None:
    agent = state.agents[event.agent]
    if (ask := agent.work.asks.pop(event.id, None)) and ask.forgotten and ask.prompts:
        agent.conversation.briefed_task = ""  # No continuation will repeat that prompt, so the next must be whole.
