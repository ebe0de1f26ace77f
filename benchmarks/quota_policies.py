"""Three ways to decide when an agent may work. Each is told the same things, and only ours is production code."""

from benchmarks.quota_daemon import ignore
from benchmarks.quota_world import Figures, Provider
from bridge.core import commands
from bridge.core.decide import decide, react
from bridge.core.pair import CLAUDE, CODEX
from bridge.core.state import HUMAN, State
from protocol.quota import from_codex, from_status_line

# The daemon looks more often, but logs an unchanged reading only this often. A longer step only delays a resume.
IDLE_STEP_SECONDS = 300
THREAD = "thread"


class Uncoordinated:
    """Works until it is refused. Someone restarts it at the very moment of the reset."""

    def __init__(self, agent: str, provider: Provider, polled: bool) -> None:
        self.asked = self.was_cut = False
        self.held_until = 0.0

    def ask(self, now: float) -> None:
        """There is a new piece of work."""
        self.asked = True

    def begin(self, now: float) -> list[str]:
        """The kinds of message that start a turn now; none if the agent is to wait."""
        if now < self.held_until or not (self.asked or self.was_cut):
            return []
        kind, self.asked, self.was_cut = "resume" if self.was_cut else "message", False, False
        return [kind]

    def read(self, figures: Figures, now: float) -> bool:
        """Takes the figures that came with a response, and returns whether the agent is told to stop."""
        return False

    def finish(self, refused_until: float | None, now: float) -> None:
        self.was_cut, self.held_until = bool(refused_until), max(self.held_until, refused_until or 0)

    def rest(self, now: float) -> float:
        """Lets time pass between turns, and returns when it wants to look again."""
        return self.held_until if now < self.held_until else float("inf")


class Fixed(Uncoordinated):
    """No new turn from 90% of a window until that window is under 30%, which takes its reset."""

    def read(self, figures: Figures, now: float) -> bool:
        self.held_until = max([self.held_until, *(reset for used, reset in figures if used >= 90)])
        return False


class Ours:
    """The daemon's core with its default settings, on the benchmark's clock."""

    def __init__(self, agent: str, provider: Provider, polled: bool) -> None:
        self.name, self.provider, self.polled, self.state = agent, provider, polled, State()
        self.agent = self.state.agents[agent]
        self.count = 0
        self.turn = ""
        self.read_at = 0.0
        self.wake_at: float | None = None
        connect = commands.Connect(agent, "turns" if agent == CODEX else "channel")
        self.tell(provider.start, connect, commands.Bind(agent, THREAD))

    def tell(self, now: float, *told: object) -> None:
        for command in told:
            decide(self.state, command, now, ignore)
        self.wake_at = react(self.state, now, ignore)

    def ask(self, now: float) -> None:
        self.tell(now, commands.Post(HUMAN, self.name, "Work."))

    def begin(self, now: float) -> list[str]:
        if not self.agent.mail.unread:
            return []
        self.turn = str(self.state.seq)
        return self.receive(now, commands.Begin(self.name, THREAD, self.turn))

    def receive(self, now: float, *first: object) -> list[str]:
        kinds = [message.kind for message in self.agent.mail.unread.values()]
        receipt = commands.Receive(
            self.name, tuple(self.agent.mail.unread), "item" if self.name == CODEX else "hook", THREAD
        )
        resume = self.agent.resume if self.name == CLAUDE and "resume" in kinds else None
        self.tell(now, *first, receipt, *([commands.SettleResume(CLAUDE, "resumed", resume.id)] if resume else []))
        return kinds

    def read(self, figures: Figures, now: float) -> bool:
        """A slowdown is seen one response after the reading that caused it. Other mail starts the next turn."""
        self.report(figures, now)
        if told := any(message.kind == "slowdown" for message in self.agent.mail.unread.values()):
            self.receive(now)
        return told

    def report(self, figures: Figures, now: float) -> None:
        (used, reset), (week_used, week_reset) = figures
        self.count, self.read_at = self.count + 1, now
        if self.name == CODEX:
            reading = from_codex(codex_limits(figures), now)
        else:
            five_hour = {"used_percentage": used, "resets_at": reset}
            seven_day = {"used_percentage": week_used, "resets_at": week_reset}
            limits = {"five_hour": five_hour, "seven_day": seven_day}
            reading = from_status_line({"cost": {"total_cost_usd": self.count}, "rate_limits": limits}, now)
        assert reading is not None
        self.tell(now, commands.TakeReading(self.name, reading))

    def finish(self, refused_until: float | None, now: float) -> None:
        status = "limited" if refused_until else "completed"
        reset_at = refused_until if self.name == CODEX else None  # Claude Code's failure names no time.
        self.tell(now, commands.Finish(self.name, THREAD, self.turn, status, reset_at=reset_at, answer="Done."))

    def rest(self, now: float) -> float:
        # Claude is asked only while work waits for it.
        if not (self.polled and (self.name == CODEX or self.agent.mail.waiting or self.agent.pause)):
            self.tell(now)
            return max(self.wake_at or float("inf"), now + 1)
        if now - self.read_at >= IDLE_STEP_SECONDS:
            self.report(self.provider.report(now), now)
        return self.read_at + IDLE_STEP_SECONDS + 1


def codex_limits(figures: Figures) -> dict[str, object]:
    windows = zip(("primary", "secondary"), figures, (300, 10080), strict=True)
    return {
        name: {"usedPercent": used, "resetsAt": reset, "windowDurationMins": minutes}
        for name, (used, reset), minutes in windows
    }


Policy = Uncoordinated | Ours
POLICIES: dict[str, type[Policy]] = {"no coordination": Uncoordinated, "fixed 90/30": Fixed, "AgentBridge": Ours}
