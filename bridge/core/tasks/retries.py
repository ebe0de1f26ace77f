"""What is tried again before anybody hears of it. That costs no tokens, and the fault may be nobody's."""

from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import bases, check_output, jobs
from bridge.core.tasks.endings import park
from bridge.core.tasks.results import Checked, JobResult
from bridge.core.tasks.state import Task
from protocol.events.files import JobCut, JobRetried
from protocol.events.tasks import Check

# The seconds to wait before each further run of a check that has failed.
ONCE_MORE = (0,)
# This failure would stop a whole backlog, which a flake must not do.
AT_A_NEW_BASE = (0, 0)
# The same checks passed on this branch, so it may be a server that is being restarted.
AT_A_GREEN_BASE = (0, 15, 60, 240)
# When a registry or a service is down. The last wait is repeated.
IN_AN_OUTAGE = (15, 120)
# That is an hour. It has an end, since the work may have named a registry that does not exist.
OUTAGE_RETRIES = 30
# The person may have checked the branch out only for a look.
BRANCH_SECONDS = 3
# More than any upgrade or restart of the person's would cost one job.
CUTS = 5


def waits(state: State, task: Task, job: jobs.RunCheck) -> tuple[int, ...]:
    if job.purpose == "baseline" and bases.must_be_green(state, task):
        return AT_A_GREEN_BASE if bases.is_green(state, task) else AT_A_NEW_BASE
    return ONCE_MORE


def failures(task: Task, job: jobs.RunCheck) -> int:
    """How often in a row this check has just failed on these files."""
    tree, count = task.place.tries.failures.get(job.check.label, ("", 0))
    return count if tree == task.checked_tree else 0


def is_worth_another(state: State, task: Task, job: jobs.RunCheck, result: Checked) -> bool:
    """A proof on files that have changed is void anyway, and a set-up has the retries of any job."""
    is_void = job.purpose == "proof" and (result.changes.altered or result.snapshot != task.proof.snapshot)
    if result.outcome not in ("failed", "timeout") or job.check.lane == "setup" or is_void:
        return False
    return failures(task, job) < len(waits(state, task, job))


def is_flaky(task: Task, job: jobs.RunCheck, result: Checked) -> bool:
    return result.outcome == "passed" and not result.changes.altered and failures(task, job) > 0


def has_worked(state: State, task: Task) -> bool:
    """Until the set-up and the checks have got one task started, what is down may never have been up."""
    return not task.is_untouched or bases.is_green(state, task)


def is_outage(state: State, job: jobs.Job, result: JobResult) -> bool:
    if not (isinstance(job, jobs.RunCheck) and isinstance(result, Checked)) or result.outcome == "passed":
        return False
    task = state.tasks[job.task]
    if job.check.lane == "setup":
        # It has passed on the files of a green branch, so however it fails there now, the cause is elsewhere.
        return check_output.lacks_registry(result.output) or (task.is_untouched and bases.is_green(state, task))
    # A worker begins each task as a run's first, all through the night.
    may_come_back = has_worked(state, task) or (task.id in state.board.fleet.hires and not failures(task, job))
    return check_output.lacks_service(result.output) and may_come_back


def owned(state: State, job: jobs.Job, result: JobResult) -> JobResult:
    """An outage is neither the work's failure nor the base's."""
    is_excused = is_outage(state, job, result) and has_worked(state, state.tasks[job.task])
    return replace(result, outcome="unavailable") if isinstance(result, Checked) and is_excused else result


def may_wait_out(state: State, task: Task) -> bool:
    most = OUTAGE_RETRIES if has_worked(state, task) else len(IN_AN_OUTAGE)
    return task.place.tries.outages < most and not task.halted


def wait_out(state: State, task: Task, check: Check, output: str) -> Steps:
    """The person hears of one that lasts, once for all tasks, since a service may need them to start it."""
    end = check_output.end_of(output)
    yield JobRetried(task=task.id, reason=f"{check.label}: {end}", outage=True)
    if task.place.tries.outages == len(IN_AN_OUTAGE) + 1:
        text = f"Something that `{check.command}` needs is down. The tasks wait, and try it every two minutes."
        yield from inbox.put(state, "service_down", f"{text}\n{end}")


def clear_past(state: State, now: float) -> Steps:
    if not any(task.place.tries.outages and task.running and not task.parked for task in state.working_tasks):
        yield from inbox.clear(state, "service_down")


def seconds_before(state: State, job: jobs.Job) -> float:
    """How long to wait before this job begins."""
    if (task := state.tasks.get(job.task)) is None:
        return 0
    if isinstance(job, jobs.RunCheck) and task.place.tries.outages:
        return IN_AN_OUTAGE[min(task.place.tries.outages, len(IN_AN_OUTAGE)) - 1]
    if isinstance(job, jobs.RunCheck):
        seconds = (0, *waits(state, task, job))
        return seconds[min(failures(task, job), len(seconds) - 1)]
    return BRANCH_SECONDS if isinstance(job, jobs.MoveBranch) and task.phase.retries else 0


def count_cuts(state: State, now: float) -> Steps:
    """A daemon starts, so the jobs that are due were cut. One of them may be what ends each daemon."""
    for task in state.working_tasks:
        job = jobs.due_for(state, task, now)
        if job is None or (task.step == "queued" and task.takes_tree) or task.is_moving_branch:
            continue  # A queued task may only be waiting for the tree, and a merge must learn if its branch moved.
        yield JobCut(task=task.id)
        if task.place.tries.cuts >= CUTS:
            what = f"check {job.check.label} (`{job.check.command}`)" if isinstance(job, jobs.RunCheck) else "files"
            text = (
                f"The daemon has ended {CUTS} times in a row while at work on task {task.id}'s {what}. "
                "That may use up the machine's memory or processes: `abg logs` may say."
            )
            yield from park(state, task, "check_unavailable", text)
