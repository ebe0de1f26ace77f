"""Whether a run uses workers, and what the person should know of that."""

from collections.abc import Iterator

from bridge.fleet import finding, portability
from bridge.views.phrases import counted
from cli.runs.proposal import Proposal
from cli.terminal import spec_view
from protocol import control
from protocol.errors import Refused
from protocol.settings import DEFAULT_JOBS


def local_jobs(proposal: Proposal, asked: int | None) -> int | None:
    """With no workers to count on, `--jobs` alone says how many tasks run here. A run that is joined keeps its own."""
    pair, runs = proposal.pair, proposal.state.runs
    joined = (runs[each.task.run] for each in proposal.preview.admitted if each.task and each.task.run in runs)
    if asked is None and (kept := next((run.local_jobs for run in joined), None)) is not None:
        return kept
    has_hub = finding.has_hub(pair)
    problem = portability.obstacle(pair.cwd) if has_hub else "There is no hub with a worker: see `abg hub --help`."
    if problem and asked == 0:
        raise Refused("no_workers", f"With --local-jobs 0 nothing would be built. {problem}")
    if problem and has_hub:
        spec_view.warn([f"No task goes to a worker. {problem}"])
    return DEFAULT_JOBS if asked is None and has_hub else asked


def builds_here(order: control.Order) -> bool:
    return not (isinstance(order, control.StartRun) and order.local_jobs == 0)


def briefing(order: control.Order) -> Iterator[str]:
    if not isinstance(order, control.StartRun) or order.local_jobs is None:
        return
    if order.local_jobs == 0:
        yield "Every task goes to a worker, and runs under that one's logins."
    elif (order.jobs or DEFAULT_JOBS) > order.local_jobs:
        yield f"At most {counted(order.local_jobs, 'task')} at a time here. The rest run under workers' logins."
