"""Skipped tests. Each fixture is what a real runner printed for one test that passes and two that are skipped."""

from pathlib import Path

import pytest

from bridge.core.tasks import skips

OUTPUTS = {path.stem: path.read_text() for path in (Path(__file__).parent / "fixtures" / "runners").iterdir()}


@pytest.mark.parametrize("runner", sorted(OUTPUTS))
def test_skipped_tests_are_counted_as_each_runner_prints_them(runner):
    assert skips.count(OUTPUTS[runner]) == 2


def test_the_runs_of_one_check_add_up_also_behind_a_packages_name():
    named = [f"packages/a test: {line}" for name in ("jest", "vitest", "mocha") for line in OUTPUTS[name].splitlines()]
    assert skips.count("\n".join([*named, OUTPUTS["pytest"], OUTPUTS["cargo"]])) == 10


def test_none_skipped_is_not_the_same_as_not_known():
    assert skips.count("3 passed in 0.04s\n") == skips.count("no tests ran in 0.01s\n") == 0
    assert skips.count("ok  \texample.com/a\t0.003s\n") is None
    assert skips.count("mypy....(no files to check)Skipped\n3 skipped files\n") is None
