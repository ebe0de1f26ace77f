"""Many tasks at once: their order, the merge queue, and the run that sees them through."""

import pytest
from msgspec.structs import replace

from bridge.core import commands, sessions
from bridge.core.pair import FOUNDERS
from bridge.core.pending_work import work_owed
from bridge.core.tasks import jobs
from bridge.core.tasks.results import Failed
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import Access, AgentJoined
from protocol.events.runs import RunEnded
from protocol.events.tasks import Check, Limits, TaskAdded, TaskEnded
from protocol.settings import Tier
from tests.core.driver import CRITERIA, NIGHT, TESTS


def running(pair):
    return [task.id for task in pair.state.tasks.values() if task.running]


def night(pair):
    return pair.files.snapshots[pair.files.branches["night"]]


def stops(pair):
    return [(end.reason, end.stalled) for end in pair.found(RunEnded)]


def stick(pair, task):
    for _ in range(2):
        pair.idle_turn(pair.get(task).actor)


def test_a_backlog_runs_two_at_a_time_in_the_order_of_its_dependencies(pair):
    pair.run("a", "b<a", "c", "d")
    assert running(pair) == ["t1", "t3"]
    pair.build(task="t1")
    assert (pair.get("t1").actor, running(pair)) == ("claude-t1", ["t1", "t3"])
    pair.review(task="t1")
    assert running(pair) == ["t2", "t3"] and "a.py" in pair.files.trees["/t2"] and "/t1" not in pair.files.trees
    for task in ("t3", "t2", "t4"):
        assert not pair.is_woken("claude") and not pair.is_woken("codex")
        pair.finish(task)
    assert {"b.py", "c.py", "d.py"} < night(pair).keys()
    assert (stops(pair), list(pair.state.agents)) == ([("approved", False)], ["claude", "codex"])
    assert not work_owed(pair.state, pair.now)


def test_a_conflict_goes_back_to_the_builder_on_the_new_tip_and_is_reviewed_again(pair):
    pair.run("a", "b")
    pair.finish("t1", {"a.py": "one"})
    pair.finish("t2", {"a.py": "two"})
    assert "conflict markers in a.py" in pair.build(task="t2", files={"b.py": "I forgot."})
    assert "still have conflict markers" in pair.build(task="t2", files={"a.py": "both"})
    assert night(pair)["a.py"] == "one"
    pair.review(task="t2")
    assert night(pair)["a.py"] == "both"


def test_two_tasks_that_pass_alone_and_fail_together_never_reach_the_branch_so(pair):
    pair.files.check = lambda check, tree: not {"x", "y"} <= tree.keys() or "z" in tree
    pair.run("a", "b")
    pair.finish("t1", {"x": ""})
    pair.finish("t2", {"y": ""})
    assert "y" not in night(pair)
    assert "on the merged result: failed" in pair.build(task="t2", files={"z": ""})
    pair.review(task="t2")
    assert {"x", "y", "z"} < night(pair).keys()


def test_the_branch_moves_for_one_task_at_a_time_and_a_moved_branch_gets_a_new_candidate(pair):
    pair.run("a", "b")
    pair.held = lambda job: isinstance(job, jobs.MoveBranch)
    pair.finish("t1")
    pair.finish("t2")
    assert [type(job) for job in jobs.due(pair.state, pair.now)] == [jobs.MoveBranch]
    with pytest.raises(Refused, match="being merged"):
        pair.do(control.CancelTask("t1"))
    pair.files.branches["night"] = pair.files.keep({"a.py": "old", "mine.py": "the person's"})
    pair.held = lambda job: False
    pair.wait(0)
    assert {"mine.py", "b.py"} < night(pair).keys() and night(pair)["a.py"] != "old"


def test_a_branch_that_is_checked_out_waits_for_the_person(pair):
    pair.run("a")
    pair.files.checked_out.add("night")
    pair.finish("t1")
    pair.wait(300)
    assert (pair.files.branches, stops(pair)) == ({}, [("merge_blocked", True)])
    pair.files.checked_out.clear()
    pair.do(control.Continue())
    assert stops(pair)[-1] == ("approved", False)


def test_a_stuck_task_parks_alone_and_the_run_goes_on_once_it_is_settled(pair):
    pair.run("a", "b<a", "c", jobs=1)
    stick(pair, "t1")
    assert running(pair) == ["t3"] and not sessions.is_wanted(pair.state, "codex-t1")
    pair.finish("t3")
    assert (stops(pair), pair.waiting(), work_owed(pair.state, pair.now)) == ([("no_report", True)], ["no_report"], "")
    pair.do(control.Continue())
    assert work_owed(pair.state, pair.now)
    pair.finish("t1")
    pair.finish("t2")
    assert stops(pair)[-1] == ("approved", False)


@pytest.mark.parametrize("no_input", [False, True])
def test_a_question_makes_room_and_its_answer_waits_for_a_place(pair, no_input):
    pair.run("a", "b", "c", jobs=1, no_input=no_input)
    asked = []
    for task in ("t1", "t2"):
        pair.begin(name := pair.get(task).actor)
        asked.append(pair.do(commands.Question(name, "Which?")))
        pair.end(name)
    pair.do(control.Answer(asked[0].id, "That one."))
    assert (running(pair), pair.is_woken("codex-t1")) == (["t3"], False)
    pair.finish("t3")
    assert "That one." in pair.build(task="t1")
    pair.review(task="t1")
    assert stops(pair) == ([("question", True)] if no_input else [])


def test_with_no_input_a_permission_is_denied_at_once(pair):
    pair.run("a", no_input=True)
    pair.begin("codex-t1")
    pair.do(control.Raise("permission", "May I?", "codex-t1", "7"))
    assert (pair.waiting(), pair.events[-1].how) == ([], "denied")


def test_a_cancelled_dependency_is_put_before_the_person(pair):
    pair.run("a", "b<a")
    pair.do(control.CancelTask("t1"))
    assert (pair.waiting(), running(pair)) == (["dependency"], [])
    pair.run("a", "b<a")
    assert (pair.waiting(), running(pair), pair.get("t2").after) == ([], ["t3"], ["t3"])


def test_a_failing_set_up_stops_the_run_before_any_agent_starts(pair):
    pair.files.check = lambda check, tree: check.command != "uv snyc"
    pair.run("a", "b", "c", checks=(Check("setup", "uv snyc", "setup"), TESTS))
    assert (stops(pair), pair.found(AgentJoined), pair.get("t3").step) == ([("setup_failed", True)], [], "queued")
    pair.run("a", "b", "c", checks=(Check("setup", "uv sync", "setup"), TESTS))
    assert (pair.waiting(), pair.is_woken("codex-t1")) == ([], True)


def test_a_paused_accounts_work_passes_to_the_other_kind_and_its_reviews_wait(pair):
    pair.run("a", "b", jobs=1, terms=replace(NIGHT, builder_model=Tier("gpt")))
    pair.begin("codex-t1")
    pair.write({"half.py": ""}, "t1")
    pair.end("codex-t1", "limited", reset_at=pair.now + 7200)
    assert "Take over task t1" in pair.build(task="t1")
    assert running(pair) == ["t2"] and "Build task t2" in pair.build(task="t2")
    assert (running(pair), stops(pair), bool(work_owed(pair.state, pair.now))) == ([], [], True)
    assert not pair.is_woken("claude") and not pair.is_woken("codex")
    pair.wait(8000)
    pair.review(task="t1")
    pair.review(task="t2")
    assert "half.py" in night(pair) and stops(pair) == [("approved", False)]
    assert [joined.model for joined in pair.found(AgentJoined)] == ["gpt", None, None, None, None]


def test_a_session_that_a_limit_cut_is_resumed_when_nobody_can_take_over(pair):
    pair.run("a")
    pair.quota("claude", 99)
    pair.begin("codex-t1")
    pair.end("codex-t1", "limited", reset_at=pair.now + 600)
    assert running(pair) == []
    pair.wait(1000)
    assert "Resume" in pair.build(task="t1")


def test_a_reviewers_cut_turn_is_not_continued_once_its_task_is_being_merged(pair):
    pair.held = lambda job: isinstance(job, jobs.CheckCandidate)
    pair.run("a")
    pair.build(task="t1")
    pair.begin("claude-t1")
    pair.verdict("claude-t1", task="t1")
    pair.end("claude-t1", "cut")
    pair.wait(60)
    assert pair.get("t1").step == "merging" and not pair.is_woken("claude-t1")


def test_a_fallback_takes_the_work_of_paused_accounts(pair):
    pair.note(replace(FOUNDERS[1], name="gemini", kind="acp", account="gemini"))
    for name in ("claude", "codex"):
        pair.quota(name, 99)
    pair.run("a", terms=replace(NIGHT, fallback="gemini"))
    assert pair.get("t1").actor == "gemini-t1"
    pair.build(task="t1")
    assert (pair.get("t1").step, pair.get("t1").actor) == ("reviewing", "")


def test_a_tasks_allowance_holds_that_task_alone_and_the_pairs_holds_all(pair):
    pair.run("a", "b", limits=Limits(tokens=100))
    pair.build(tokens=200, task="t1")
    assert (pair.waiting(), running(pair)) == (["allowance"], ["t2"])
    pair.configure(pair_tokens=10)
    pair.build(tokens=20, task="t2")
    assert (running(pair), stops(pair)) == ([], [("allowance", True)])


def test_pausing_a_member_holds_its_sessions(pair):
    pair.run("a")
    pair.do(control.Pause(("claude",)))
    pair.build(task="t1")
    assert (pair.get("t1").actor, running(pair)) == ("", [])
    pair.do(control.Continue())
    assert pair.is_woken("claude-t1")


def test_a_deadline_stops_at_a_clean_point_and_the_same_command_goes_on(pair):
    pair.run("a", "b", "c", until=pair.now + 100)
    pair.build(task="t1")
    pair.begin("claude-t1")
    pair.begin("codex-t2")
    pair.wait(101)
    assert "time is up" in pair.read("codex-t2")
    pair.end("codex-t2")
    pair.read("claude-t1")
    pair.verdict("claude-t1", task="t1")
    assert stops(pair) == []
    pair.end("claude-t1")
    pair.wait(86400)
    assert [end.task for end in pair.found(TaskEnded)] == ["t1"]
    assert (stops(pair), running(pair), pair.waiting()) == ([("deadline", False)], [], [])
    assert not work_owed(pair.state, pair.now)
    pair.run("b", "c", "d")
    for task in ("t2", "t3", "t4"):
        pair.finish(task)
    assert len(pair.found(TaskAdded)) == 4


def test_a_turn_that_ignores_the_deadline_is_cut(pair):
    pair.run("a", until=pair.now + 100)
    pair.begin("codex-t1")
    pair.wait(1000)
    assert (stops(pair), pair.state.agents["codex-t1"].link.attached) == ([("deadline", False)], False)


def test_an_interrupted_run_stops_its_sessions_and_loses_nothing(pair):
    run = pair.run("a")
    pair.begin("codex-t1")
    pair.do(control.StopRun(run))
    pair.wait(3600)
    assert (pair.state.agents["codex-t1"].link.attached, pair.waiting(), work_owed(pair.state, pair.now)) == (
        False,
        [],
        "",
    )
    pair.do(control.StartRun(tasks=("t1",)))
    assert "cut short" in pair.build(task="t1")


def test_two_runs_of_one_spec_make_one_task_and_one_run(pair):
    order = control.StartRun((control.Item("A task", "Spec.", CRITERIA),), permissions="all")
    assert pair.do(order).run == pair.do(order).run
    assert list(pair.state.tasks) == ["t1"]
    assert sessions.is_wanted(pair.state, "claude") and sessions.access_of(pair.state, "codex") == Access("all")
    pair.finish("t1")
    assert not sessions.is_wanted(pair.state, "claude") and sessions.access_of(pair.state, "codex") == Access()
    late = pair.do(replace(order, seen=pair.state.board.last_end_seq - 1))
    assert (late.done, late.run, pair.state.tasks) == (("t1",), "", {})


def test_a_bad_item_records_none_of_the_backlog(pair):
    with pytest.raises(Refused, match="'missing'"):
        pair.run("a", "b<missing")
    assert pair.state.tasks == {}


def test_a_session_that_keeps_dying_is_put_before_the_person(pair):
    pair.run("a")
    for _ in range(4):
        assert sessions.is_wanted(pair.state, "codex-t1")
        pair.do(commands.Die("codex-t1", "it crashed"))
    assert (pair.waiting(), stops(pair)) == (["restarts"], [("restarts", True)])
    pair.do(control.Continue())
    assert sessions.is_wanted(pair.state, "codex-t1")


@pytest.mark.parametrize(("kills", "ends"), [(2, ("approved", False)), (3, ("merge_blocked", True))])
def test_a_job_that_fails_is_tried_again_before_the_person_is_called(pair, kills, ends):
    failures, combine = [Failed("git was killed")] * kills, pair.files.buildcandidate
    pair.files.buildcandidate = lambda job, task: failures.pop() if failures else combine(job, task)
    pair.run("a")
    pair.finish("t1")
    assert stops(pair) == [ends]


@pytest.mark.parametrize(("kills", "stays"), [(2, False), (3, True)])
def test_the_removal_of_a_worktree_is_tried_again_too(pair, kills, stays):
    failures, remove = [Failed("git was killed")] * kills, pair.files.remove
    pair.files.remove = lambda job, task: failures.pop() if failures else remove(job, task)
    pair.run("a")
    pair.finish("t1")
    assert ("/t1" in pair.files.trees) == stays and not work_owed(pair.state, pair.now)


def test_a_task_that_awaits_an_answer_passes_on_only_with_it(pair):
    pair.run("a")
    pair.begin("codex-t1")
    asked = pair.do(commands.Question("codex-t1", "RSS or Atom?"))
    pair.end("codex-t1")
    pair.quota("codex", 99)
    assert pair.get("t1").crew.builder == "codex"
    pair.do(control.Answer(asked.id, "Atom."))
    assert "RSS or Atom?\n\nMy answer: Atom." in pair.build(task="t1")
    assert pair.get("t1").crew.builder == "claude"
