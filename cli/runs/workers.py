"""Whether a run uses workers, and what the person should know of that."""

from collections.abc import Iterator

import anyio

from bridge.fleet import finding, portability
from bridge.views.phrases import counted
from cli.runs.proposal import Proposal
from protocol import control
from protocol.errors import Refused
from protocol.settings import DEFAULT_JOBS
from store.pairs import Pair

# A hub that does not answer must not hold up the run.
ASK_SECONDS = 3


def local_jobs(proposal: Proposal, asked: int | None) -> int | None:
    """With no hub, `--jobs` alone says how many tasks run here. A run that is joined keeps its own."""
    pair, runs = proposal.pair, proposal.state.runs
    joined = (runs[each.task.run] for each in proposal.preview.admitted if each.task and each.task.run in runs)
    if asked is None and (kept := next((run.local_jobs for run in joined), None)) is not None:
        return kept
    if asked == 0 and (problem := obstacle(pair)):
        raise Refused("no_workers", f"With --local-jobs 0 nothing would be built. {problem}")
    return DEFAULT_JOBS if asked is None and finding.hub_for(pair) else asked


def obstacle(pair: Pair) -> str:
    if (hub := finding.hub_for(pair)) and hub.workers:
        return portability.obstacle(pair.cwd)
    return f"There is no {'worker: see `abg hub invite --help`' if hub else 'hub: see `abg hub --help`'}."


async def absence(pair: Pair) -> str:
    if (hub := finding.hub_for(pair)) and finding.has_client():
        from bridge.fleet.hub import status

        with anyio.move_on_after(ASK_SECONDS):
            if any(worker.presence == "present" for worker in (await status(hub)).workers):
                return ""
    return "No worker is present yet: see `abg hub status`."


def builds_here(order: control.Order) -> bool:
    return not (isinstance(order, control.StartRun) and order.local_jobs == 0)


def briefing(pair: Pair, order: control.Order) -> Iterator[str]:
    if not isinstance(order, control.StartRun) or order.local_jobs is None:
        return
    if (jobs := order.jobs or DEFAULT_JOBS) <= order.local_jobs:
        return
    here = f"At most {counted(order.local_jobs, 'task')} at a time here."
    if problem := obstacle(pair) or anyio.run(absence, pair):
        yield f"{problem} {here if order.local_jobs else 'Nothing is built here.'} `--local-jobs {jobs}` changes that."
    elif order.local_jobs:
        yield f"{here} The rest run under workers' logins."
    else:
        yield "Every task goes to a worker, and runs under that one's logins."
