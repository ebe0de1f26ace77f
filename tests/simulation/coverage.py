"""What the storms are meant to reach. A fault that never fires proves nothing."""

from bridge.core.holds import HOLDS
from tests.simulation import forge
from tests.simulation.run import simulated
from tests.simulation.world import HAZARDS

# Besides the hazards and the person's acts.
PATHS = (
    "push by socket", "push by channel", "early reset", "late reset", "turn meets a limit", "hook left in the spool",
    "acknowledged input dropped", "input forgotten in a crash", "send that passes a hold", "snapshot",
    "replay compared", "refused budget_paused", "refused busy_reject", "sender.woken", "quota.probe_failed",
    "message.sent steer", "message.requeued", "message.reminded", "message.queued continuation",
    "message.queued slowdown", "message.queued handoff", "message.delivered get_messages",
    "message.delivered transcript", "resume.tombstoned resumed", "budget.recovered trial", "task.ended approved",
    "review.verdict changes_requested", "task.nudged", "task.passed",
    "turn meets outage", "turn meets login", "attention.raised outage", "outage.probed", "outage.answered",
    "ACP turn", "attention.raised doubt", "alert.settled sent",
    "team of 3", "team of 4", "Claude started headless", "Claude resumed headless", "session.died", "branch moved",
    "merge.failed", "task.rebased", "task.checks_voided", "task.left_out", "review.voided", "task.ended accepted",
    "task.parked plan", "task.parked unsettled", "task.parked dependency", "task.parked merge_blocked",
    "branch.reset_ended", "task.carried", "task.dropped", "merge.began behind", "merge.queued without", "check.reused",
    "task.parked red_base", "task.job_cut", "task.sent_back", "task.parked no_change", "task.parked too_big",
    "old_tests.ran passed", "old_tests.ran failed", "task.ignored_files",
    "run.ended approved", "run.ended deadline", "run.ended interrupted", "turn begun with 3 of a run's tasks at work",
    *(f"message.held {hold}" for hold in HOLDS if hold != "restart"),
)  # fmt: skip


def expected():
    with simulated(0) as world:
        return (*HAZARDS, *world.person.acts, *PATHS, *forge.PATHS)


def missed(counts):
    return [name for name in expected() if not counts[name]]
