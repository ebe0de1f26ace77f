"""An app-server process: what the pair's and a session's have in common."""

import os
from abc import ABC, abstractmethod
from typing import BinaryIO

from bridge.agents.codex import config
from bridge.agents.codex.rpc import Rpc
from bridge.agents.port import Port
from bridge.core.commands import ServerUp
from bridge.system import environment, processes, programs, roster
from protocol.events.process import ServerStarted
from protocol.visible import COLOUR
from store.files import open_private
from store.pairs import Pair

# Enough for an error and its cause.
LAST_WORDS_BYTES = 600


def keys_of(pair: Pair) -> dict[str, str]:
    """A daemon that Claude's side revived has none of Codex's keys, but the pair's server still does."""
    given = next((processes.environment_of(server.pid) for server in roster.living(pair, "server")), {})
    return {name: given[name] for name in environment.CODEX_SECRETS if name in given}


class Server(ABC):
    def __init__(self, port: Port, log: str) -> None:
        self.port, self.log = port, log
        self.socket = port.pair.socket(port.name)
        self.log_offset = 0  # Where the present process's output begins.
        self.serving = 0  # The process behind the socket. npm's `codex` is only a wrapper around it.
        self.program = ""
        self.thread_config: config.Table | None = None  # For each thread that we start or resume.
        self.briefing = ""  # To add to the history of a thread, whoever has started it.

    @abstractmethod
    async def start(self) -> None:
        """Start a process, and call `note_start` before it can take a turn."""

    @abstractmethod
    async def stop(self, reason: str) -> None:
        """End the process and all that it started, if there is one."""

    @property
    @abstractmethod
    def has_other_access(self) -> bool:
        """Whether it was started with permissions that the agent is no longer to have."""

    @property
    def alive(self) -> bool:
        process = self.port.agent.link.process
        return process is not None and processes.is_alive(process.pid, process.birth)

    @property
    def unreachable(self) -> bool:
        """It has listened, and its socket has since been deleted. Codex keeps that in /tmp, which gets cleaned."""
        return not self.port.agent.link.restarted and not os.path.exists(self.socket)

    @property
    def program_gone(self) -> bool:
        """Codex runs its own program again for each command, so none works after an upgrade has removed it."""
        return bool(self.program) and not (
            os.path.exists(self.program) and processes.program_of(self.serving) in (self.program, "")
        )

    @property
    def has_old_login(self) -> bool:
        """Codex keeps the key that it started with, though that is refused and the person has saved another."""
        if not self.port.has_lost_login or not (starts := self.port.recent(ServerStarted)):
            return False
        try:
            return starts[0].at < os.stat(config.home_file("auth.json")).st_mtime <= self.port.now()
        except OSError:
            return False

    def reason_to_restart(self) -> str:
        if self.has_old_login:
            return "its login has changed"
        if self.unreachable:
            return "its socket was deleted"
        if self.program_gone:
            return "its program was removed"
        return "its permissions changed" if self.has_other_access else ""

    def reason_for_death(self) -> str:
        return "it died"

    async def ensure_running(self) -> None:
        """Never start one over a live one. A turn is cut only if nobody could hear of its end."""
        if self.alive:
            reason = self.reason_to_restart()
            if not reason or (self.port.agent.conversation.turns and not self.unreachable):
                return
        else:
            reason = self.reason_for_death()
        await self.stop(reason)
        self.serving, self.program = 0, ""
        await self.start()

    async def connect(self) -> Rpc:
        rpc = await Rpc.connect(self.socket)
        if not self.serving:
            self.serving, self.program = rpc.server_pid, processes.program_of(rpc.server_pid)
        return rpc

    def command_line(self, settings: config.Table) -> list[str]:
        codex = programs.find("codex", then=", then run `abg restart daemon`")
        return [codex, "app-server", "--listen", f"unix://{self.socket}", *config.as_flags(settings)]

    def open_log(self) -> BinaryIO:
        log = open(self.log, "ab", opener=open_private)  # noqa: SIM115
        self.log_offset = os.fstat(log.fileno()).st_size
        return log

    async def note_start(self, pid: int) -> None:
        await self.port.ask(ServerUp(self.port.name, pid, processes.birth_of(pid), self.socket))

    def last_words(self) -> str:
        try:
            with open(self.log, "rb") as file:
                file.seek(max(self.log_offset, os.fstat(file.fileno()).st_size - LAST_WORDS_BYTES))
                return " ".join(COLOUR.sub("", file.read().decode(errors="replace")).strip().splitlines()[-2:])
        except OSError:
            return ""
