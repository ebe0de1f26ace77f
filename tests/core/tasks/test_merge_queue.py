"""Candidates are checked side by side, each on top of those ahead, and the branch moves in their order."""

import pytest
from msgspec.structs import replace

from bridge.core.tasks import jobs
from bridge.core.tasks.outcomes import Begin, Conclude
from protocol import control
from protocol.events.agents import Access
from protocol.events.files import MergeFailed
from protocol.events.tasks import TaskEnded
from tests.core.driver import NIGHT


def queue_up(pair, *changes, terms=NIGHT, **options):
    """Each task is approved with its change, and no check of a merge has ended."""
    pair.run(*(f"spec{number}" for number in range(len(changes))), jobs=len(changes), terms=terms, **options)
    pair.held = lambda job: isinstance(job, jobs.CheckCandidate)
    for number, change in enumerate(changes, 1):
        pair.finish(f"t{number}", change)


def being_checked(pair):
    """By task, what its candidate holds beyond the project's first files."""
    due = (job for job in jobs.due(pair.state, pair.now) if isinstance(job, jobs.CheckCandidate))
    return {job.task: "".join(sorted(p for p in pair.files.snapshots[job.candidate] if "." not in p)) for job in due}


def end_check(pair, task):
    """With the second run that a failure gets."""
    candidate = pair.get(task).candidate.id
    while job := next((j for j in jobs.due(pair.state, pair.now) if getattr(j, "candidate", "") == candidate), None):
        pair.do(Begin(job), Conclude(job, pair.files.do(job)))


def merged(pair):
    return [end.task for end in pair.found(TaskEnded) if end.commit]


def let_go(pair):
    pair.held = lambda job: False
    pair.wait(0)


def x_and_y_clash(check, tree):
    return not {"x", "y"} <= tree.keys()


def test_all_are_checked_at_once_and_the_branch_moves_in_their_order(pair):
    queue_up(pair, {"x": "1"}, {"y": "1"}, {"z": "1"})
    assert being_checked(pair) == {"t1": "x", "t2": "xy", "t3": "xyz"}
    assert len({job.slot for job in jobs.due(pair.state, pair.now)}) == 3
    end_check(pair, "t3")
    end_check(pair, "t2")
    assert pair.files.branches == {}
    end_check(pair, "t1")
    assert merged(pair) == ["t1", "t2", "t3"]


def test_one_that_fails_goes_back_alone_and_those_behind_go_on_without_it(pair):
    pair.files.check = x_and_y_clash
    queue_up(pair, {"x": "1"}, {"y": "1"}, {"z": "1"}, {"w": "1"})
    end_check(pair, "t3")
    assert being_checked(pair) == {"t1": "x", "t2": "xy", "t4": "wxy"}
    end_check(pair, "t2")
    assert being_checked(pair) == {"t1": "x", "t3": "xz", "t4": "wxz"} and not pair.found(MergeFailed)
    let_go(pair)
    assert merged(pair) == ["t1", "t3", "t4"] and [each.task for each in pair.found(MergeFailed)] == ["t2"]
    assert "on the merged result: failed" in pair.build(task="t2")


@pytest.mark.parametrize("second", [{"y": "1"}, {"x": "2"}, {"x": "1"}], ids=["fails", "conflicts", "adds nothing"])
def test_nobody_is_blamed_for_a_clash_with_a_task_that_is_never_merged(pair, second):
    pair.files.check = x_and_y_clash
    queue_up(pair, {"x": "1"}, second)
    if "t2" in being_checked(pair):
        end_check(pair, "t2")
    assert pair.get("t2").step == "merging" and pair.waiting() == []
    pair.do(control.CancelTask("t1"))
    let_go(pair)
    assert merged(pair) == ["t2"] and not pair.found(MergeFailed)
    assert pair.files.snapshots[pair.files.branches["night"]] == {"a.py": "old", "test_a.py": "old", **second}


def test_a_conflict_with_one_ahead_goes_to_the_builder_once_that_is_merged_and_holds_up_nobody(pair):
    queue_up(pair, {"x": "1"}, {"x": "2"}, {"z": "1"})
    assert being_checked(pair) == {"t1": "x", "t3": "xz"}
    let_go(pair)
    assert merged(pair) == ["t1", "t3"] and "conflict markers in x" in pair.build(task="t2")


def test_one_that_adds_nothing_to_those_ahead_is_put_to_the_person(pair):
    queue_up(pair, {"x": "1"}, {"x": "1"})
    let_go(pair)
    assert merged(pair) == ["t1"] and pair.waiting() == ["no_change"]


def test_when_the_person_moves_the_branch_the_whole_line_starts_again(pair):
    queue_up(pair, {"x": "1"}, {"y": "1"})
    end_check(pair, "t2")
    pair.files.branches["night"] = pair.files.on_top(pair.files.head, {"p": "theirs"})
    end_check(pair, "t1")
    assert being_checked(pair) == {"t1": "px", "t2": "pxy"} and merged(pair) == []


def test_the_line_outlives_the_daemon(pair):
    queue_up(pair, {"x": "1"}, {"y": "1"})
    pair.restart()
    assert being_checked(pair) == {"t1": "x", "t2": "xy"}


def test_with_serial_checks_one_candidate_is_made_at_a_time(pair):
    queue_up(pair, {"x": "1"}, {"y": "1"}, terms=replace(NIGHT, access=Access("sandbox", serial_checks=True)))
    assert being_checked(pair) == {"t1": "x"}
    end_check(pair, "t1")
    assert being_checked(pair) == {"t2": "xy"}


def test_a_task_keeps_its_job_while_it_is_in_line(pair):
    pair.run("a", "b", "c", jobs=2)
    pair.held = lambda job: isinstance(job, jobs.CheckCandidate)
    pair.finish("t1")
    pair.finish("t2")
    assert being_checked(pair).keys() == {"t1", "t2"} and not pair.get("t3").has_begun


def test_tasks_with_no_branch_to_join_do_not_lie_on_each_other(pair):
    queue_up(pair, {"x": "1"}, {"y": "1"}, terms=replace(NIGHT, into=""))
    assert being_checked(pair) == {"t1": "x", "t2": "y"}
