"""Where the tokens and the time went, from the log alone."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, get_args

from bridge.core.inbox_kinds import KINDS, stored_kind
from bridge.core.tasks.prompts import REWORK_STEPS
from bridge.system import processes
from bridge.views.team import Team
from protocol.events.attention import AttentionCleared, AttentionRaised, HoldLifted, HoldPlaced
from protocol.events.budget import AdmissionClosed, AdmissionOpened
from protocol.events.process import DaemonStopped
from protocol.events.resumes import PauseBegan, PauseEnded
from protocol.events.runs import RunEnded, RunStarted
from protocol.events.tasks import Outcome, TaskEnded, TaskStarted
from protocol.events.turns import TokensSpent, TurnEnded
from store.reader import END, Log

# The task and the step of a turn that belongs to no task.
NO_TASK = "none"
# What begins or ends a wait.
ENTRY_EVENTS = (AttentionRaised, AttentionCleared, HoldPlaced, HoldLifted)
GATE_EVENTS = (PauseBegan, PauseEnded, AdmissionClosed, AdmissionOpened)


class Tally:
    """`input` includes `cached`."""

    def __init__(self) -> None:
        self.input = self.cached = self.output = 0

    def add(self, event: TokensSpent) -> None:
        self.input += event.input
        self.cached += event.cached
        self.output += event.output

    @property
    def total(self) -> int:
        return self.input + self.output

    def as_data(self) -> dict[str, int]:
        return {"input": self.input, "cached": self.cached, "output": self.output, "total": self.total}


GROUPS: dict[str, Callable[[TokensSpent], str]] = {
    "bySession": lambda event: event.agent,
    "byModel": lambda event: event.model or "unknown",
    "byTask": lambda event: event.task or NO_TASK,
    "byStep": lambda event: event.step or NO_TASK,
}


def stats(log: Log, since: float = 0, *, through: int = END, now: float | None = None) -> dict[str, Any]:
    """What happened from the time `since` to the event `through`. What is not known is None, never 0.

    A member's figures include those of its sessions.
    """
    spent, team = Tally(), Team(log, through)
    keys = {"byAgent": lambda event: team.member_of(event.agent), **GROUPS}
    groups: dict[str, defaultdict[str, Tally]] = {name: defaultdict(Tally) for name in keys}
    whole_tasks: Counter[str] = Counter()  # Whenever they began.
    for record in log.select(TokensSpent, through=through):
        event = record.event
        whole_tasks[event.task] += event.input + event.output
        if record.at >= since:
            spent.add(event)
            for name, key in keys.items():
                groups[name][key(event)].add(event)
    tables: dict[str, dict[str, Any]] = {
        name: {key: tally.as_data() for key, tally in group.items()} for name, group in groups.items()
    }
    tables["byAgent"] = dict.fromkeys(team.present) | tables["byAgent"]
    tables["bySession"] = {name: tally for name, tally in tables["bySession"].items() if team.task_of(name)}
    unmetered = unmetered_turns(log, since, through, team)
    tables["byAgent"] |= dict.fromkeys(unmetered.keys() - tables["byAgent"].keys())
    rework = sum(tally.total for step, tally in groups["byStep"].items() if step in REWORK_STEPS)
    return {
        "since": since or None,
        "tokens": spent.as_data(),
        **tables,
        "turnsWithUnknownUsage": unmetered,
        "cachedShare": spent.cached / spent.input if spent.input else None,
        "reworkShare": rework / spent.total if spent.total else None,
        "tasks": finished_tasks(log, since, through, whole_tasks),
        "waitingSeconds": waiting(log, since, through, time.time() if now is None else now),
        "runsStopped": runs_stopped(log, since, through),
    }


def unmetered_turns(log: Log, since: float, through: int, team: Team) -> dict[str, int]:
    """By member, the completed turns whose tokens are in no figure."""
    metered: dict[tuple[str, str], str] = {}  # Each thread's latest turn with a count.
    missed: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for record in log.select(TokensSpent, TurnEnded, through=through):
        event = record.event
        thread = event.agent, event.thread
        if isinstance(event, TokensSpent):
            metered[thread] = event.turn
            # A count may trail its turn, and a running total makes up for all that were missed.
            missed[thread] -= set(missed[thread]) if event.totals else {event.turn}
        elif event.status == "completed" and metered.get(thread) != event.turn and record.at >= since:
            missed[thread].add(event.turn)
    counts: Counter[str] = Counter()
    for (agent, _), turns in missed.items():
        counts[team.member_of(agent)] += len(turns)
    return dict.fromkeys(team.present, 0) | +counts


def finished_tasks(log: Log, since: float, through: int, tokens: Counter[str]) -> dict[str, Any]:
    started: dict[str, float] = {}
    approved: dict[str, float] = {}
    outcomes: Counter[str] = Counter()
    for record in log.select(TaskStarted, TaskEnded, through=through):
        event = record.event
        if isinstance(event, TaskStarted):
            started[event.task] = record.at
        elif record.at >= since:
            outcomes[event.outcome] += 1
            if event.outcome == "approved" and event.task in started:  # Salvage may have lost its start.
                approved[event.task] = record.at - started[event.task]
    return {
        **{outcome: outcomes[outcome] for outcome in get_args(Outcome)},
        "medianTokens": median(tokens[task] for task in approved if tokens[task]),
        "medianSeconds": median(approved.values()),
    }


def median(values: Iterable[float]) -> float | None:
    known = list(values)
    return statistics.median(known) if known else None


def waiting(log: Log, since: float, through: int, now: float) -> dict[str, float]:
    """Seconds by cause, longest first. Waits for one cause that overlap count once."""
    causes: dict[str, str] = {}  # Of the waits that are open.
    seconds: defaultdict[str, float] = defaultdict(float)
    counted_to = since

    def count_to(at: float) -> None:
        nonlocal counted_to
        if at > counted_to:
            for cause in set(causes.values()):
                seconds[cause] += at - counted_to
            counted_to = at

    for record in log.select(*ENTRY_EVENTS, *GATE_EVENTS, through=through):
        count_to(record.at)
        match event := record.event:
            case AttentionRaised() | HoldPlaced() if KINDS[stored_kind(event.kind)].timed:
                causes[event.id] = event.kind
            case AttentionCleared() | HoldLifted():
                causes.pop(event.id, None)
            case PauseBegan() | AdmissionClosed():
                causes[gate_of(event)] = "quota"
            case PauseEnded() | AdmissionOpened():
                causes.pop(gate_of(event), None)
    count_to(now)
    return dict(sorted(seconds.items(), key=lambda entry: -entry[1]))


def gate_of(event: PauseBegan | PauseEnded | AdmissionClosed | AdmissionOpened) -> str:
    return f"{'pause' if isinstance(event, PauseBegan | PauseEnded) else 'admission'}:{event.agent}"


def runs_stopped(log: Log, since: float, through: int) -> dict[str, int]:
    """How often each reason ended or stalled a run.

    In release 1 a run was a process. One that could not say was `killed` with its pair, or `died`.
    """
    unended: dict[tuple[str, int], tuple[float, RunStarted]] = {}
    reasons: list[tuple[float, str]] = []
    for record in log.select(RunStarted, RunEnded, DaemonStopped, through=through):
        match event := record.event:
            case RunEnded() if event.run:
                reasons.append((record.at, event.reason))
            case RunStarted() if not event.run:
                unended[event.task, event.pid] = record.at, event
            case RunEnded() if unended.pop((event.task, event.pid), None):
                reasons.append((record.at, event.reason))
            case DaemonStopped(reason="killed"):
                reasons += [(record.at, "killed")] * len(unended)
                unended.clear()
    if through >= log.last_seq:
        reasons += [(at, "died") for at, run in unended.values() if not processes.is_alive(run.pid, run.birth)]
    return dict(Counter(reason for at, reason in reasons if at >= since).most_common())
