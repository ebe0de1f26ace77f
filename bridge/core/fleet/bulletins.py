"""What a worker tells home."""

from collections.abc import Iterator, Mapping
from typing import get_args

from bridge.core import inbox
from bridge.core.fleet import quota, rights, worker
from bridge.core.fleet.rights import Allowed
from bridge.core.state import State
from bridge.core.tasks import bases, crew, scheduling
from bridge.core.tasks.state import Task
from protocol.events import agents, tasks
from protocol.events.base import Record
from protocol.events.fleet import Capacity, Progress
from protocol.fleet import Answer, Assignment, Assignments, Copied, Copy, Holding, Wait, encode

COPIED = frozenset(get_args(Copied))
# Of one task's events in one frame, unless a single one is larger.
BATCH_BYTES = 200_000
# What keeps this machine from beginning, and may not keep another.
UNFIT = (*bases.FAULTS, "login", "blocked", "restarts")


class Outbox:
    """One attempt's events that home has yet to confirm. It is filled from the log, so a restart loses none."""

    def __init__(self, task: str, seq: int) -> None:
        self.task, self.seq, self.after = task, seq, 0
        self.sessions: set[str] = set()
        self.copies: list[tuple[Copy, int]] = []

    def take(self, record: Record) -> None:
        if record.seq <= self.seq:
            return
        self.seq, event = record.seq, record.event
        if isinstance(event, tasks.SpecReplaced):  # Home has the text, and must know where the task went back.
            event = tasks.TaskSentBack(event.task)
        if type(event) in COPIED and self.is_ours(event):
            self.copies.append((Copy(record.seq, event), len(encode(event))))

    def is_ours(self, event: object) -> bool:
        if isinstance(event, agents.AgentJoined) and event.task == self.task:
            self.sessions.add(event.name)
        if task := getattr(event, "task", ""):
            return bool(task == self.task)
        return any(getattr(event, field, "") in self.sessions for field in ("name", "agent", "sender", "to"))

    def confirm(self, through: int) -> None:
        self.after = max(self.after, through)
        self.copies = [each for each in self.copies if each[0].seq > through]

    def batch(self) -> Iterator[Copy]:
        room = BATCH_BYTES
        for copy, size in self.copies:
            if room <= 0:
                return
            room -= size
            yield copy


def capacity(state: State, frame: Assignments, allowed: Allowed, now: float) -> Capacity:
    members = tuple(name for name, agent in state.agents.items() if not agent.profile.task)
    is_spent = any(hold.kind == "allowance" and not hold.task for hold in state.holds.values())
    served = (name for name in members if crew.takes_work(state, None, name, now))
    ready = tuple(name for name in served if not (is_spent or inbox.stopping(state, name, "agent")))
    may_hold = bool(state.board.fleet.hires or frame.tasks)
    stops = (
        each
        for each in (*state.holds.values(), *state.inbox.values())
        if not each.task and each.agent in ("", *members)
    )
    troubles = (each.text for each in stops if each.traits.stops in ("mail", "agent") or each.kind == "spend_cap")
    trouble = next((text for text in troubles if not text.endswith(worker.PAUSED_AT_HOME)), "")
    return Capacity(allowed.jobs, members, ready, tuple(quota.own_use(state, now)), may_hold, trouble)


def holding(state: State, outbox: Outbox, now: float) -> Holding:
    task, hire, copies = state.tasks[outbox.task], state.board.fleet.hires[outbox.task], tuple(outbox.batch())
    if len(copies) < len(outbox.copies):
        return Holding(task.id, hire.attempt, outbox.after, copies)
    waits = (Wait(each.id, each.kind, each.text, each.agent, each.grant) for each in worker.waits_of(state, task))
    run = state.runs.get(task.run)
    progress = Progress(
        heard=hire.heard,
        waits=not (task.delivered or needs_place(state, task, now)),
        stall=run.stalled if run and not task.delivered else "",
        actor=task.actor,
        quota_wait=scheduling.quota_wait(state, task, now),
        provider_wait=scheduling.provider_wait(state, task, now),
    )
    return Holding(task.id, hire.attempt, outbox.after, copies, progress, () if unfit(state, task) else tuple(waits))


def needs_place(state: State, task: Task, now: float) -> bool:
    if task.running or scheduling.is_held_up(state, task, now):
        return task.running
    return task.has_begun or scheduling.may_start(state, task, now)


def unfit(state: State, task: Task) -> str:
    """Why the task had better be built elsewhere, while that loses no work."""
    has_work = task.proof.snapshot != task.place.start or task.texts.reports or task.texts.plan
    if (has_work and not task.round.seed) or (cause := scheduling.obstacle(state, task)) not in UNFIT:
        return ""
    return next((entry.text for entry in worker.waits_of(state, task) if entry.kind == cause), cause)


def offers(state: State, frame: Assignments, allowed: Allowed) -> list[Assignment]:
    """Those that could be claimed, after the grants that are still to be taken."""
    new = (given for given in frame.tasks if not worker.hire_for(state, frame, given))
    open_ = (
        given for given in new if not (worker.was_over(state, frame, given) or worker.refusal(state, given, allowed))
    )
    return sorted((given for given in open_ if given.brief or not given.granted), key=lambda given: not given.granted)


def places_in_use(state: State, now: float) -> int:
    hired = ((state.tasks[task], hire) for task, hire in state.board.fleet.hires.items())
    return sum(task.running or (hire.may_run and needs_place(state, task, now)) for task, hire in hired)


def places_wanted(state: State, frame: Assignments, allowed: Allowed, now: float) -> int:
    return min(places_in_use(state, now) + len(offers(state, frame, allowed)), allowed.jobs)


def answers(
    state: State, frame: Assignments, allowed: Allowed, unfetched: Mapping[str, str], now: float
) -> Iterator[Answer]:
    """`unfetched` says why a commit of home's cannot be had."""
    free = max(state.board.fleet.places - places_in_use(state, now), 0)
    open_ = [given.attempt for given in offers(state, frame, allowed)]
    for given in frame.tasks:
        hire = worker.hire_for(state, frame, given)
        lacks = (unfetched.get(commit, "") for commit in worker.commits_needed(state, frame, given))
        why = worker.refusal(state, given, allowed) or next(filter(None, lacks), "")
        if why := why or (unfit(state, state.tasks[given.task]) if hire else ""):
            yield Answer(given.task, given.attempt, "refused", why)
        elif not (hire or given.attempt in open_):
            yield Answer(given.task, given.attempt, "forgotten")
        elif not given.granted:
            withheld = tuple(rights.withheld(given.conditions, allowed))
            yield Answer(given.task, given.attempt, "claim" if given.attempt in open_[:free] else "busy", "", withheld)
