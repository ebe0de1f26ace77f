"""A run checks each commit once."""

from bridge.core.tasks import jobs
from protocol import control
from protocol.events.files import CheckFinished, CheckStarted
from protocol.events.tasks import Check
from tests.core.driver import TESTS
from tests.core.files import is_check

SETUP = Check("setup", "sync", "setup")


def at_base(pair):
    return [run.task for run in pair.found(CheckFinished, purpose="baseline")]


def test_tasks_that_start_together_check_their_base_once_and_later_ones_trust_the_merge(pair):
    pair.run("a", "b", "c", "d<c", checks=(SETUP, TESTS), jobs=3)
    for task in ("t1", "t2", "t3", "t4"):
        pair.finish(task)
    assert at_base(pair) == ["t1"]
    assert [len(pair.found(CheckFinished, purpose=each, label="tests")) for each in ("proof", "merge")] == [4, 4]
    assert len(pair.found(CheckFinished, purpose="setup")) == 4


def test_nobody_is_asked_for_anything_until_the_one_check_of_the_base_has_passed(pair):
    pair.held = is_check
    pair.run("a", "b")
    pair.note(CheckStarted("t1", "tests", "", "", "baseline"))
    assert [job.task for job in jobs.due(pair.state, pair.now)] == ["t1"] and not pair.get("t2").actor


def test_a_task_checks_the_base_itself_if_the_one_that_began_to_is_cancelled(pair):
    pair.held = is_check
    pair.run("a", "b")
    pair.note(CheckStarted("t1", "tests", "", "", "baseline"))
    pair.held = lambda job: is_check(job) and job.task == "t1"
    pair.do(control.CancelTask("t1"))
    assert at_base(pair) == ["t2"] and pair.get("t2").actor


def test_a_failure_is_not_shared(pair):
    pair.files.check = lambda check, tree: False
    pair.run("a", "b")
    assert set(at_base(pair)) == {"t1", "t2"} and pair.waiting() == ["red_base", "red_base"]


def test_a_commit_of_the_persons_is_checked(pair):
    pair.run("a", "b", jobs=1)
    pair.held = lambda job: isinstance(job, jobs.Prepare)
    pair.finish("t1")
    pair.files.branches["night"] = pair.files.on_top(pair.files.branches["night"], {"theirs.py": "BUG"})
    pair.held = lambda job: False
    pair.wait(0)
    assert pair.waiting() == ["red_base"]


def test_what_the_checks_leave_behind_is_no_work_of_a_task_that_skipped_them(pair):
    def writes_a_report(check, tree):
        tree["junit.xml"] = "report"
        return True

    pair.files.check = writes_a_report
    pair.run("a", "b", "c<b")
    for task in ("t1", "t2", "t3"):
        pair.finish(task, {f"{task}.py": "new", "junit.xml": "The builder ran the tests."})
    assert at_base(pair) == ["t1"] and len(pair.state.tasks) == 0
    assert "junit.xml" not in pair.files.snapshots[pair.files.branches["night"]]


def test_once_a_task_has_stopped_at_its_checks_the_base_is_checked_again(pair):
    pair.run("a", "b", jobs=1)
    pair.files.check = lambda check, tree: False
    while not pair.get("t1").parked:
        pair.build(task="t1")
    assert pair.get("t2").parked == "red_base" and not pair.get("t2").crew.sessions
