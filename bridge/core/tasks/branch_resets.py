"""What comes of the job that starts a branch again. `admission.resets` says when that is done.

Nothing depends on its success. A task that carries a commit which the branch still has ends with that very commit.
"""

from bridge.core import inbox
from bridge.core.pulls import effects
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import jobs, results
from protocol.events.branches import ResetEnded
from protocol.events.pulls import BranchFollowed

CAUSES = {"stale": "somebody moved it meanwhile", "checked_out": "it is checked out"}
ORDERS = {"rebase": "rebased", "drop": "rebuilt", "forge": "started again from its merged pull request"}


def conclude(state: State, job: jobs.ResetBranch, result: results.JobResult) -> Steps:
    why = state.board.resets[job.branch].why
    pull = state.forge.pull_for(job.branch) if why == "forge" else None
    if isinstance(result, results.Moved) and result.how == "moved":
        yield ResetEnded(job.branch, kept=result.kept)
        if pull:
            yield BranchFollowed(pull.branch, job.new)
        return
    error = CAUSES[result.how] if isinstance(result, results.Moved) else getattr(result, "text", "").rstrip(".")
    yield ResetEnded(job.branch, error=error)
    if pull:
        cause = f"{pull.name} has new commits, and your branch {job.branch} cannot follow them: {error}."
        yield from effects.block(state, pull, "diverged", f"{cause} Mend that, or pull and push it. Then continue.")
    elif why in ORDERS:
        text = f"The branch {job.branch} was not {ORDERS[why]}: {error}. Nothing is lost. Give the command again."
        yield from inbox.put(state, "failed", text, subject=job.branch)
