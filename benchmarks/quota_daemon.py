"""The daemon's core working a backlog, with jobs on files that take no time and always succeed."""

import itertools

from bridge.core import commands, pauses, sessions
from bridge.core.admission import selection
from bridge.core.admission.facts import Ancestry, Facts
from bridge.core.admission.intake import Admit
from bridge.core.decide import decide, drive, react
from bridge.core.pair import AGENTS
from bridge.core.state import State
from bridge.core.tasks import jobs, outcomes, pace, results
from protocol import control
from protocol.events.agents import Access
from protocol.events.budget import QuotaRead, ResumeExpected
from protocol.events.files import FileChange
from protocol.events.tasks import Terms

TERMS = Terms("worktree", into="night", access=Access("sandbox"))
SETTLE_SECONDS = 6 * 3600  # so that no timer of another rule is missed for long


class Daemon:
    def __init__(self, job_count: int) -> None:
        self.state, self.job_count = State(), job_count
        self.numbers = itertools.count(1)
        self.wake_at: float | None = None
        self.settled_at = 0.0

    def tell(self, now: float, *told: object) -> None:
        seq = self.state.seq
        for command in told:
            decide(self.state, command, now, ignore)
        if self.state.seq != seq or (self.wake_at is not None and self.wake_at <= now):
            self.settle(now)

    def tell_readings(self, now: float, *readings: commands.TakeReading) -> None:
        """Most readings change nothing. The other rules would look at every open task to find that out."""
        events: list[object] = []
        for reading in readings:
            decide(self.state, reading, now, events.append)
        for rule in (pauses.follow_budget, pace.follow_quota):
            drive(self.state, rule(self.state, now), now, events.append, [])
        is_stopping = any(side.pause and side.working for side in self.state.ledger.sides.values())
        is_news = not all(isinstance(event, QuotaRead | ResumeExpected) for event in events)
        if is_news or is_stopping or now - self.settled_at >= SETTLE_SECONDS:
            self.settle(now)

    def settle(self, now: float) -> None:
        self.settled_at = now
        while True:
            self.wake_at = react(self.state, now, ignore)
            due = self.session_changes() or [self.conclusion(job) for job in jobs.due(self.state, now)]
            if not due:
                return
            for command in due:
                decide(self.state, command, now, ignore)

    def session_changes(self) -> list[object]:
        changes: list[commands.Command] = []
        for name, agent in self.state.agents.items():
            if name in AGENTS or agent.link.attached == sessions.is_wanted(self.state, name):
                continue
            if not agent.conversation.thread:
                changes.append(commands.Bind(name, name))
            connect = commands.Connect(name, "turns" if agent.takes_turns else "channel", headless=True)
            changes.append(commands.Disconnect(name, "not wanted") if agent.link.attached else connect)
        return changes

    def conclusion(self, job: jobs.Job) -> outcomes.Conclude:
        return outcomes.Conclude(job, self.result_of(job))

    def result_of(self, job: jobs.Job) -> results.JobResult:
        fresh = f"snapshot{next(self.numbers)}"
        match job:
            case jobs.Prepare():
                return results.Prepared(f"/{job.task}", "base", fresh)
            case jobs.TakeSnapshot() if (task := self.state.tasks[job.task]).step == "reviewing":
                return results.Taken(task.proof.snapshot, results.Changes())
            case jobs.TakeSnapshot():
                return results.Taken(fresh, results.Changes(altered=("a.py",)))
            case jobs.Diff():
                return results.Diffed("A diff.", (FileChange("a.py", "modified", 1, 0),))
            case jobs.BuildCandidate():
                return results.Built(fresh, f"abg/{job.task}", "tip", fresh)
            case jobs.MoveBranch():
                return results.Moved("moved")
        return results.Done()

    def add_tasks(self, count: int, now: float) -> None:
        """They join the run that is open."""
        items = tuple(control.Item("A task", "A spec.", (), f"spec{next(self.numbers)}") for _ in range(count))
        joined = tuple(itertools.islice(self.state.tasks, 1))
        order = control.StartRun(items, joined, terms=TERMS, jobs=self.job_count, backlog="specs")
        inquiry = selection.inquiry_for(self.state, order, {})
        self.tell(now, Admit(order, Facts(self.state.seq, {}, inquiry and Ancestry(inquiry, "base"))))


def ignore(event: object) -> None:
    pass
