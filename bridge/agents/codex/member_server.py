"""The pair's app-server. It outlives the daemon, since the person's terminal is joined to it too."""

import contextlib
import os
import subprocess

import anyio.to_thread
import msgspec

from bridge.agents import instructions, shells
from bridge.agents.codex import config
from bridge.agents.codex.server import Server, keys_of
from bridge.agents.port import Port
from bridge.core.commands import ServerDown
from bridge.sandbox import credentials
from bridge.system import client, environment, processes, roster
from bridge.system.process_tree import ProcessTree
from store.files import make_private_dir, write_atomically
from store.pairs import project_missing

# The shell waits for our word, so a crash can never leave a server that the log does not know.
AFTER_COMMIT = 'read _ && exec "$@" </dev/null'
# Tells the daemon that adopts a server what sandbox it was started with.
SANDBOX_VARIABLE = "AGENTBRIDGE_CODEX_SANDBOX"


class MemberServer(Server):
    def __init__(self, port: Port) -> None:
        super().__init__(port, port.pair.path("codex.log"))
        self.child: subprocess.Popen[bytes] | None = None
        self.keys: dict[str, str] = {}
        self.sandbox = ""

    @property
    def has_other_access(self) -> bool:
        return self.sandbox != self.wanted_sandbox() or (self.port.works_for_a_run and self.has_forge_token)

    @property
    def has_forge_token(self) -> bool:
        """It was started before `abg forge add` said what that variable holds."""
        tokens, process = environment.forge_keys(os.environ), self.port.agent.link.process
        return bool(tokens and process and tokens & processes.environment_of(process.pid).keys())

    def environment(self) -> dict[str, str]:
        return self.keys | environment.for_codex_session(self.port.pair)

    def wanted_sandbox(self) -> str:
        """A running server cannot take a sandbox, nor withhold a secret. Empty while the person's settings suffice."""
        access = self.port.access
        has_secrets = self.port.works_for_a_run and credentials.secret_variables(self.environment(), access.env)
        return msgspec.json.encode(access).decode() if access.is_confined or has_secrets else ""

    def reason_for_death(self) -> str:
        return "it was restarted" if client.in_maintenance(self.port.pair) else "it died"

    async def ensure_running(self) -> None:
        if self.child is None and self.alive and (adopted := self.port.agent.link.process):
            self.keys = keys_of(self.port.pair)
            self.sandbox = processes.environment_of(adopted.pid).get(SANDBOX_VARIABLE, "")
            with contextlib.suppress(FileNotFoundError), open(config.briefing_file(self.port.pair), "rb") as file:
                self.briefing = file.read().decode(errors="replace")
        await super().ensure_running()

    def prepare(self) -> tuple[config.Table, dict[str, str]]:
        """Note the briefing, and return the settings and the environment to start with."""
        pair, access = self.port.pair, self.port.access
        theirs, told = config.layers(pair.cwd, pair.cwd), instructions.CODEX
        settings, env = config.joining(pair, "--agent", self.port.name), self.environment()
        if self.sandbox:
            policy = shells.policy_of(pair, self.port.agent.profile, access, env, pair.path("codex-tmp"))
            private = config.private_variables(policy, env)
            settings |= config.confining(access, policy) if access.is_confined else {}
            settings |= config.commands_environment(policy, theirs, private)
            env |= private  # A terminal's thread has no other source.
            told += instructions.for_shell(self.port.agent.profile, policy, has_sockets=policy.network)
        if not config.text_setting(theirs, "developer_instructions"):  # The flag would replace the person's own.
            settings["developer_instructions"], told = told, ""
        self.briefing = (told + config.lacking_instructions(pair, pair.cwd, theirs)).strip()
        write_atomically(config.briefing_file(pair), self.briefing.encode(errors="replace"), durable=False)
        return settings, env | {SANDBOX_VARIABLE: self.sandbox}

    async def start(self) -> None:
        pair = self.port.pair
        if pair.project_gone:
            raise project_missing(pair)
        make_private_dir(pair.socket_dir)
        self.sandbox = self.wanted_sandbox()
        settings, env = self.prepare()
        command = self.command_line(settings)
        with self.open_log() as log:
            self.child = subprocess.Popen(
                ["/bin/sh", "-c", AFTER_COMMIT, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=pair.cwd,
                env=env,
                start_new_session=True,
            )
        assert self.child.stdin is not None
        with self.child.stdin as word:
            roster.enrol(pair, "server", self.child.pid)
            await self.note_start(self.child.pid)
            word.write(b"\n")

    async def stop(self, reason: str) -> None:
        if process := self.port.agent.link.process:
            await anyio.to_thread.run_sync(ProcessTree(self.port.pair.dir, [(process.pid, process.birth)]).end)
            if self.child and (status := self.child.poll()) is not None:
                reason += f" (exit status {status})"
            await self.port.ask(ServerDown(self.port.name, reason))
