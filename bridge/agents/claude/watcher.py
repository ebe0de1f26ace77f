"""Following Claude's session between hooks, and where hooks are turned off."""

import time

from bridge.agents.claude import transcript
from bridge.core import commands
from bridge.core.state import CLAUDE, Agent
from bridge.runtime.engine import Engine
from bridge.system import processes
from bridge.views import message_text
from protocol import control
from protocol.events.turns import ThreadBound

# The last rows of a turn are written after its Stop hook.
TRAILING_SECONDS = 30
# Claude Code's status file trails the hooks, so it is believed only after this long.
STATUS_SECONDS = 1.5
ATTACH_SECONDS = 5


class Watcher:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.transcript: transcript.Transcript | None = None
        self.began_at = time.time()
        self.last_turn = ""
        self.idle_turn = ""  # The turn that the status file showed idle at the last look.
        self.enqueued: set[str] = set()  # Unread mail that waits in Claude Code's own queue.
        engine.on_loss.append(self.rewind)

    @property
    def agent(self) -> Agent:
        return self.engine.state.agents[CLAUDE]

    def rewind(self) -> None:
        self.transcript = None

    def enter_session(self, session: str, path: str) -> None:
        if session != self.agent.thread or (path and path != self.agent.transcript):
            self.read_transcript()
            if session != self.agent.thread:
                self.lose_turn()  # An orderly change of session has ended the turn by its own hook.
            self.engine.tell(commands.Note(ThreadBound(CLAUDE, session, transcript=path)))

    def interrupt_turn(self) -> None:
        if turn := self.agent.turn:
            self.engine.tell(commands.Finish(CLAUDE, self.agent.thread, turn.id, "interrupted"))

    def lose_turn(self, error: str = "Claude Code ended in mid-turn") -> None:
        """The next Claude may be a new session, which must be told again what this turn was asked."""
        if turn := self.agent.turn:
            self.engine.tell(commands.Finish(CLAUDE, self.agent.thread, turn.id, "cut", error, forgotten=True))

    def read_transcript(self) -> None:
        agent, secret = self.agent, self.engine.state.secret
        if not agent.transcript:
            return
        if self.transcript is None or self.transcript.path != agent.transcript:
            self.transcript, self.enqueued = transcript.Transcript(agent.transcript), set()
        self.last_turn = agent.turn.id if agent.turn else self.last_turn
        for row in self.transcript.new_rows():
            if agent.unread and (ids := message_text.receipts(secret, row.taken_text)):
                self.engine.tell(commands.Receive(CLAUDE, ids, "transcript", agent.thread))
            if agent.unread and row.queued_text:
                self.enqueued = agent.unread.keys() & {*self.enqueued, *message_text.receipts(secret, row.queued_text)}
            # A resumed session's earlier responses were not the pair's.
            body = row.message if row.type == "assistant" and row.at >= self.since else None
            if body and body.id and body.usage and body.model != "<synthetic>":
                self.engine.tell(
                    commands.Spend(CLAUDE, agent.thread, self.last_turn, body.id, body.model, body.usage.triple)
                )
            if row.shows_work and row.at >= self.began_at:
                self.engine.tell(commands.Work(CLAUDE))

    @property
    def since(self) -> float:
        return min(self.agent.bound_at, self.agent.attached_at or self.agent.bound_at)

    def tick(self) -> None:
        agent = self.agent
        if agent.turn or agent.unread or time.time() - max(agent.idle_since, self.began_at) < TRAILING_SECONDS:
            self.look()
        elif agent.attached and not agent.gives_receipts:
            self.read_transcript()

    def look(self) -> None:
        agent = self.agent
        process = agent.process
        session = transcript.read_session(agent.config_dir, process.pid) if process and agent.attached else {}
        if not agent.turn and (named := session.get("sessionId")) and (named != agent.thread or not agent.transcript):
            self.enter_session(str(named), transcript.find_transcript(agent.config_dir, str(named)))
        self.read_transcript()
        if (turn := agent.turn) is None:
            return
        # A new Claude's first hook can come before its server attaches, while `process` is still the last one's.
        if (
            process
            and time.time() - turn.started_at > ATTACH_SECONDS
            and not processes.is_alive(process.pid, process.birth)
        ):
            self.lose_turn()
        elif session.get("status") == "idle" and self.idle_turn == turn.id:
            self.interrupt_turn()
        self.idle_turn = turn.id if session.get("status") == "idle" else ""
        self.clear_answered_prompt(session)
        self.watch_for_stall(turn.started_at)

    def clear_answered_prompt(self, session: dict[str, object]) -> None:
        for concern in list(self.engine.state.attention.values()):
            asked = (concern.kind, concern.agent, concern.subject) == ("permission", CLAUDE, "")
            if asked and session.get("status", "waiting") != "waiting" and time.time() - concern.since > STATUS_SECONDS:
                self.engine.tell(control.Clear("permission", CLAUDE, ""))

    def watch_for_stall(self, started_at: float) -> None:
        state = self.engine.state
        silence = time.time() - max(started_at, self.transcript.grew_at if self.transcript else 0, self.began_at)
        waiting = any((c.kind, c.agent) == ("permission", CLAUDE) for c in state.attention.values())
        if silence > state.settings.stall_seconds and not waiting:
            text = f"Claude's turn has been silent for {silence / 60:.0f} minutes. Look at its terminal."
            self.engine.tell(control.Raise("stalled", text, CLAUDE))
        elif state.attention:
            self.engine.tell(control.Clear("stalled", CLAUDE))
