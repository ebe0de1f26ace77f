"""A fault that is not the work's costs no builder's turn."""

import pytest
from msgspec.structs import replace

from bridge.core import commands
from bridge.core.tasks import check_output, jobs, results, retries
from bridge.core.tasks.outcomes import Conclude
from bridge.views.task_words import cautions
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import AgentJoined
from protocol.events.attention import AttentionRaised
from protocol.events.files import CheckFinished, ChecksFailed, JobRetried, MergeFailed
from protocol.events.runs import RunEnded
from protocol.events.tasks import Check, TaskStarted
from tests.core.driver import NIGHT, TESTS
from tests.core.files import is_check

SETUP = Check("setup", "uv sync", "setup")
FLAKY = "Check tests is flaky: it failed, and then passed on the same files."


def entry(pair):
    [found] = pair.state.inbox.values()
    return found.text


def fails(pair, times):
    """The next runs of a check, whatever the files."""
    left = [False] * times
    pair.files.check = lambda check, tree: left.pop() if left else True


def commit_by_hand(pair):
    """The next task then starts on a commit that no check has seen."""
    pair.files.branches["night"] = pair.files.on_top(pair.files.branches["night"], {"theirs.py": "new"})


def answers(pair, *outcome):
    """Every check ends so."""

    def runcheck(job, files, directory=None):
        return results.Checked(*outcome, 1, files.snapshot)

    pair.files.runcheck = runcheck


def test_a_backlog_that_is_red_at_its_base_stops_before_a_token_and_shows_the_output(pair):
    answers(pair, "failed", 1, "\x1b[31m" + "noise\n" * 500 + "no server on port 5432\x1b[0m\n")
    pair.run("a", "b", "c", jobs=1)
    assert [(end.reason, end.stalled) for end in pair.found(RunEnded)] == [("red_base", True)]
    assert (pair.found(AgentJoined, task="t1"), len(pair.found(TaskStarted))) == ([], 1)
    assert (
        "`pytest`" in entry(pair) and "--red-base" in entry(pair) and entry(pair).endswith("\nno server on port 5432")
    )


def test_the_same_command_goes_on_with_a_corrected_check(pair):
    pair.files.check = lambda check, tree: check == TESTS
    pair.run("a", "b", checks=(Check("tests", "pytset"),))
    pair.run("a", "b")
    assert (pair.waiting(), pair.is_woken("codex-t1"), pair.is_woken("codex-t2")) == ([], True, True)


def test_a_registered_check_that_is_corrected_reaches_the_tasks_that_it_stopped(pair):
    pair.files.check = lambda check, tree: check == TESTS
    pair.do(control.AddCheck(Check("tests", "pytset")))
    pair.run("a", "b", "c", checks=())
    pair.do(control.AddCheck(TESTS))
    pair.run("a", "b", "c", checks=())
    assert pair.waiting() == [] and {task.checks for task in pair.state.tasks.values()} == {(TESTS,)}


def test_the_same_command_starts_from_the_fix_that_the_person_has_committed(pair):
    pair.files.head = pair.files.keep({"a.py": "BUG"})
    pair.run("a", "b", "c")
    assert pair.waiting() == ["red_base", "red_base"]
    pair.files.head = fixed = pair.files.keep({"a.py": "mended"})
    pair.run("a", "b", "c")
    assert [pair.get(task).place.base for task in ("t1", "t2")] == [fixed, fixed]
    for task in ("t1", "t2", "t3"):
        pair.finish(task)
    assert pair.files.snapshots[pair.files.branches["night"]].keys() == {"a.py", "b.py", "c.py"}


def test_with_red_base_tasks_go_one_at_a_time_until_the_branch_is_green(pair):
    pair.files.head = pair.files.keep({"a.py": "BUG"})
    pair.run("a", "b", "c")
    pair.do(control.CancelTask("t2"))
    pair.run("a", "c", "d", terms=replace(NIGHT, red_base=True), jobs=3)
    assert (pair.waiting(), list(pair.state.board.working)) == ([], ["t1"])
    assert "before any work on this task: failed" in pair.build(task="t1")
    assert list(pair.state.board.working) == ["t1"]
    pair.review(task="t1")
    assert list(pair.state.board.working) == ["t3", "t4"]


def test_a_single_task_may_start_red_and_the_person_sees_why_it_gave_up(pair):
    answers(pair, "failed", 1, "no server on port 5432")
    pair.run("a")
    for _ in range(5):
        pair.build(task="t1")
    assert entry(pair).endswith(
        "5 times in a row. Check tests fails, as it did before the work:\nno server on port 5432"
    )


@pytest.mark.parametrize(
    ("status", "output"),
    [(127, "sh: 1: pytset: not found"), (1, "/usr/bin/python3: No module named pytest"),
     (2, "error: Failed to spawn: `pytest`"), (1, 'npm error Missing script: "tset"')],
)  # fmt: skip
def test_but_not_with_a_check_that_cannot_run(pair, status, output):
    answers(pair, "failed", status, output)
    pair.add()
    assert (pair.waiting(), pair.is_woken("codex")) == (["check_unavailable"], False) and entry(pair).endswith(output)
    pair.do(control.StartRun(tasks=("t1",), terms=replace(pair.task.terms, red_base=True)))
    assert (pair.waiting(), pair.is_woken("codex")) == ([], True)


def test_a_test_of_a_module_that_is_still_to_be_written_did_run():
    assert not check_output.could_not_run(2, "E   ModuleNotFoundError: No module named 'calc'")


def test_a_flake_costs_no_turn_and_the_reviewer_and_the_report_hear_of_it(pair):
    pair.run("a")
    fails(pair, 1)
    pair.build(task="t1")
    assert FLAKY in pair.review(task="t1")
    assert pair.found(ChecksFailed) == [] and list(cautions(pair.views()[0])) == [FLAKY]


def test_a_flake_at_the_merge_is_tried_again_in_a_new_tree(pair):
    pair.run("a", checks=(SETUP, TESTS))
    pair.build(task="t1")
    outcomes = [True, True, False, True]
    pair.files.check = lambda check, tree: outcomes.pop()
    pair.review(task="t1")
    assert [run.label for run in pair.found(CheckFinished, purpose="merge")] == ["setup", "tests"] * 2
    assert pair.found(MergeFailed) == [] and list(cautions(pair.views()[0])) == [FLAKY]


def test_two_checks_may_write_the_same_report_at_the_merge(pair):
    pair.files.check = lambda check, tree: tree.update({"junit.xml": check.label}) is None
    pair.run("a", checks=(TESTS, Check("more", "pytest more")))
    pair.finish("t1")
    assert pair.found(MergeFailed) == [] and "junit.xml" not in pair.files.snapshots[pair.files.branches["night"]]


def test_a_flake_at_the_base_does_not_stop_the_night(pair):
    fails(pair, 2)
    pair.run("a", "b", jobs=1)
    pair.build(task="t1")
    pair.held = lambda job: job.task == "t2"
    pair.review(task="t1")
    commit_by_hand(pair)
    fails(pair, 4)
    waits = []
    pair.held = lambda job: waits.append(retries.seconds_before(pair.state, job)) if is_check(job) else False
    pair.wait()
    assert waits == [0, 0, 15, 60, 240] and (pair.waiting(), pair.is_woken("codex-t2")) == ([], True)


def test_a_base_that_fails_in_mid_night_holds_up_one_task_until_the_checks_pass_for_another(pair):
    pair.run("a", "b", "c", jobs=1)
    pair.held = lambda job: job.task != "t1"
    pair.finish("t1")
    commit_by_hand(pair)
    fails(pair, 5)
    pair.held = lambda job: job.task == "t3"
    pair.wait()
    assert pair.waiting() == ["red_base"] and "passed on night earlier" in entry(pair)
    pair.held = lambda job: False
    pair.wait()
    pair.finish("t3")
    pair.finish("t2")
    assert [end.reason for end in pair.found(RunEnded)] == ["approved"]


@pytest.mark.parametrize(
    ("check", "output"),
    [(TESTS, f"Cannot connect.\n[{check_output.NO_ANSWER} 5432.]"), (SETUP, "npm error code E503")],
    ids=["service", "registry"],
)
def test_a_server_that_goes_down_under_the_work_costs_no_turn(pair, check, output):
    pair.run("a", "b", checks=(SETUP, TESTS))
    pair.build(task="t1")
    runs, waits = pair.files.runcheck, []

    def with_the_server_down(job, files, directory=None):
        if job.check != check:
            return runs(job, files, directory)
        waits.append(retries.seconds_before(pair.state, job))
        return results.Checked("failed", 1, output, 1)

    pair.files.runcheck = with_the_server_down
    pair.review(task="t1")
    assert (waits[:3], sum(waits) // 60, pair.waiting()) == ([0, 15, 120], 58, ["check_unavailable"])
    assert entry(pair).endswith(output)
    pair.files.runcheck = runs
    pair.finish("t2")
    assert pair.found(MergeFailed) == [] and [end.reason for end in pair.found(RunEnded)] == ["approved"]


@pytest.mark.parametrize(
    ("check", "output"),
    [(TESTS, f"[{check_output.NO_ANSWER} 5432.]"), (SETUP, "npm error code E503"), (SETUP, "No space left on device")],
    ids=["service", "registry", "disk"],
)
def test_half_an_hour_without_what_worked_earlier_ends_no_night(pair, check, output):
    pair.run("a", "b<a", "c<a", checks=(SETUP, TESTS), no_input=True)
    pair.build(task="t1")
    runs, waited = pair.files.runcheck, {"t2": 0, "t3": 0}

    def for_a_while(job, files, directory=None):
        if job.task in waited and job.check == check:
            waited[job.task] += retries.seconds_before(pair.state, job)
            if waited[job.task] < 1800:
                return results.Checked("failed", 1, output, 1)
        return runs(job, files, directory)

    pair.held = lambda job: job.task != "t1"
    pair.review(task="t1")
    commit_by_hand(pair)
    pair.files.runcheck = for_a_while
    pair.held = lambda job: is_check(job) and pair.get(job.task).place.tries.outages == 5
    pair.wait()
    pair.restart()
    assert pair.waiting() == ["service_down"] and entry(pair).endswith(output)
    pair.held = lambda job: False
    pair.wait()
    assert (pair.waiting(), len(pair.found(AttentionRaised))) == ([], 1)
    pair.finish("t2")
    pair.finish("t3")
    assert [end.reason for end in pair.found(RunEnded)] == ["approved"]


def test_a_registry_that_has_never_answered_stops_the_run_in_two_minutes(pair):
    answers(pair, "failed", 1, "npm error code ENOTFOUND")
    pair.run("a", "b", checks=(SETUP, TESTS), jobs=1)
    assert (len(pair.found(JobRetried)), [end.reason for end in pair.found(RunEnded)]) == (2, ["setup_failed"])


def test_no_server_is_waited_for_past_the_deadline(pair):
    pair.run("a", until=pair.now + 60)
    pair.build(task="t1")
    answers(pair, "failed", 1, f"[{check_output.NO_ANSWER} 5432.]")
    pair.held = is_check
    pair.review(task="t1")
    pair.wait(61)
    pair.held = lambda job: False
    pair.wait()
    assert (pair.found(JobRetried), [end.reason for end in pair.found(RunEnded)]) == ([], ["deadline"])


def test_models_get_no_colours_and_only_the_end_of_a_check_that_passed(pair):
    answers(pair, "passed", 0, "\x1b[32m.\x1b[0m" * 8000 + "\n10%\r100%\n\x1b[1m8000 passed\x1b[0m\n")
    pair.add()
    pair.build()
    told = pair.review()
    assert "\n100%\n8000 passed" in told and "\x1b" not in told and told.count(".") < 600


def test_a_corrected_set_up_runs_in_a_worktree_that_exists_once_its_builder_is_at_rest(pair):
    pair.run("a", checks=(SETUP, TESTS))
    pair.begin("codex-t1")
    ran = []
    pair.files.check = lambda check, tree: ran.append(check.command) or True
    pair.run("a", checks=(replace(SETUP, command="uv sync --all-extras"), TESTS))
    assert ran == []
    pair.do(commands.ReportDone("codex-t1", "t1", "Done."))
    pair.end("codex-t1")
    assert ran == ["uv sync --all-extras", "pytest"]


def test_a_job_that_is_cut_again_and_again_goes_to_the_person(pair):
    pair.held = is_check
    pair.run("a")
    for number in range(2 * retries.CUTS - 1):
        assert pair.waiting() == []
        if number == retries.CUTS - 1:  # A result starts the count again.
            [job] = jobs.due(pair.state, pair.now)
            pair.do(Conclude(job, results.Checked("failed", 1, "", 1, job.files.snapshot)))
        pair.do(commands.StartDaemon(pid=1, version="test", pair_id="pair", salt="salt", secret="secret"))
    assert pair.waiting() == ["check_unavailable"] and "check tests (`pytest`)" in entry(pair)


def test_a_task_merges_by_itself_once_its_branch_is_no_longer_checked_out(pair):
    pair.run("a")
    pair.files.checked_out.add("night")
    pair.finish("t1")
    pair.wait(240)
    assert pair.waiting() == ["merge_blocked"]
    pair.files.checked_out.clear()
    pair.wait()
    assert (pair.waiting(), [end.reason for end in pair.found(RunEnded)]) == ([], ["approved"])


def test_a_note_during_the_merge_goes_to_the_builder_and_is_refused_once_the_branch_may_have_moved(pair):
    pair.run("a")
    pair.held = lambda job: isinstance(job, jobs.CheckCandidate)
    pair.finish("t1")
    pair.do(control.NoteTask("t1", "Keep the old flag."))
    pair.held = lambda job: isinstance(job, jobs.MoveBranch)
    told = pair.build(task="t1")
    assert "the person has changed what is asked" in told and "Keep the old flag." in told
    assert "Keep the old flag." in pair.review(task="t1")
    with pytest.raises(Refused, match="is being merged"):
        pair.do(control.NoteTask("t1", "Too late."))
