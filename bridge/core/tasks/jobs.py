"""Which job on a task's files is due. A workspace carries it out, and `outcomes` says what its result means.

A job names all of its input, so that it can be run anywhere and at any time, and an attempt. It is due until its
result is in the log, so one that a crash cut is simply done again. A result for any other job or attempt is refused.
"""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.fleet import places
from bridge.core.pulls.landing import Destination, destination, may_lie_on
from bridge.core.state import State
from bridge.core.tasks import baselines, commit_message, crew, merge_queue, old_tests
from bridge.core.tasks.commit_message import Credits
from bridge.core.tasks.phases import Candidate, Landing
from bridge.core.tasks.state import Files, SpentWorktree, Task
from protocol.events.agents import Access
from protocol.events.files import Purpose
from protocol.events.tasks import Check, Lane, TaskReported, Terms

LANES: dict[Purpose, tuple[Lane, ...]] = {
    "setup": ("setup",),
    "baseline": ("static", "behavior"),
    "proof": ("static", "behavior"),
    "merge": ("setup", "static", "behavior"),
}


class Job(Struct, frozen=True):
    files: Files
    attempt: int

    @property
    def task(self) -> str:
        return self.files.task


class Prepare(Job, frozen=True):
    """Make the worktree, or win the person's tree from other pairs, and take the first snapshot."""

    terms: Terms
    came_after: tuple[str, ...] = ()


class TakeSnapshot(Job, frozen=True):
    """`after` is when the agents came to rest: a snapshot that was begun before that is of no use."""

    after: int = 0


class Clean(Job, frozen=True):
    """Rid the worktree of the ignored files that the clean tree of a merge will lack."""


class RunCheck(Job, frozen=True):
    """`reviewed`: the files hold no code that an agent wrote and nobody has approved."""

    check: Check
    purpose: Purpose
    access: Access
    reviewed: bool


class CheckCandidate(RunCheck, frozen=True):
    """In the tree `slot`, which holds the `candidate` and has seen the checks `after` run to their end, and no more."""

    candidate: str
    after: tuple[str, ...]
    slot: int = 0


class TryCheck(Job, frozen=True):
    """For an agent that wants to know. It is never due, since it proves nothing of any snapshot."""

    check: Check
    access: Access
    reviewed: bool = False


class RunOldTests(Job, frozen=True):
    """Run the check with the tests and their configuration as they were at the start. `commands` are all checks'."""

    check: Check
    access: Access
    commands: tuple[str, ...]
    reviewed: bool = False


class Diff(Job, frozen=True):
    """Say what the work changes: from `since` for the reviewer, and from `reviewed` for one who knows that."""

    since: str
    reviewed: str
    commands: tuple[str, ...]
    protect: tuple[str, ...]


class Reset(Job, frozen=True):
    """Put the task's snapshot back into its worktree."""


class Rebuild(Job, frozen=True):
    """Make the worktree again, with the task's snapshot."""


class BuildCandidate(Job, frozen=True):
    """Commit the work, and put it on the tip of the branch `into`. `with_texts` gives it its `message`."""

    into: str
    credits: Credits
    message: str = ""
    as_written: str = ""  # A commit whose author and message it has instead.
    may_be_empty: bool = False
    replaces: str = ""  # A commit that no longer fitted the branch, and that its builder has reworked.
    behind: str = ""  # The task that is ahead of it,
    onto: str = ""  # whose candidate stands in for the tip.
    to: Destination | None = None  # For a pull request of its own.
    publishable: tuple[str, ...] | None = None  # For its branch's, which may hold no commit beyond these and origin's.


class MoveBranch(Job, frozen=True):
    branch: str
    new: str
    old: str | None


class ResetBranch(MoveBranch, frozen=True):
    """Keep the old tip under a ref, and put the branch at `new`. It is no task's job, and has no files."""


class AwaitBranch(Job, frozen=True):
    """Wait until the `branch` is checked out nowhere. It is the one job of a parked task."""

    branch: str


class Rebase(Job, frozen=True):
    """Carry the work onto `tip`, which may be a ref, in its worktree."""

    tip: str


class Remove(Job, frozen=True):
    """Remove the worktree of a task whose work is on its own `branch`."""

    branch: str


def with_texts(job: Job, event_at: Callable[[int], Any]) -> Job:
    """The state holds no long text, so a job cites one by its place in the log until it is handed over."""
    if isinstance(job, BuildCandidate):
        spec = event_at(job.credits.spec)
        # Salvage may have lost one.
        reports = [event for event in map(event_at, job.credits.reports) if isinstance(event, TaskReported)]
        return replace(job, message=commit_message.compose(job.credits, spec, reports))
    return job


def is_serial(job: Job) -> bool:
    """Whether it must wait until no other such job runs on its machine. One that is cancelled runs till it is dead."""
    return isinstance(job, RunCheck | TryCheck | RunOldTests) and job.access.serial_checks


def due(state: State, now: float) -> Iterator[Job]:
    for task in (*state.working_tasks, *places.away(state)):
        if job := due_for(state, task, now) or branch_job(task):
            yield job
    yield from map(removal_of, state.board.spent_worktrees.values())
    yield from resets(state)


def resets(state: State) -> list[ResetBranch]:
    intents = state.board.resets.values()
    return [ResetBranch(Files(f"branch {each.branch}", False), 0, each.branch, each.new, each.old) for each in intents]


def waits_for_branch(state: State, task: Task) -> bool:
    return task.is_held_back or task.terms.into in state.board.resets


def is_due(state: State, job: Job, now: float) -> bool:
    if isinstance(job, ResetBranch):
        return job in resets(state)
    if spent := state.board.spent_worktrees.get(job.task):
        return job == removal_of(spent)
    task = state.tasks.get(job.task)
    return task is not None and job == (due_for(state, task, now) or branch_job(task))


def branch_job(task: Task) -> AwaitBranch | None:
    waits = task.parked == "merge_blocked" and isinstance(task.phase, Landing) and task.phase.checked_out
    return AwaitBranch(task.files, task.attempt, task.terms.into) if waits else None


def removal_of(spent: SpentWorktree) -> Remove:
    return Remove(spent.files, spent.retries, spent.branch)


def due_for(state: State, task: Task, now: float) -> Job | None:
    if task.parked or not task.running:
        return None
    if task.machine:
        return arrival_job(state, task)
    if task.step == "queued":
        return start_job(state, task)
    if task.damage:
        return (Rebuild if task.damage == "lost" else Reset)(task.files, task.attempt)
    if task.step == "merging":
        return merge_job(state, task)
    return moving_job(state, task, now) if task.moves_to else work_job(state, task, now)


def arrival_job(state: State, task: Task) -> Prepare | None:
    """Lay what a worker has delivered into a worktree here."""
    is_here = task.delivered and state.board.fleet.leases[task.id].stage == "fetched"
    files = Files(task.id, True, carried=task.delivered, is_delivery=True)
    return Prepare(files, task.attempt, task.terms) if is_here else None


def start_job(state: State, task: Task) -> Prepare | None:
    prepare = Prepare(task.files, task.attempt, task.terms, tuple(task.texts.came_after))
    return None if waits_for_branch(state, task) else prepare


def work_job(state: State, task: Task, now: float) -> Job | None:
    if check := preparation(task):
        return check if may_prepare(state, task, now) else None
    return snapshot_job(state, task, now) if needs_snapshot(state, task) else proof_job(task)


def moving_job(state: State, task: Task, now: float) -> Job | None:
    """The move rewrites the files from their snapshot."""
    if waits_for_branch(state, task) or not (snapshot := snapshot_job(state, task, now)):
        return None
    is_fresh = not task.proof.stale and snapshot.after <= task.proof.seq
    return Rebase(task.files, task.attempt, task.moves_to) if is_fresh else snapshot


def preparation(task: Task) -> RunCheck | None:
    """What comes before anybody is asked for anything."""
    if task.in_worktree and (setup := check_job(task, "setup")):
        return setup
    return check_job(task, "baseline") if task.is_opening else None


def may_prepare(state: State, task: Task, now: float) -> bool:
    """What a set-up changes is no part of the work, so it must not run beside an agent."""
    if task.is_opening:
        return not baselines.awaits_another(state, task)
    return all(crew.is_still(state, task, name, now) for name in task.agents)


def awaits_setup(task: Task) -> bool:
    """A merge has a set-up of its own."""
    return task.step != "merging" and preparation(task) is not None


def needs_snapshot(state: State, task: Task) -> bool:
    if task.proof.stale:
        return True
    # The last verdict is in, and the snapshot must be newer than anything that an agent did.
    concluding = task.step == "reviewing" and not task.move and task.takes_tree
    return concluding and any(state.agents[name].conversation.idle_seq > task.proof.seq for name in task.agents)


def snapshot_job(state: State, task: Task, now: float) -> TakeSnapshot | None:
    """A reviewer's other business delays only the end of the review."""
    awaited = task.agents if task.has_sessions or task.step == "reviewing" else [task.crew.builder]
    if not all(crew.is_still(state, task, name, now) for name in awaited):
        return None
    # Of all its agents: one whose turn ends while the files are read may have written after that, and go unblamed.
    rested = max((state.agents[name].conversation.idle_seq for name in task.agents), default=0)
    return TakeSnapshot(task.files, task.attempt, rested)


def last_snapshot(state: State, task_id: str) -> TakeSnapshot | None:
    """Of a build that the person cuts short, so that it too can be seen and undone."""
    task = state.tasks.get(task_id)
    is_built_here = task and task.step == "building" and task.place.start and not task.machine
    return TakeSnapshot(task.files, task.attempt) if task and is_built_here else None


def proof_job(task: Task) -> Job | None:
    if task.step in ("checking", "reviewing") and (check := check_job(task, "proof")):
        needs_cleaning = task.in_worktree and not (task.proof.cleaned or task.proof.results)
        return Clean(task.files, task.attempt) if needs_cleaning else check
    if task.step != "checking" or must_fix(task):
        return None
    return review_job(task)


def review_job(task: Task) -> RunOldTests | Diff:
    """The checks have passed, and this is what a review still needs."""
    only_an_edit = task.round.once_approved and task.crew.builder in task.panel
    since = task.round.once_approved if only_an_edit else task.place.start
    commands = tuple(check.command for check in task.checks)
    if check := old_tests.next_check(task):
        return RunOldTests(task.files, task.attempt, check, task.terms.access, commands)
    return Diff(task.files, task.attempt, since, task.texts.reviewed, commands, task.terms.protect)


def check_job(task: Task, purpose: Purpose) -> RunCheck | None:
    if (check := next_check(task, purpose)) is None:
        return None
    return RunCheck(task.files, task.attempt, check, purpose, task.terms.access, reviewed=task.is_untouched)


def next_check(task: Task, purpose: Purpose) -> Check | None:
    """Every check of a lane runs, so that the builder learns all at once. A failed lane spares the next."""
    results = task.results(purpose)
    spares = purpose != "baseline" and task.terms.kind != "review"
    # The set-up builds the work, so here a failure of it is the work's.
    for lane in LANES["merge" if purpose == "proof" and task.proof.needs_setup else purpose]:
        checks = in_lane(task, lane)
        if check := next((check for check in checks if check.label not in results), None):
            return check
        if spares and any(results[check.label] != "passed" for check in checks):
            break
    return None


def in_lane(task: Task, lane: Lane) -> list[Check]:
    return [check for check in task.checks if check.lane == lane]


def has_failed(task: Task, purpose: Purpose) -> bool:
    return any(outcome != "passed" for outcome in task.results(purpose).values())


def must_fix(task: Task) -> bool:
    return task.terms.kind != "review" and has_failed(task, "proof")


def merge_job(state: State, task: Task) -> Job | None:
    files, candidate = task.files, task.candidate
    if candidate is None:
        return None if waits_for_branch(state, task) or not merge_queue.is_next(state, task) else build_job(state, task)
    if candidate.stage == "failed":
        return Rebase(files, task.attempt, candidate.tip or task.place.base or "")
    if candidate.stage == "intended":
        return MoveBranch(files, task.attempt, task.terms.into, candidate.id, candidate.tip)
    return candidate_job(task, candidate)


def build_job(state: State, task: Task) -> BuildCandidate:
    ahead = merge_queue.last_in_line(state, task)
    return BuildCandidate(
        task.files,
        task.attempt,
        task.terms.into,
        commit_message.credits(task),
        as_written=task.spec.as_written,
        may_be_empty=task.round.accepted or state.board.fleet.is_round(task.id),
        replaces="" if task.round.carried else state.board.carrying.get(task.id, ""),
        behind=ahead.id if ahead else "",
        onto=merge_queue.hope_of(ahead),
        to=destination(state, task),
        publishable=None if ahead else may_lie_on(state, task),  # The first in line answers for what is under it.
    )


def candidate_job(task: Task, candidate: Candidate) -> CheckCandidate | None:
    if not candidate.id or (check := next_check(task, "merge")) is None:
        return None
    return CheckCandidate(
        task.files,
        task.attempt,
        check,
        purpose="merge",
        access=task.terms.access,
        reviewed=True,
        candidate=candidate.id,
        after=tuple(candidate.results),
        slot=candidate.slot,
    )
