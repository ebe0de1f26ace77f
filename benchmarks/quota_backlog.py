"""Both accounts working one backlog that never runs out, through the daemon's own scheduler."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from statistics import fmean

from benchmarks import quota_world as world
from benchmarks.quota_daemon import Daemon
from benchmarks.quota_policies import IDLE_STEP_SECONDS, codex_limits
from benchmarks.quota_world import RESUME_RESPONSES, START, STOP_RESPONSES, WEEK, Figures, Response, Tally
from bridge.core import commands
from bridge.core.pair import AGENTS, CODEX
from protocol import quota
from protocol.events.tasks import Finding

READY_TASKS = 8  # more are added whenever no task is left that could start
REJECTED_SHARE = 0.3  # of reviews


@dataclass
class Work:
    """What is left of one step. It outlives a stop, and a change of builder."""

    responses: list[Response]
    cost: float  # of a response in this context


@dataclass
class Turn:
    account: str
    task: str
    id: str
    overhead: list[Response] = field(default_factory=list)
    stopping: bool = False
    due: float = 0  # when the response under way ends
    figures: Figures | None = None  # which it will bring


class Backlog:
    def __init__(self, job_count: int, seed: str, weeks: int, open_tasks: int) -> None:
        self.random, self.open_tasks = Random(f"{seed} overhead"), open_tasks
        self.now, self.weeks = float(START), weeks
        # One account's week begins with the run, and the other's on any day.
        starts = [START, START - self.random.randrange(WEEK)]
        self.random.shuffle(starts)
        self.providers = {
            name: world.Provider(Random(f"{seed} {name} lag"), start)
            for name, start in zip(AGENTS, starts, strict=True)
        }
        self.steps = world.turns(Random(f"{seed} turns"), 1)
        self.daemon = Daemon(job_count)
        self.state = self.daemon.state
        self.work: dict[str, Work] = {}  # by task
        self.turns: dict[str, Turn] = {}  # by session
        self.read_at = dict.fromkeys(AGENTS, 0.0)  # when a response last brought figures
        self.next_poll_at = self.now
        self.tallies = {name: Tally() for name in AGENTS}

    def play(self) -> dict[str, Tally]:
        """Each account's first `weeks` whole weeks are counted, and every turn."""
        while self.now < min(p.start for p in self.providers.values()) + (self.weeks + 1) * WEEK:
            self.step()
        for name, provider in self.providers.items():
            first = int(provider.start < START)
            self.tallies[name].weeks = [min(provider.weeks.get(first + week, 0), 100) for week in range(self.weeks)]
        return self.tallies

    def step(self) -> None:
        if not self.state.board.ready and (room := self.open_tasks - len(self.state.tasks)):
            self.daemon.add_tasks(min(room, READY_TASKS), self.now)
        while woken := next(
            (n for n, agent in self.state.agents.items() if agent.mail.unread and not agent.turn), None
        ):
            self.begin(woken)
        name = min(self.turns, key=lambda name: self.turns[name].due, default="")
        if name and self.turns[name].due <= self.next_poll_at:
            self.now = self.turns[name].due
            self.take_response(name)
        else:
            self.now, self.next_poll_at = self.next_poll_at, self.next_poll_at + IDLE_STEP_SECONDS
            idle = [account for account in AGENTS if self.read_at[account] < self.now - IDLE_STEP_SECONDS]
            self.daemon.tell_readings(self.now, *map(self.asked_figures, idle))

    def begin(self, name: str) -> None:
        agent = self.state.agents[name]
        turn = self.turns[name] = Turn(agent.account, agent.profile.task, str(self.state.seq))
        if turn.task in self.work:
            turn.overhead = self.overhead(turn, RESUME_RESPONSES)
        else:
            responses = next(self.steps)
            self.work[turn.task] = Work(responses, fmean(response.cost for response in responses))
            self.tallies[turn.account].turns += 1
        self.daemon.tell(self.now, commands.Begin(name, name, turn.id), self.receipt(name))
        self.go_on(name)

    def receipt(self, name: str) -> commands.Receive:
        agent = self.state.agents[name]
        return commands.Receive(name, tuple(agent.mail.unread), "item" if agent.takes_turns else "hook", name)

    def overhead(self, turn: Turn, count: int) -> list[Response]:
        return world.responses(self.random, count, self.work[turn.task].cost)

    def go_on(self, name: str) -> None:
        """Send the turn's next request, or end it."""
        turn = self.turns[name]
        provider, tally = self.providers[turn.account], self.tallies[turn.account]
        responses = turn.overhead or ([] if turn.stopping else self.work[turn.task].responses)
        if not responses:
            self.end(name)
        elif refused_until := provider.refuses_until(self.now):
            tally.cut += 1
            self.report(turn.account, provider.report(self.now, lagging=False), name)
            self.finish(name, commands.Finish(name, name, turn.id, "limited", reset_at=refused_until))
        else:
            tally.overhead += responses[0].cost * (responses is turn.overhead)
            response = responses.pop(0)
            turn.figures, turn.due = provider.report(self.now), self.now + response.seconds
            provider.charge(response.cost, self.now)
            tally.spent += response.cost

    def take_response(self, name: str) -> None:
        """The session whose reading causes a slowdown sees that after one more response."""
        turn = self.turns[name]
        assert turn.figures
        self.report(turn.account, turn.figures, name)
        if unread := self.state.agents[name].mail.unread:
            if any(message.kind == "slowdown" for message in unread.values()):
                turn.stopping, turn.overhead = True, self.overhead(turn, STOP_RESPONSES)
            self.daemon.tell(self.now, self.receipt(name))
        self.go_on(name)

    def end(self, name: str) -> None:
        turn = self.turns[name]
        moves = []
        if not self.work[turn.task].responses:
            del self.work[turn.task]
            moves.append(self.move(name, turn.task))
        self.finish(name, *moves, commands.Finish(name, name, turn.id, "completed"))

    def finish(self, name: str, *told: object) -> None:
        del self.turns[name]
        self.daemon.tell(self.now, *told)

    def move(self, name: str, task: str) -> object:
        if self.state.agents[name].profile.role == "builder":
            return commands.ReportDone(name, task, "Done.")
        # A third rejection would park the task for the person.
        if self.state.tasks[task].counts.reviews < 3 and self.random.random() < REJECTED_SHARE:
            return commands.Judge(name, task, "changes_requested", findings=(Finding("Mend it."),))
        return commands.Judge(name, task, "approved")

    def report(self, account: str, figures: Figures, session: str) -> None:
        if account == CODEX:
            reading = quota.from_codex(codex_limits(figures), self.now, session)
        else:
            shares = [{"utilization": used / 100, "resetsAt": reset} for used, reset in figures]
            info = {"unifiedWindows": dict(zip(("five_hour", "seven_day"), shares, strict=True))}
            reading = quota.from_rate_limit_event(info, self.now, session)
        assert reading
        self.read_at[account] = self.now
        self.daemon.tell_readings(self.now, commands.TakeReading(account, reading))

    def asked_figures(self, account: str) -> commands.TakeReading:
        figures = self.providers[account].report(self.now)
        if account == CODEX:
            reading = quota.from_codex(codex_limits(figures), self.now)
        else:
            rows = [
                {"kind": kind, "percent": used, "resets_at": datetime.fromtimestamp(reset, UTC).isoformat()}
                for kind, (used, reset) in zip(("session", "weekly_all"), figures, strict=True)
            ]
            reading = quota.from_usage_report({"rate_limits": {"limits": rows}}, self.now)
        assert reading
        return commands.TakeReading(account, reading)
