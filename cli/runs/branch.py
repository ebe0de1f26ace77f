"""What a run does to its branch before any task joins it."""

import time
from collections.abc import Iterator

from bridge.system import client
from bridge.views.phrases import counted, listed
from cli.runs.proposal import Proposal
from protocol.errors import Refused
from protocol.events.branches import ResetEnded, ResetIntended
from store.reader import FOLLOW_SECONDS, Log


def briefing(proposal: Proposal) -> Iterator[str]:
    if proposal.has_new_tasks and (checks := proposal.preview.remembered):
        yield f"As last time: {'; '.join(f'{check.label}: `{check.command}`' for check in checks)}."
    if (reset := proposal.preview.reset) is None:
        return
    tasks = list(dict.fromkeys(carry.task.id for carry in reset.carries if carry.task))
    own = sum(carry.task is None for carry in reset.carries)
    carried = listed([*tasks, *([f"{counted(own, 'commit')} of yours"] if own else [])])
    start = f"{reset.branch} starts again from {reset.new[:12]}"
    if reset.why == "taken":
        yield f"You have taken all its work, so {start}." if reset.old else f"The branch {start}."
    else:
        without = f", without {listed(proposal.order.drop)}" if proposal.order.drop else ""
        then = f" Then {carried} will be checked and merged again." if carried else ""
        yield f"The branch {start}{without}.{then}"


def await_reset(proposal: Proposal) -> str:
    """Says where the old tip is kept, if it is. Refused if the branch should have moved, and has not."""
    reset, pair = proposal.preview.reset, proposal.pair
    if reset is None or not (proposal.order.drop or proposal.order.rebase):
        return ""
    while not (end := end_of(proposal)):
        if pair.killed:
            raise Refused("killed", f"The pair was stopped before {reset.branch} had moved: give the command again.")
        with client.connect(pair):  # It starts the daemon, if that has died.
            time.sleep(FOLLOW_SECONDS)
    if end.error:
        raise Refused(
            "branch_unmoved", f"The branch {end.branch} stays as it was: {end.error}. Give the command again."
        )
    return f"The old tip of {end.branch} is kept as {end.kept}." if end.kept else ""


def end_of(proposal: Proposal) -> ResetEnded | None:
    """One with nothing to say, if the daemon saw no need for a reset after all."""
    branch = proposal.terms.into
    with Log(proposal.pair.log) as log:
        records = log.select(ResetIntended, ResetEnded, after=proposal.state.seq)
        last = [ResetEnded(branch), *(record.event for record in records if record.event.branch == branch)][-1]
    return last if isinstance(last, ResetEnded) else None
