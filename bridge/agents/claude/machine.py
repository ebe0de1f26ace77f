"""All that Claude's adapter needs of the computer. The simulator passes one of its own."""

import uuid
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

import anyio.to_thread
import msgspec

from bridge.agents import obstacles
from bridge.agents.claude import process, transcript
from bridge.agents.claude.account import LentEnvironment
from bridge.agents.errors import LOGGED_OUT, Obstacle
from bridge.core.state import Process
from bridge.system import processes
from protocol.events.agents import Access, AgentJoined
from store.files import make_private_dir, remove, write_atomically
from store.pairs import Pair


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

    def obstacle(self, profile: AgentJoined, access: Access) -> Obstacle | None:
        if names := " and ".join(self.environment.missing()):
            return Obstacle(f"it needs {names}, which the bridge never stores. Set that in your shell", LOGGED_OUT)
        return obstacles.in_sight(self.pair, profile, access, self.environment.variables())

    def start(self, opening: process.Opening) -> AbstractAsyncContextManager[process.Stream]:
        return process.running(self.pair, opening, self.environment.variables())
