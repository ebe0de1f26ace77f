"""What home makes of a worker's bulletin. The worker may have written anything, and speaks only for what it holds."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.fleet.home import take_back
from bridge.core.fleet.state import AT, Lease, Worker
from bridge.core.inbox_kinds import KINDS, stored_kind
from bridge.core.state import BRIDGE, HUMAN, State
from bridge.core.steps import Steps
from bridge.core.tasks.state import Task
from protocol.events import agents, files, mail, tasks, turns
from protocol.events import fleet as events
from protocol.events.attention import AttentionRaised
from protocol.fleet import Answer, Bulletin, Copied, Holding, Wait

# These are given to git, so none may pass for an option.
OBJECT_FIELDS = ("base", "start", "snapshot", "tree", "commit")
OBJECT_ID = re.compile(r"(\w[\w-]*)?")
# What the person settles as they would here. Any other entry is about the machine.
OWN_KINDS = ("question", "input", "permission", "doubt", *get_args(tasks.ParkCause))
REASON_CHARACTERS = 1500


def lease_for(state: State, worker: str, said: Answer | Holding) -> Lease | None:
    lease = state.board.fleet.leases.get(said.task)
    return lease if lease and (lease.worker, lease.attempt) == (worker, said.attempt) else None


def take_bulletin(state: State, worker: str, bulletin: Bulletin) -> Steps:
    if state.board.fleet.workers.get(worker, Worker()).capacity != bulletin.capacity:
        yield events.WorkerHeard(worker, bulletin.capacity)
    for holding in bulletin.holdings:
        if (lease := lease_for(state, worker, holding)) and lease.stage in ("granted", "fetched"):
            yield from take_holding(state, state.tasks[holding.task], lease, bulletin, holding)
    for answer in bulletin.answers:
        if lease := lease_for(state, worker, answer):
            yield from take_answer(state, state.tasks[answer.task], lease, answer)


def take_answer(state: State, task: Task, lease: Lease, answer: Answer) -> Steps:
    """Work that has reached home needs its worker no longer, unless it goes back."""
    if answer.word == "busy" and lease.stage == "offered":
        yield from take_back(state, task, "lapsed")
    elif answer.word == "forgotten" and lease.stage == "granted":
        yield from take_back(state, task, "forgotten")
    elif answer.word == "refused" and lease.stage in ("offered", "granted"):
        yield from take_back(state, task, "refused", answer.reason[:REASON_CHARACTERS] or "It gave no reason.")


def take_holding(state: State, task: Task, lease: Lease, bulletin: Bulletin, holding: Holding) -> Steps:
    if lease.log not in ("", bulletin.log) or holding.after > lease.copied:  # One of the two logs was replaced.
        yield from take_back(state, task, "forgotten")
        return
    new = [copy for copy in holding.copies if copy.seq > lease.copied]
    if fault := next(filter(None, (fault_in(state, task, copy.event) for copy in new)), ""):
        yield from take_back(state, task, "refused", fault)
        return
    if new:
        before = state.seq
        yield from (mapped(task, lease.worker, copy.event) for copy in new if is_news(task, lease, copy.event))
        yield events.EventsCopied(task.id, lease.worker, state.seq - before, bulletin.log, new[-1].seq)
    deliveries = [copy.event.snapshot for copy in new if isinstance(copy.event, events.TaskDelivered)]
    if task.delivered and deliveries[-1:] not in ([], [task.proof.snapshot]):
        yield from take_back(state, task, "refused", "It delivered other files than those that were reviewed.")
    elif holding.progress and bulletin.seq >= max(lease.seq, lease.copied):
        yield from take_progress(state, task, lease, bulletin, holding)


def fault_in(state: State, task: Task, event: Copied) -> str:
    if getattr(event, "task", "") not in ("", task.id):
        return "It spoke for another task."
    if not all(OBJECT_ID.fullmatch(getattr(event, name, "") or "") for name in OBJECT_FIELDS):
        return "It named files by an impossible id."
    known = {name for name, agent in state.agents.items() if not agent.profile.task}
    strangers = [name for name in crew_in(event) if name not in known]
    return f"It gave the task to {strangers[0]!r}, which is no agent of this pair." if strangers else ""


def crew_in(event: Copied) -> tuple[str, ...]:
    match event:
        case tasks.TaskStarted():
            return event.builder, *event.reviewers
        case tasks.TaskPassed():
            return (event.builder,)
        case tasks.ReviewPassed():
            return (event.successor,)
    return ()


def is_news(task: Task, lease: Lease, event: Copied) -> bool:
    """Only home checks a merge, and only the person accepts work."""
    if isinstance(event, tasks.TaskAccepted):
        return lease.may_accept
    if isinstance(event, tasks.TaskSentBack) and task.step == "building":
        return False  # Home has sent it back already.
    return getattr(event, "purpose", "") != "merge"


def mapped(task: Task, worker: str, event: Any) -> Any:
    """With home's names. A key could make home take a command of its own for a repeat, so none is kept."""

    def named(name: str) -> str:
        return name if name in ("", HUMAN, BRIDGE) else f"{name}{AT}{worker}"

    changes: dict[str, Any] = {name: "" for name in ("key", "cwd") if hasattr(event, name)}
    changes |= {"task": task.id} if hasattr(event, "task") else {}
    match event:
        case agents.AgentJoined() | agents.AgentLeft():
            changes["name"] = f"{event.name}{AT}{worker}"
        case turns.TokensSpent() | turns.TurnEnded():
            changes["agent"] = f"{event.agent}{AT}{worker}"
        case files.SetupRequested() | files.SetupTried():
            changes["agent"] = named(event.agent)
        case files.SnapshotTaken():
            changes["by"] = tuple(map(named, event.by))
        case mail.MessageQueued():
            to = event.to if event.to == HUMAN else f"{event.to}{AT}{worker}"
            changes |= {"id": f"{event.id}{AT}{worker}", "sender": named(event.sender), "to": to, "cites": ()}
            changes["in_reply_to"] = named(event.in_reply_to)
    return replace(event, **changes)


def take_progress(state: State, task: Task, lease: Lease, bulletin: Bulletin, holding: Holding) -> Steps:
    progress = holding.progress
    if not (progress and 0 <= (heard := progress.heard - lease.progress.heard) <= len(lease.unheard)):
        return
    if bulletin.seen < lease.run_seq:  # The run has since been started again, perhaps on other terms.
        progress = replace(progress, stall="")
    settled = {instruction.entry for instruction in lease.unheard[heard:]}
    waits = {wait.id: wait for wait in holding.waits if wait.id not in settled}
    yield from (inbox.cleared(state.inbox[ours], "settled") for ours in list(over(state, lease, waits)))
    entries = {theirs: ours for theirs, ours in lease.entries.items() if theirs in waits}
    for wait in (wait for wait in waits.values() if wait.id not in lease.entries):
        yield (entry := raised(state, task, lease.worker, wait))
        entries[wait.id] = entry.id
    if (progress, entries) != (lease.progress, lease.entries) or not lease.seq:
        yield events.ProgressCopied(task.id, lease.worker, bulletin.log, bulletin.seq, progress, entries)


def over(state: State, lease: Lease, waits: dict[str, Wait]) -> Iterator[str]:
    return (ours for theirs, ours in lease.entries.items() if theirs not in waits and ours in state.inbox)


def raised(state: State, task: Task, worker: str, wait: Wait) -> AttentionRaised:
    kind = stored_kind(wait.kind) if wait.kind in OWN_KINDS else "worker"
    parks = KINDS[kind].stops == "task"
    text = wait.text if KINDS[kind].is_judged else f"On {worker}: {wait.text[: inbox.TEXT_CHARACTERS]}"
    agent = f"{wait.agent}{AT}{worker}" if wait.agent and not parks else ""
    number = state.counts.entries + 1
    subject = task.id if parks else str(number)
    return AttentionRaised(f"a{number}", kind, text, agent=agent, subject=subject, task=task.id, grant=wait.grant)
