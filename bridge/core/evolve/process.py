"""Folds for processes and links."""

from bridge.core.evolve.table import folds
from bridge.core.state import Process, State
from protocol.events import process as events


@folds(events.LogCreated)
def log_created(state: State, event: events.LogCreated, at: float) -> None:
    state.salt, state.secret = event.salt, event.secret


@folds(events.DaemonStarted, events.DaemonStopped)
def daemon_changed(state: State, event: events.DaemonStarted | events.DaemonStopped, at: float) -> None:
    state.running = isinstance(event, events.DaemonStarted)
    for agent in state.agents.values():
        agent.link.attached = False
    state.board.fleet.alone_since = at
    for worker in state.board.fleet.workers.values():
        worker.presence = "unknown"


@folds(events.ServerStarted)
def server_started(state: State, event: events.ServerStarted, at: float) -> None:
    agent = state.agents[event.agent]
    agent.link.process, agent.link.socket, agent.link.restarted = Process(event.pid, event.birth), event.socket, True


@folds(events.ServerExited)
def server_exited(state: State, event: events.ServerExited, at: float) -> None:
    agent = state.agents[event.agent]
    agent.link.process, agent.link.attached = None, False


@folds(events.Attached)
def attached(state: State, event: events.Attached, at: float) -> None:
    agent = state.agents[event.agent]
    if event.instance != agent.link.instance:
        agent.mail.gives_receipts, agent.mail.reminders, agent.mail.push_clock, agent.link.attached_at = False, 0, 0, at
        agent.conversation.background = {}  # Its jobs ended with the process before.
    if event.pid:
        agent.link.process = Process(event.pid, event.birth)
    agent.link.attached, agent.link.restarted = True, False
    agent.link.route, agent.link.instance, agent.link.config_dir = event.route, event.instance, event.config_dir
    agent.link.headless, agent.link.unattended, agent.link.launched = event.headless, event.unattended, event.launched


@folds(events.Detached)
def detached(state: State, event: events.Detached, at: float) -> None:
    state.agents[event.agent].link.attached = False


@folds(events.UnattendedBegan)
def unattended_began(state: State, event: events.UnattendedBegan, at: float) -> None:
    state.agents[event.agent].link.unattended_threads[event.thread] = event.restore


@folds(events.UnattendedEnded)
def unattended_ended(state: State, event: events.UnattendedEnded, at: float) -> None:
    state.agents[event.agent].link.unattended_threads.pop(event.thread, None)
