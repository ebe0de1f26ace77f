from collections import Counter

import pytest

from bridge.core.holds import HOLDS
from tests.simulation.__main__ import main
from tests.simulation.run import run_seeds, simulated
from tests.simulation.world import HAZARDS

CHUNK_SEEDS = 100
# Paths that a storm is meant to reach, besides the hazards and the person's acts.
PATHS = (
    "push by socket", "push by channel", "early reset", "late reset", "turn meets a limit", "hook left in the spool",
    "acknowledged input dropped", "input forgotten in a crash", "send that passes a hold", "snapshot",
    "replay compared", "refused budget_paused", "refused busy_reject", "sender.woken", "quota.probe_failed",
    "message.sent steer", "message.requeued", "message.reminded", "message.queued continuation",
    "message.queued slowdown", "message.queued handoff", "message.delivered get_messages",
    "message.delivered transcript", "resume.tombstoned resumed", "budget.recovered trial", "task.ended approved",
    "review.verdict changes_requested", "task.nudged", "task.passed", "builder judges its own work",
    *(f"message.held {hold}" for hold in HOLDS if hold != "restart"),
)  # fmt: skip


def acts():
    with simulated(0) as world:
        return list(world.person.acts)


@pytest.mark.parametrize("first", range(0, 3 * CHUNK_SEEDS, CHUNK_SEEDS))
def test_every_invariant_holds_and_every_fault_fires(first):
    counts, failures, _ = run_seeds(range(first, first + CHUNK_SEEDS))
    assert not failures, f"See it with: python -m tests.simulation --seed {min(failures)}"
    assert [name for name in (*HAZARDS, *acts(), *PATHS) if not counts[name]] == []


def test_a_seed_repeats_itself_whatever_ran_before_it():
    alone = run_seeds([7], tracing=True)[2]
    assert len(alone) > 100
    assert run_seeds([8, 7], tracing=True)[2] == alone != run_seeds([8], tracing=True)[2]


def test_a_trace_changes_nothing():
    assert run_seeds([3], tracing=True)[0] == run_seeds([3])[0] != Counter()


def test_one_seed_prints_its_trace_and_counts(capsys):
    assert main(["--seed", "7"]) == 0
    output = capsys.readouterr().out
    assert "the faults stop" in output and "1  log.created" in output and "1 seeds, 0 failed" in output
