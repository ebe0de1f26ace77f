"""Keeping a Claude in the pair for as long as a run lasts: the attached one, or else the run's own."""

import os
import time
from collections.abc import Callable

from bridge.agents.runs.headless import Headless
from bridge.agents.runs.permissions import Permissions
from bridge.core.state import CLAUDE, State
from bridge.system import client
from bridge.views.status import live_pid
from protocol import control, quota
from protocol.errors import Refused
from protocol.events.attention import AttentionCleared
from protocol.events.turns import TurnEnded
from store.files import take_lock
from store.pairs import Pair

# Deaths with no completed turn between them. More than this is no accident.
RESTARTS = 3
# After a crash of the daemon, a Claude that still runs has this long to attach again.
REJOIN_SECONDS = 10
# Claude Code gives an MCP server 30 s to start.
ATTACH_SECONDS = 60


class Seat:
    def __init__(self, pair: Pair, unattended: bool, tell: Callable[[str], None]) -> None:
        self.pair, self.unattended, self.tell = pair, unattended, tell
        self.own: Permissions | None = None
        self.lock: int | None = None  # Of several runs in a pair, one lends its Claude.
        self.deaths = 0
        self.has_started = False
        self.filled_at = time.monotonic()

    def observe(self, event: object) -> None:
        if isinstance(event, AttentionCleared) and self.own:
            self.own.observe(event)
        elif isinstance(event, TurnEnded) and (event.agent, event.status) == (CLAUDE, "completed"):
            self.deaths = 0

    def keep(self, state: State) -> None:
        """Raises Refused, with the code `restarts`, if Claude Code cannot be kept running."""
        agent, now = state.agents[CLAUDE], time.monotonic()
        if agent.attached:
            self.filled_at = now
        self.listen()
        if self.own is None:
            if not agent.attached and not (live_pid(agent) and now - self.filled_at < REJOIN_SECONDS):
                self.start(state)
        elif not self.own.claude.alive:
            self.bury(self.own.claude.last_words())
        elif now - self.filled_at > ATTACH_SECONDS:
            self.bury("it did not join the pair")

    def listen(self) -> None:
        if self.own is None:
            return
        for frame in self.own.claude.frames():
            self.own.receive(frame)
            if frame.get("type") == "rate_limit_event" and (
                reading := quota.from_rate_limit_event(frame.get("rate_limit_info"), time.time())
            ):
                client.call(self.pair, control.Quota(CLAUDE, reading))

    def start(self, state: State) -> None:
        if self.lock is None:
            self.lock = take_lock(self.pair.path("headless.lock"))
        if self.lock is None or self.pair.killed:  # A Claude that starts would revive a stopped pair.
            return
        for stale in ("restarts", "permission"):
            client.call(self.pair, control.Clear(stale, CLAUDE))
        session = self.session_to_resume(state)
        self.tell(f"Claude goes on in session {session}, with no terminal." if session else "Claude starts, headless.")
        self.own = Permissions(Headless(self.pair, session, self.unattended), self.unattended)
        self.has_started, self.filled_at = True, time.monotonic()

    def session_to_resume(self, state: State) -> str:
        """The last session, if it knows of open work. For new work its context would only cost tokens."""
        agent = state.agents[CLAUDE]
        in_hand = self.has_started or agent.asks or agent.task in state.tasks
        return agent.thread if in_hand and os.path.exists(agent.transcript) else ""

    def bury(self, cause: str) -> None:
        self.dismiss(idle=False)
        self.deaths += 1
        if self.deaths > RESTARTS:
            text = f"Claude Code ended {self.deaths} times in a row without finishing a turn: {cause}"
            client.call(self.pair, control.Raise("restarts", text, CLAUDE))
            raise Refused("restarts", text)
        self.tell(f"Claude Code ended ({cause}).")

    def dismiss(self, idle: bool) -> None:
        if own := self.own:
            self.own = None
            own.claude.end(idle)
            if own.open and not self.pair.killed:
                client.call(self.pair, control.Clear("permission", CLAUDE))
