"""All that Claude's adapter needs of the computer. The simulator passes one of its own."""

import uuid
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

import anyio.to_thread
import msgspec

from bridge.agents.claude import confinement, process, transcript
from bridge.agents.claude.account import LentEnvironment
from bridge.core.state import Process
from bridge.system import processes, programs
from protocol import control
from protocol.events.agents import Access
from store.files import make_private_dir, remove, write_atomically
from store.pairs import Pair

# The subject of the inbox entries that say why a session cannot start.
START = "start"


class Bookmark(msgspec.Struct, frozen=True):
    """What spares the next daemon some work. Losing it loses nothing: the log recognises what is read again."""

    salt: str = ""  # Of the log that has taken in the rows before `offsets`.
    offsets: dict[str, int] = {}
    scheduled: tuple[str, ...] = ()  # How the prompts begin that Claude has scheduled for itself.


class Machine:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.environment = pair, LentEnvironment(pair)

    def new_id(self) -> str:
        return str(uuid.uuid4())

    def birth_of(self, pid: int) -> str:
        return processes.birth_of(pid)

    def is_alive(self, known: Process | None) -> bool:
        return known is not None and processes.is_alive(known.pid, known.birth)

    def is_stopped(self, known: Process | None) -> bool:
        return known is not None and processes.is_stopped(known.pid)

    def follow(self, path: str, offsets: dict[str, int]) -> transcript.Transcript:
        return transcript.Transcript(path, offsets)

    def read_session(self, config_dir: str, pid: int) -> dict[str, Any]:
        return transcript.read_session(config_dir, pid)

    def find_transcript(self, config_dir: str, session: str) -> str:
        return transcript.find_transcript(config_dir, session)

    async def has_conversation(self, path: str) -> bool:
        return await anyio.to_thread.run_sync(transcript.has_conversation, path)

    def bookmark(self, agent: str) -> Bookmark:
        try:
            with open(self.pair.path("bookmarks", f"{agent}.json"), "rb") as file:
                return msgspec.json.decode(file.read(), type=Bookmark)
        except (OSError, ValueError):
            return Bookmark()

    def keep_bookmark(self, agent: str, bookmark: Bookmark | None) -> None:
        path = self.pair.path("bookmarks", f"{agent}.json")
        with suppress(OSError):
            if bookmark is None:
                remove(path)
            else:
                make_private_dir(self.pair.path("bookmarks"))
                write_atomically(path, msgspec.json.encode(bookmark), durable=False)

    def obstacle(self, agent: str, access: Access) -> control.Raise | None:
        """What the person must mend before a headless session can start."""
        again, environ = f"`{self.pair.command('start')}`", self.environment.variables()
        if names := " and ".join(self.environment.missing()):
            text = f"Claude needs {names}, which the bridge never stores: run {again} in a shell where that is set."
            return control.Raise("login", text, agent, START)
        if programs.locate("claude", environ) is None:
            return control.Raise("blocked", str(programs.missing("claude", f", then run {again}")), agent, START)
        if access.permissions == "sandbox" and (remedy := confinement.missing_programs(environ)):
            return control.Raise("blocked", remedy, agent, START)
        return None

    def start(self, plan: process.Plan) -> AbstractAsyncContextManager[process.Stream]:
        return process.running(self.pair, plan, self.environment.variables())
