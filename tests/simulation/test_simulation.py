import contextlib
from collections import Counter

from tests.simulation import coverage
from tests.simulation.__main__ import main
from tests.simulation.run import failure_of, run_seeds

SEEDS = 40


def test_every_invariant_holds_and_nearly_every_fault_fires():
    """A long run demands all of them."""
    counts, failures, _ = run_seeds(range(SEEDS))
    assert not failures, f"See it with: python -m tests.simulation --seed {min(failures)}"
    assert len(missed := coverage.missed(counts)) < len(coverage.expected()) / 5, missed


def test_a_seed_repeats_itself_whatever_ran_before_it():
    alone = run_seeds([6], tracing=True)[2]
    assert len(alone) > 100
    assert run_seeds([3, 6], tracing=True)[2] == alone != run_seeds([3], tracing=True)[2]


def test_a_trace_changes_nothing():
    assert run_seeds([1], tracing=True)[0] == run_seeds([1])[0] != Counter()


def test_one_seed_prints_its_trace_and_counts(capsys):
    assert main(["--seed", "6"]) == 0
    output = capsys.readouterr().out
    assert "the faults stop" in output and "1  log.created" in output and "1 seeds, 0 failed" in output


def test_each_run_takes_new_seeds_and_says_how_to_repeat_them(capsys):
    def output_of(*arguments):
        main(list(arguments))
        return capsys.readouterr().out

    first, second = (output_of("--seeds", "1", "--jobs", "1") for _ in range(2))
    assert first.splitlines()[0] != second.splitlines()[0]
    again = first.splitlines()[0].partition("tests.simulation ")[2]
    assert output_of(*again.split(), "--jobs", "1") == first


def test_a_seed_that_never_ends_fails_and_says_where():
    def go_round(_):
        while True:
            with contextlib.suppress(Exception):
                sum(range(1000))

    kind, text = failure_of(go_round, None, seconds=0.01)
    assert kind == "hang" and "in go_round" in text
