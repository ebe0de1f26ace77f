"""Following Claude's session between hooks, and where hooks are turned off."""

from contextlib import suppress

import anyio
import anyio.lowlevel

from bridge.agents.claude.machine import Bookmark, Machine
from bridge.agents.claude.transcript import Row, Transcript
from bridge.agents.port import Port
from bridge.core import commands
from protocol import control
from protocol.errors import Refused

# The last rows of a turn are written after its Stop hook.
TRAILING_SECONDS = 30
# Claude Code's status file trails the hooks, so it is believed only after this long.
STATUS_SECONDS = 1.5
ATTACH_SECONDS = 5
# The bookmark is kept at most this often, so that a busy session does not pay for it with every message.
BOOKMARK_SECONDS = 1


class Watcher:
    def __init__(self, port: Port, machine: Machine) -> None:
        self.port, self.machine, self.name = port, machine, port.name
        kept = machine.bookmark(port.name)
        self.bookmark = kept if kept.salt == port.salt else Bookmark()
        self.scheduled = self.bookmark.scheduled
        self.transcript: Transcript | None = None
        self.moved = anyio.Event()
        self.began_at = self.heard_at = port.now()
        self.last_turn = ""
        self.idle_turn = ""  # The turn that the status file showed idle at the last look.
        self.enqueued: frozenset[str] = frozenset()  # Unread mail that waits in Claude Code's own queue.

    async def run(self) -> None:
        """Read what a slice left over, and move the bookmark over what the log has taken in."""
        while True:
            await self.moved.wait()
            await self.catch_up()
            self.moved = anyio.Event()
            if self.transcript:
                await self.move_bookmark(Bookmark(self.port.salt, dict(self.transcript.offsets), self.scheduled))

    async def move_bookmark(self, reached: Bookmark) -> None:
        if reached != self.bookmark:
            with suppress(Refused):  # Then `start_over` has gone back to the last one.
                await self.port.committed()
                self.bookmark = reached
                self.machine.keep_bookmark(self.name, reached)
            await anyio.sleep(BOOKMARK_SECONDS)

    async def catch_up(self) -> None:
        while self.transcript and self.transcript.is_behind:
            await anyio.lowlevel.checkpoint()
            self.read_transcript()

    def start_over(self) -> None:
        self.transcript = None

    def enter_session(self, session: str, path: str) -> None:
        agent = self.port.agent
        if session != agent.conversation.thread or (path and path != agent.conversation.transcript):
            self.read_transcript()
            if session != agent.conversation.thread:
                self.lose_turn()  # An orderly change of session has ended the turn by its own hook.
            self.port.tell(commands.Bind(self.name, session, transcript=path))

    def interrupt_turn(self) -> None:
        agent = self.port.agent
        if turn := agent.turn:
            jobs = tuple(agent.conversation.background)
            self.port.tell(
                commands.Finish(self.name, agent.conversation.thread, turn.id, "interrupted", background=jobs)
            )

    def lose_turn(self, error: str = "Claude Code ended in mid-turn") -> None:
        """The next Claude may be a new session, which must be told again what this turn was asked."""
        agent = self.port.agent
        if turn := agent.turn:
            self.port.tell(commands.Finish(self.name, agent.conversation.thread, turn.id, "cut", error, forgotten=True))

    def read_transcript(self, but: tuple[str, ...] = ()) -> None:
        """The receipts of the messages in `but` are left to the caller."""
        agent = self.port.agent
        if not agent.conversation.transcript:
            self.transcript = None
            return
        if self.transcript is None or self.transcript.path != agent.conversation.transcript:
            offsets = self.bookmark.offsets if agent.conversation.transcript in self.bookmark.offsets else {}
            self.transcript, self.enqueued = self.machine.follow(agent.conversation.transcript, offsets), frozenset()
        self.last_turn = agent.turn.id if agent.turn else self.last_turn
        transcript = self.transcript
        for row in transcript.new_rows():
            self.take_receipts(row, but)
            self.take_usage(row)
            self.moved.set()
        if transcript.is_behind:
            self.moved.set()
        self.heard_at = max(self.heard_at, transcript.grew_at)

    def take_receipts(self, row: Row, but: tuple[str, ...]) -> None:
        agent = self.port.agent
        if agent.link.route == "stdin" and not (agent.link.attached or agent.turn):
            return  # That process ended as it took its mail, and no turn is known that could be continued.
        if agent.mail.unread and (
            ids := tuple(found for found in self.port.receipts(row.taken_text) if found not in but)
        ):
            self.port.tell(commands.Receive(self.name, ids, "transcript", agent.conversation.thread))
        if agent.mail.unread and row.queued_text:
            self.enqueued = frozenset(agent.mail.unread.keys() & {*self.enqueued, *self.port.receipts(row.queued_text)})

    def take_usage(self, row: Row) -> None:
        agent, body = self.port.agent, row.message
        if row.type != "assistant" or body is None:
            return
        # A resumed session's earlier responses were not the pair's.
        is_ours = row.at >= min(agent.conversation.bound_at, agent.link.attached_at or agent.conversation.bound_at)
        if is_ours and body.id and body.usage and body.model != "<synthetic>":
            self.port.tell(
                commands.Spend(
                    self.name, agent.conversation.thread, self.last_turn, body.id, body.model, body.usage.triple
                )
            )
        if row.shows_work and row.at >= self.began_at:
            self.port.tell(commands.Work(self.name))

    def has_read(self, response: str) -> bool:
        self.read_transcript()
        return self.port.has_seen(commands.Spend(self.name, "", "", response, "", (0, 0, 0)).key)

    def tick(self) -> None:
        agent = self.port.agent
        is_recent = self.port.now() - max(agent.conversation.idle_since, self.began_at) < TRAILING_SECONDS
        if agent.turn or agent.mail.unread or is_recent:
            self.look()
        elif agent.link.attached and (agent.conversation.background or not agent.mail.gives_receipts):
            self.read_transcript()

    def look(self) -> None:
        agent = self.port.agent
        # A headless session tells us all that its status file could.
        known = agent.link.process if agent.link.attached and agent.link.route != "stdin" else None
        session = self.machine.read_session(agent.link.config_dir, known.pid) if known else {}
        named = str(session.get("sessionId") or "")
        if named and not agent.turn and (named != agent.conversation.thread or not agent.conversation.transcript):
            self.enter_session(named, self.machine.find_transcript(agent.link.config_dir, named))
        self.read_transcript()
        self.watch_turn(str(session.get("status", "")), in_its_session=named in ("", agent.conversation.thread))

    def watch_turn(self, status: str, in_its_session: bool) -> None:
        agent, now = self.port.agent, self.port.now()
        if (turn := agent.turn) is None:
            return
        # A new Claude's first hook can come before its server attaches, while `process` is still the last one's.
        if (
            agent.link.process
            and now - turn.started_at > ATTACH_SECONDS
            and not self.machine.is_alive(agent.link.process)
        ):
            self.lose_turn()
        elif status == "idle" and self.idle_turn == turn.id:
            if in_its_session:
                self.interrupt_turn()
            else:
                self.lose_turn()  # The Claude that is idle is another one, whose hooks are off.
        self.idle_turn = turn.id if status == "idle" else ""
        if status not in ("", "waiting"):
            self.clear_answered_prompt()
        self.port.tell(commands.Hear(self.name, now - max(turn.started_at, self.heard_at)))

    def clear_answered_prompt(self) -> None:
        asked = [entry for entry in self.port.entries("permission") if not entry.subject]
        if asked and self.port.now() - asked[0].since > STATUS_SECONDS:
            self.port.tell(control.Clear("permission", self.name, ""))
