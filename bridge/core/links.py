"""How an agent is reached: its server, its connection, and the permissions that we have changed in its threads."""

from bridge.core import commands, mail
from bridge.core.state import State
from bridge.core.steps import Steps
from protocol.events import process as events


def server_up(state: State, command: commands.ServerUp, now: float) -> Steps:
    yield events.ServerStarted(agent=command.agent, pid=command.pid, birth=command.birth, socket=command.socket)


def server_down(state: State, command: commands.ServerDown, now: float) -> Steps:
    if state.agents[command.agent].link.process:
        yield events.ServerExited(agent=command.agent, detail=command.reason)


def connect(state: State, command: commands.Connect, now: float) -> Steps:
    agent = state.agents[command.agent]
    is_new = command.instance != agent.link.instance
    yield events.Attached(
        agent=command.agent,
        route=command.route,
        pid=command.pid,
        birth=command.birth,
        instance=command.instance,
        headless=command.headless,
        unattended=command.unattended,
        config_dir=command.config_dir,
        launched=command.launched,
    )
    if not agent.takes_turns:
        yield from mail.push_again(state, command.agent, is_new, command.pushed_through, now)


def disconnect(state: State, command: commands.Disconnect, now: float) -> Steps:
    if state.agents[command.agent].link.attached:
        yield events.Detached(agent=command.agent, reason=command.reason)


def override(state: State, command: commands.Override, now: float) -> Steps:
    """Only the first change finds the person's own settings."""
    if command.thread not in state.agents[command.agent].link.unattended_threads:
        yield events.UnattendedBegan(agent=command.agent, thread=command.thread, restore=command.settings)


def restore(state: State, command: commands.Restore, now: float) -> Steps:
    if command.thread in state.agents[command.agent].link.unattended_threads:
        yield events.UnattendedEnded(agent=command.agent, thread=command.thread)
