"""Following Claude's session between hooks, and where hooks are turned off.

Mail arrives only within a turn, since that is what makes it owed until the turn ends. So if no hook has told of the
turn in which Claude takes mail or calls a tool of ours, the turn is begun here, and ended as the transcript shows.
"""

import re
from contextlib import suppress
from typing import Any

import anyio
import anyio.lowlevel

from bridge.agents import checkpoints
from bridge.agents.claude.machine import Bookmark, Machine
from bridge.agents.claude.transcript import Row, Transcript
from bridge.agents.port import Port
from bridge.core import commands
from protocol import control
from protocol.errors import Refused
from protocol.events.turns import TurnStatus

# The last rows of a turn are written after its Stop hook.
TRAILING_SECONDS = 30
# Claude Code's status file trails the hooks, so it is believed only after this long.
STATUS_SECONDS = 1.5
ATTACH_SECONDS = 5
# The bookmark is kept at most this often, so that a busy session does not pay for it with every message.
BOOKMARK_SECONDS = 1
LIMITS = ("rate_limit", "billing_error")
FAULTS: dict[str, commands.Fault] = {
    "server_error": "outage",
    "overloaded": "outage",
    "unknown": "outage",
    "authentication_failed": "login",
    "cloud_credential_error": "login",
    "invalid_request": "conversation",
}
# Claude Code calls most of these `unknown`.
BAD_REQUEST = re.compile(r"API Error: 4(00|13|22)\b")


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
        self.prompt = ""  # The id of the latest prompt that is known.
        self.taken: dict[str, list[str]] = {}  # By prompt, the mail that the transcript shows and the log lacks.
        self.hookless_turn = ""  # The last turn that was begun here.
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

    @property
    def running_prompt(self) -> str:
        return turn.id.partition("+")[0] if (turn := self.port.agent.turn) else ""

    def enter_turn(self, prompt: str, by_hook: bool = True) -> str:
        """See that the turn of this prompt is the one that runs. With no prompt, any will do."""
        session, running = self.port.agent.conversation.thread, self.port.agent.turn
        if running and prompt in ("", self.running_prompt):
            turn = running.id
        else:
            turn = prompt or self.machine.new_id()
            if self.port.has_seen(commands.Finish(self.name, session, turn, "completed").key):
                turn = f"{turn}+{self.machine.new_id()}"  # Another Stop hook made that turn go on.
            self.port.tell(commands.Begin(self.name, session, turn))
            self.hookless_turn = turn
        if by_hook:
            self.prompt, self.hookless_turn = prompt or self.prompt, ""
        return turn

    def notice_call(self) -> None:
        """A tool call shows that a turn runs. Note it only for Claude Code, whose transcript will show its end."""
        agent = self.port.agent
        if not (agent.turn or agent.conversation.background) and self.read_session():
            self.look()
            if not agent.turn and agent.conversation.transcript:
                self.enter_turn(self.prompt, by_hook=False)

    def end_turn(self, status: TurnStatus, **facts: Any) -> None:
        agent = self.port.agent
        if turn := agent.turn:
            session, jobs = agent.conversation.thread, tuple(agent.conversation.background)
            facts = {
                "background": jobs,
                "checkpoint": checkpoints.written_in_turn(self.port.cwd, agent, session),
            } | facts
            self.port.tell(commands.Finish(self.name, session, turn.id, status, **facts))

    def fail_turn(self, error: str, text: str) -> None:
        fault = "conversation" if error == "unknown" and BAD_REQUEST.search(text) else FAULTS.get(error, "")
        status: TurnStatus = "limited" if error in LIMITS else "cut" if fault else "failed"
        self.end_turn(status, error=text or error, fault=fault, capped=error == "billing_error")

    def lose_turn(self, error: str = "Claude Code ended in mid-turn") -> None:
        """The next Claude may be a new session, which must be told again what this turn was asked."""
        self.end_turn("cut", error=error, forgotten=True, background=())

    def read_transcript(self, hook_prompt: str | None = None) -> None:
        """A hook passes its prompt, since the transcript may be ahead of it, with later hooks still in the spool."""
        agent = self.port.agent
        if not agent.conversation.transcript:
            self.transcript = None
            return
        if self.transcript is None or self.transcript.path != agent.conversation.transcript:
            offsets = self.bookmark.offsets if agent.conversation.transcript in self.bookmark.offsets else {}
            self.transcript = self.machine.follow(agent.conversation.transcript, offsets)
            self.enqueued, self.taken, self.prompt = frozenset(), {}, ""
        transcript = self.transcript
        self.confirm(hook_prompt)
        for row in transcript.new_rows():
            self.take_mail(row)
            self.confirm(hook_prompt)
            self.take_usage(row)
            self.take_ending(row, hook_prompt)
            self.moved.set()
        if transcript.is_behind:
            self.moved.set()
        self.heard_at = max(self.heard_at, transcript.grew_at)

    def take_mail(self, row: Row) -> None:
        agent = self.port.agent
        if row.prompt_id and not row.is_sidechain:
            self.prompt = row.prompt_id
        if not agent.mail.unread or (agent.link.route == "stdin" and not (agent.link.attached or agent.turn)):
            return  # That process ended as it took its mail, and no turn is known that could be continued.
        if ids := self.port.receipts(row.taken_text):
            self.taken.setdefault(self.prompt, []).extend(ids)
        if row.queued_text:
            self.enqueued = frozenset(agent.mail.unread.keys() & {*self.enqueued, *self.port.receipts(row.queued_text)})

    def confirm(self, hook_prompt: str | None) -> None:
        """Mail of a prompt that is over counts as the running turn's. At worst it is then sent again."""
        agent = self.port.agent
        for prompt in list(self.taken):
            if hook_prompt is not None and prompt not in ("", hook_prompt, self.running_prompt):
                continue
            if ids := tuple(found for found in self.taken.pop(prompt) if agent.message(found)):
                if not agent.turn or (prompt in (self.prompt, hook_prompt) and agent.link.route != "stdin"):
                    self.enter_turn(prompt, by_hook=False)
                self.port.tell(commands.Receive(self.name, ids, "transcript", agent.conversation.thread))
        self.last_turn = agent.turn.id if agent.turn else self.last_turn

    def take_ending(self, row: Row, hook_prompt: str | None) -> None:
        """End a turn by the transcript, unless a hook for it is being handled: that knows more."""
        turn = self.port.agent.turn
        if turn and turn.id == self.hookless_turn and hook_prompt != self.running_prompt and (words := row.last_words):
            self.fail_turn(str(row.error), words) if row.error else self.end_turn("completed", answer=words)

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

    def read_session(self) -> dict[str, Any]:
        """A headless session tells us all that its status file could."""
        link = self.port.agent.link
        if link.attached and link.process and link.route != "stdin":
            return self.machine.read_session(link.config_dir, link.process.pid)
        return {}

    def look(self) -> None:
        agent, session = self.port.agent, self.read_session()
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
        is_its_turn = turn.id == self.hookless_turn or now - turn.started_at > ATTACH_SECONDS
        if is_its_turn and agent.link.process and not self.machine.is_alive(agent.link.process):
            self.lose_turn()
        elif status == "idle" and self.idle_turn == turn.id:
            if in_its_session:
                self.end_turn("interrupted")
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
