"""Checks that fail before any work. No builder is to blame, so none is asked to mend that unless the person says.

A branch is green once its checks have passed there, for a task that began on it or was merged into it.
"""

from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import check_output
from bridge.core.tasks.endings import park, unpark
from bridge.core.tasks.phases import Candidate
from bridge.core.tasks.results import Checked
from bridge.core.tasks.state import Task
from protocol.events.files import MergeBegan, MergeQueued
from protocol.events.tasks import Check, TaskRewound

# What keeps a task from getting past its base.
FAULTS = ("red_base", "setup_failed", "check_unavailable")


def is_green(state: State, task: Task) -> bool:
    return task.ground in state.board.green


def must_be_green(state: State, task: Task) -> bool:
    """In a backlog each task would spend all its turns on the same fault. A single task may be meant to mend it."""
    if task.id in state.board.fleet.hires:  # The fault may be this machine's, so the task goes to another.
        return task.is_untouched and not (task.terms.red_base or state.board.fleet.is_round(task.id))
    is_round = task.counts.reworks and not task.terms.into  # It may be for a commit that broke its pull request.
    if task.terms.red_base or is_round or not (task.is_untouched and task.in_worktree and task.ground):
        return False
    if run := state.runs.get(task.run):
        return len(run.tasks) > 1
    return any(o is not task and (o.run, o.ground) == (task.run, task.ground) for o in state.tasks.values())


def goes_alone(state: State, task: Task) -> bool:
    """Tasks that ran side by side on a red base would each have to mend it."""
    return task.terms.red_base and not is_green(state, task)


def park_if_red(state: State, task: Task, check: Check, result: Checked) -> Steps:
    """The check has failed at the base, as often as it is tried."""
    name, end = f"Check {check.label} (`{check.command}`)", check_output.end_of(result.output)
    meant = "If the work is meant to make it pass, add `--red-base`."
    if must_be_green(state, task):
        if task.id in state.board.fleet.hires:
            cause, advice = f"{name} fails before any work is done.", "The worker may lack something that it needs."
        elif is_green(state, task):
            branch = task.terms.into or task.terms.pr
            cause = f"{name} passed on {branch} earlier, and now fails before any work on task {task.id}."
            advice = "The task goes on by itself once the check passes for another."
        else:
            cause = f"{name} fails before any work is done, so no task starts."
            fix = "push" if task.terms.pr else "commit"
            advice = f"Mend the check, or {fix} a fix, and give the same `abg run` again."
        yield from park(state, task, "red_base", f"{cause} {advice} {meant}\n{end}")
    elif task.is_untouched and not task.terms.red_base and check_output.could_not_run(result.exit_code, result.output):
        text = f"{name} cannot run, so task {task.id} does not start. Correct it, or install what it needs. {meant}"
        yield from park(state, task, "check_unavailable", f"{text}\n{end}")


def is_in_doubt(state: State, task: Task) -> bool:
    """The first commit that is carried onto a new base may fail through a fault of that base.

    And the first from a worker may fail through a fault of this machine, where no check has run yet.
    """
    merge = task.candidate
    if task.id in state.board.fleet.leases:
        return bool(task.ground) and not (task.terms.red_base or task.spec.feedback or is_green(state, task))
    is_new = merge is not None and merge.tip not in (None, merge.commit)
    return bool(task.round.carried) and is_new and not (task.terms.red_base or is_green(state, task))


def try_the_tip(state: State, task: Task, merge: Candidate) -> Steps:
    if not merge.is_bare:
        tip = merge.tip or task.place.base
        yield MergeBegan(
            task.id, commit=merge.commit, branch=merge.branch, tip=tip, candidate=tip or "", slot=merge.slot
        )
    elif not merge.has_failed:
        yield MergeQueued(task.id)
    elif not task.round.carried:
        cause = f"Task {task.id} has come from its worker, but the checks fail on this machine even without its work."
        yield from park(state, task, "red_base", f"{cause} Mend that, and continue. {task.texts.last_failure}")
    elif task.terms.pr and task.round.carried:
        cause = f"The checks fail on the forge's commit {(merge.tip or '')[:12]}, so {task.id} is not carried onto it."
        advice = "Push a fix, and give the same `abg run` again."
        yield from park(state, task, "red_base", f"{cause} {advice} {task.texts.last_failure}")
    else:
        cause = f"The checks fail where {task.terms.into} starts again, so task {task.id} is not carried onto it."
        advice = f"Commit a fix and run `abg run --rebase --into {task.terms.into}`, or add `--red-base` to that."
        yield from park(state, task, "red_base", f"{cause} {advice} {task.texts.last_failure}")


def stops_the_run(state: State, task: Task) -> bool:
    """What failed in this new worktree would fail in the next."""
    is_red = task.parked == "red_base" and not is_green(state, task)
    return task.is_opening and (task.parked == "setup_failed" or is_red)


def is_stuck(task: Task) -> bool:
    """Nothing is lost if it starts again from another commit."""
    return task.in_worktree and task.is_untouched and task.parked in FAULTS


def is_stuck_elsewhere(task: Task | None, start: str) -> bool:
    return task is not None and is_stuck(task) and task.place.base != start


def rewind(state: State, task: Task, base: str) -> Steps:
    yield from unpark(state, task)
    yield TaskRewound(task=task.id, base=base)


def retry_when_green(state: State, now: float) -> Steps:
    """The checks have since passed for another task, so the fault is over."""
    for task in state.working_tasks:
        if task.parked and state.board.green.get(task.ground, 0) > task.attempt:
            if task.parked == "red_base" and is_stuck(task):
                yield from rewind(state, task, task.terms.base)
            elif task.parked == "check_unavailable" and task.place.tries.outages:
                yield from unpark(state, task)
