"""A task's own Codex: one thread on an app-server of its own, which runs only while the core wants it.

With a server to itself, a session's settings cannot be lost by a resume, its end is the end of a process tree,
and nothing that the person does to the pair's Codex touches it.
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Mapping

import anyio
import anyio.to_thread

from bridge.agents import instructions, obstacles, shells
from bridge.agents.codex import config, file_rules
from bridge.agents.codex.adapter import CodexAdapter
from bridge.agents.codex.connection import Connection
from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.agents.codex.server import Server, keys_of
from bridge.agents.errors import Obstacle
from bridge.agents.port import Port
from bridge.agents.supervisor import UNNEEDED, Supervisor
from bridge.core.commands import Disconnect, Finish, Receive, ServerDown
from bridge.sandbox.policy import Policy
from bridge.sandbox.site import Site
from bridge.system import environment, processes, roster, session_processes
from protocol import codex_requests as requests
from protocol.errors import Refused
from protocol.mcp import SERVER_NAME
from store.files import make_private_dir, remove

# What tells a session's thread from one of the person's.
THREAD_SOURCE = "agentbridge"
# How soon a session goes on after the person has left it.
TERMINAL_SECONDS = 0.5
# These run things outside the sandbox, or start turns that nobody asked for.
UNWANTED_FEATURES = ("apps", "plugins", "goals", "shell_snapshot")
# A server answers within a second. Nobody watches a session, so one that takes this long is replaced.
FROZEN_SECONDS = 120
# For one that the system shows as stopped, there is less doubt.
STOPPED_SECONDS = 3

# By then the message that began a turn is on disk.
SAVING_SECONDS = 2


def instructions_for(port: Port, policy: Policy, theirs: list[config.Table]) -> str:
    """They replace the person's own, and so repeat them."""
    profile = port.agent.profile
    ours = instructions.TASK_SESSION.format(role=profile.role)
    ours += instructions.for_shell(profile, policy, has_sockets=policy.network)
    ours += config.lacking_instructions(port.pair, port.cwd, theirs)
    return f"{config.text_setting(theirs, 'developer_instructions')}\n\n{ours}".strip()


def settings_for(port: Port, policy: Policy, theirs: list[config.Table], private: Mapping[str, str]) -> config.Table:
    profile, access = port.agent.profile, port.access
    settings = config.joining(port.pair, "--agent", port.name, "--role", profile.role)
    later = file_rules.in_later_worktrees(policy, Site(port.pair, port.cwd, policy.temp))
    settings |= config.confining(access, policy, later) | config.commands_environment(policy, theirs, private)
    others = {name: {"enabled": False} for layer in theirs for name in config.table(layer, "mcp_servers")}
    settings["mcp_servers"] = others | settings["mcp_servers"]
    settings["features"] = settings.get("features", {}) | dict.fromkeys(UNWANTED_FEATURES, False)
    if config.is_trusted(port.pair.cwd):  # Or a terminal that joins would ask, and save the answer.
        settings["projects"] = {port.cwd: {"trust_level": "trusted"}}
    settings["mcp_optional_startup_grace_ms"] = config.TOOL_START_SECONDS * 1000  # Or it would begin without ours.
    settings["notify"] = []  # It would call the person after every turn of the night.
    if not access.network and access.permissions != "all":
        settings["web_search"] = "disabled"
    chosen = {"model": profile.model, "model_reasoning_effort": profile.effort}
    return settings | {key: value for key, value in chosen.items() if value}


class SessionServer(Server):
    def __init__(self, port: Port) -> None:
        super().__init__(port, port.pair.path("codex.log"))
        self.temp = port.pair.path("sessions", port.name)
        self.process = contextlib.AsyncExitStack()
        self.access = port.access

    @property
    def has_other_access(self) -> bool:
        return self.access != self.port.access

    @property
    def is_stopped(self) -> bool:
        return processes.is_stopped(self.serving)

    def obstacle(self) -> Obstacle | None:
        return obstacles.in_sight(self.port.pair, self.port.agent.profile, self.port.access, os.environ)

    async def start(self) -> None:
        port, pair = self.port, self.port.pair
        while any(terminal.name == port.name for terminal in roster.living(pair, "tui")):
            await anyio.sleep(TERMINAL_SECONDS)  # The person has its thread open, and two must not write to one.
        if not os.path.isdir(port.cwd):
            raise Refused("no_directory", f"Its directory, {port.cwd}, is gone.")
        for directory in (os.path.dirname(self.temp), self.temp, pair.socket_dir):
            make_private_dir(directory)
        self.access = port.access
        env = keys_of(pair) | environment.for_codex_session(pair)
        policy = shells.policy_of(pair, port.agent.profile, self.access, env, self.temp)
        policy = file_rules.among_worktrees(policy, Site(pair, port.cwd, self.temp))
        theirs, private = config.layers(pair.cwd, port.cwd), config.private_variables(policy, env)
        self.thread_config = {f"shell_environment_policy.set.{name}": value for name, value in private.items()}
        self.thread_config["developer_instructions"] = instructions_for(port, policy, theirs)
        command = self.command_line(settings_for(port, policy, theirs, private))
        env = environment.without_github_keys(env, self.access.env)
        with self.open_log() as log:
            running = session_processes.running(
                pair, port.name, command, env=env, cwd=port.cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            process = await self.process.enter_async_context(running)
        await self.note_start(process.pid)

    async def stop(self, reason: str) -> None:
        self.port.tell(Disconnect(self.port.name, reason))  # Ending takes a while, and nothing is to be sent meanwhile.
        await self.process.aclose()
        remove(self.socket)
        self.port.tell(ServerDown(self.port.name, reason))

    async def clean_up(self) -> None:
        """Once the agent has left."""
        await anyio.to_thread.run_sync(shutil.rmtree, self.temp, True)


class SessionConnection(Connection):
    async def create_thread(self) -> str:
        """The fork of an empty thread, since `codex resume` neither lists nor picks one that is attached to another.

        It takes the server's directory. If we named that, Codex would note it as trusted in the person's config.toml.
        """
        bare = {f"mcp_servers.{SERVER_NAME}.enabled": False, "project_doc_max_bytes": 0}  # So that it starts quickly.
        own = self.server.thread_config
        try:
            empty = await self.rpc.call(requests.StartThread(thread_source=THREAD_SOURCE, config=bare))
            await self.rpc.call(requests.MoveToSection(empty.thread.id, None))
            fork = requests.ForkThread(
                empty.thread.id, THREAD_SOURCE, attach_to_source=True, exclude_turns=True, config=own
            )
            started = await self.rpc.call(fork)
        except RpcError:  # Only threads in Codex's newer format can be attached.
            started = await self.rpc.call(requests.StartThread(thread_source=THREAD_SOURCE, config=own))
        return started.thread.id

    def notice_thread(self, thread: str, since: float, is_new: bool) -> None:
        """The task stays in its thread, wherever a terminal that has joined may go."""

    async def policy_for_turn(self) -> dict[str, str]:
        """With every turn, since a resumed thread keeps its old settings, and a terminal may have changed them."""
        return config.thread_settings(self.port.access)


class SessionCodex(CodexAdapter[SessionConnection], Supervisor):
    server: SessionServer

    def __init__(self, port: Port, server: SessionServer) -> None:
        CodexAdapter.__init__(self, port, server)
        Supervisor.__init__(self, port)

    async def run(self) -> None:
        try:
            await self.supervise()
        finally:
            if not self.port.is_open:
                with anyio.CancelScope(shield=True):
                    await self.server.clean_up()

    def obstacle(self) -> Obstacle | None:
        return self.server.obstacle()

    async def serve(self) -> None:
        try:
            await self.keep_connected()
        finally:
            reason = "the daemon stopped" if self.port.wanted else UNNEEDED
            with anyio.CancelScope(shield=True):
                await self.server.stop("it failed" if self.problem_found else reason)

    def cut_turns(self, cause: str) -> None:
        """The next server's history would show how they ended, but none follows while it is unwanted or blocked.

        No history is read of a turn that has ended, so what may have gone into this one is repeated with it.
        """
        port, agent = self.port, self.port.agent
        if port.wanted and not port.entries("blocked"):
            return
        for thread, turn in list(agent.conversation.turns.items()):
            # A server may not have saved even what it had confirmed. Only a prompt costs much to repeat.
            has_saved = not agent.link.deaths and port.now() - turn.started_at > SAVING_SECONDS
            kept = tuple(ask.carrier for ask in agent.work.asks.values() if has_saved and ask.prompts)
            unconfirmed = tuple(message.id for message in agent.mail.unread.values() if message.thread == thread)
            port.tell(Receive(port.name, unconfirmed, "turn", thread))
            port.tell(Finish(port.name, thread, turn.id, "cut", "its session was stopped", forgotten=True, kept=kept))

    def open(self, rpc: Rpc) -> SessionConnection:
        return SessionConnection(self.server, rpc)

    def note_ready(self) -> None:
        pass

    def note_failure(self, problem: Refused | None) -> None:
        if problem or not self.server.alive:
            self.stop(str(problem or "its app-server died"))

    def tick(self) -> None:
        self.changed.set()
        waited = self.connection.rpc.waited_seconds if self.connection else 0
        if not self.port.wanted:
            self.stop()
        elif waited > FROZEN_SECONDS or (waited > STOPPED_SECONDS and self.server.is_stopped):
            self.stop("its app-server froze")
        else:
            super().tick()
