"""What is shown of one task, for each turn that its story can take. The real core writes the log."""

from msgspec.structs import replace

from bridge.core import commands
from bridge.core.tasks import jobs
from bridge.runtime.replay import replay
from bridge.views.task_words import cautions, standing
from bridge.views.tasks import Stories, spec_of, task_views
from cli.runs.narration import narrate
from cli.terminal import task_view
from protocol import control
from protocol.events.files import CheckFinished, CheckStarted, FileChange, ReviewOpened
from protocol.events.tasks import Check, Finding, Result, TaskEnded, Terms
from tests.core.driver import CRITERIA, NIGHT, TESTS
from tests.core.tasks.test_cautions import amend
from tests.core.tasks.test_controls import planned
from tests.core.tasks.test_proof import while_checks_run


def view(pair, task="t1"):
    return next(each for each in pair.reports() if each["id"] == task)


def shown(pair, task="t1"):
    return "\n".join(task_view.whole(next(each for each in pair.views() if each.id == task)))


def test_a_merged_task_has_its_place_its_sessions_and_its_checks_by_purpose(pair):
    pair.files.check = lambda check, tree: check.lane == "setup" or "b.py" in tree
    pair.run("a", "b<a", checks=(Check("deps", "uv sync", "setup"), TESTS), terms=replace(NIGHT, red_base=True))
    assert (view(pair)["worktree"], view(pair)["actor"]) == ("/t1", "codex-t1")
    assert standing(pair.views()[1]) == "queued after t1"
    pair.finish("t1", {"b.py": "new", "test_a.py": "weaker"})
    task = view(pair)
    assert (task["name"], task["kind"], task["branch"], task["worktree"]) == ("a", "worktree", "night", None)
    assert (task["commit"], task["approvedBy"]) == (pair.files.branches["night"], ["claude"])
    assert [(each["name"], bool(each["leftAt"])) for each in task["sessions"]] == [
        ("codex-t1", True),
        ("claude-t1", True),
    ]
    runs = [
        [f"{r['label']} {r['outcome']}" for r in task[f"{key}Runs"]] for key in ("setup", "baseline", "check", "merge")
    ]
    assert runs == [["deps passed"], ["tests failed"] * 2, ["tests passed"], ["deps passed", "tests passed"]]
    text = shown(pair)
    assert (
        "With the old tests: tests passed" in text and "an existing test" not in text and "merged into night as" in text
    )
    assert (view(pair, "t2")["after"], view(pair, "t2")["waitsFor"]) == (["t1"], [])


def test_a_check_that_did_not_count_and_what_it_left_behind(pair):
    pair.add()
    while_checks_run(pair, [{"a.py": "formatted"}])
    pair.build()
    assert [(run["voided"], run["changed"]) for run in view(pair)["checkRuns"]] == [(True, ["a.py"]), (False, [])]
    pair.review(files={"notes.txt": "mine"})
    text = shown(pair)
    assert "check tests: passed, but did not count: a.py changed as it ran" in text
    assert "Left by Claude's review, and no part of the work: notes.txt." in text


def test_a_reviewers_edit_is_its_own_and_both_approvals_stand(pair):
    pair.add("codex")
    pair.build(files={"b.py": "new"})
    pair.review(files={"a.py": "mended"})
    pair.review(), pair.review()
    task = view(pair)
    assert [verdict["verdict"] for verdict in task["verdicts"]] == ["approved", "voided", "approved", "approved"]
    assert (task["builder"], task["approvedBy"]) == ("codex", ["claude", "codex"])
    assert "Codex, as builder, changed b.py.\n  Claude, as reviewer, changed a.py." in shown(pair)


def test_a_take_over_names_both_builders(pair):
    pair.run("a")
    pair.begin("codex-t1")
    pair.write({"half.py": ""}, "t1")
    pair.end("codex-t1", "limited", reset_at=pair.now + 7200)
    pair.build(task="t1", files={"rest.py": ""})
    assert (view(pair)["builder"], view(pair)["reviewers"]) == ("claude", ["codex"])
    for fact in ("Claude took over the build from Codex.", "Codex, as builder, changed half.py.", "changed rest.py."):
        assert fact in shown(pair)


def test_what_a_reviewer_changed_in_a_worktree_is_shown_as_set_aside(pair):
    pair.run("a")
    pair.build(task="t1", files={"a.py": "built"})
    pair.review(task="t1", files={"a.py": "mended"})
    assert view(pair)["verdicts"][-1]["verdict"] == "voided"
    assert "What Claude changed while reviewing was set aside: a.py." in shown(pair)


def test_one_reviewers_objection_outweighs_anothers_approval_and_findings_go_by_severity(pair):
    pair.run("a", terms=Terms("worktree", reviewers=("claude", "codex")))
    pair.build(task="t1")
    for passed, finding in ((False, Finding("Odd.", "z.py", 1, "low")), (True, Finding("Leak.", "a.py", 9, "high"))):
        pair.begin(name := pair.get("t1").actor)
        results = (Result("AC-001", True), Result("AC-002", passed))
        pair.do(commands.Judge(name, "t1", "approved" if passed else "changes_requested", "", results, (finding,)))
        pair.end(name)
    assert [criterion["passed"] for criterion in view(pair)["criteria"]] == [True, False]
    assert "  high  a.py:9: Leak. (Codex)\n  low   z.py:1: Odd. (Claude)" in shown(pair)


def test_an_accepted_task_is_the_persons_word_and_shows_no_proof_that_it_lacks(pair):
    pair.add()
    pair.build()
    pair.review(False)
    pair.begin("codex")
    pair.write({"a.py": "changed again"})
    pair.do(control.AcceptTask("t1"))
    pair.held = lambda job: isinstance(job, jobs.RunCheck)
    pair.read("codex")
    pair.end("codex")
    text = shown(pair)
    assert (view(pair)["outcome"], view(pair)["approvedBy"]) == ("accepted", [])
    assert "accepted by you" in text and "no review's" in text and "(on earlier files)" in text
    assert "approved" not in text
    assert (pair.stats()["tasks"]["accepted"], pair.stats()["tasks"]["approved"]) == (1, 0)


def test_a_task_that_waits_for_an_answer_or_a_paused_member_waits_for_you(pair):
    def standings():
        return [standing(task) for task in pair.views()]

    pair.run("a", "b")
    pair.begin("codex-t1")
    pair.do(commands.Question("codex-t1", "RSS or Atom?"))
    assert standings() == ["building", "building"]
    pair.end("codex-t1")
    pair.do(control.Pause(("claude",)))
    pair.build(task="t2")
    assert standings() == ["building, waits for you", "reviewing, waits for you"]


def test_no_checks_is_said(pair):
    pair.add(checks=())
    assert "no checks" in shown(pair)
    pair.finish("t1")
    assert "no checks, so nothing but a review speaks for it" in shown(pair)


def test_a_plan_its_criticism_a_note_and_a_new_spec(pair):
    pair.run("a", terms=replace(NIGHT, plan=True))
    entry, _ = planned(pair, "Use a dict.\n    then sort")
    assert "not yet approved by you\n  | Use a dict.\n  |     then sort" in shown(pair)
    pair.do(control.Permit(entry.id, True, "Use a set."))
    pair.do(control.NoteTask("t1", "Mind the API."))
    pair.do(control.AmendTask("t1", "Another title", "Another spec.", CRITERIA[:1]))
    for fact in ("Another title", "edited and approved", "| Use a set.", "| A dict is too slow.", "Mind the API."):
        assert fact in shown(pair)
    assert (spec_of(pair.log, "t1"), len(view(pair)["criteria"])) == ("Another spec.", 1)


def test_a_reopened_task_keeps_its_past_and_none_of_its_approval(pair):
    pair.run("a")
    pair.finish("t1")
    (end,) = pair.log.select(TaskEnded)
    pair.do(commands.Reopen(replay(pair.log, end.seq - 1).tasks["t1"], end.event.commit, "Handle None too."))
    task = view(pair)
    assert (task["state"], task["outcome"], task["commit"], task["endedAt"]) == ("building", None, None, None)
    assert [criterion["passed"] for criterion in task["criteria"]] == [None, None]
    assert [each["commit"] for each in task["earlierEnds"]] == [end.event.commit]
    assert "approved on night, and later reopened" in shown(pair)
    pair.finish("t1")
    assert (view(pair)["outcome"], view(pair)["round"]) == ("approved", 2)


def test_several_checks_run_at_once_and_none_outlives_its_daemon(pair):
    def outcomes(**options):
        return [task.check_runs[-1].outcome for task in task_views(pair.log, pair.state, **options)]

    pair.run("a", "b")
    pair.held = lambda job: isinstance(job, jobs.RunCheck)
    for task in ("t1", "t2"):
        pair.build(task=task)
        pair.note(CheckStarted(task, "tests", "", pair.get(task).proof.snapshot))
    assert (outcomes(), outcomes(daemon_alive=False)) == (["running"] * 2, ["incomplete"] * 2)
    pair.restart()
    assert outcomes() == ["incomplete"] * 2


def test_following_a_log_gives_what_reading_it_afresh_does(pair):
    while_checks_run(pair, iter([{}, {"a.py": "formatted"}]))
    pair.run("a", "b", "c<b")
    pair.finish("t1", {"a.py": "one"})
    pair.finish("t2", {"a.py": "two"})
    pair.build(task="t2", files={"a.py": "both"})
    pair.review(task="t2")
    stories = Stories()
    states = [replay(pair.log, seq) for seq in range(1, pair.state.seq + 1, 3)]
    followed = [stories.views(pair.log, state) for state in states]
    assert followed == [task_views(pair.log, state) for state in states], "and a later look changes no earlier one"
    assert "not merged into night: conflicts in a.py" in shown(pair, "t2")


def test_the_person_is_told_of_skipped_tests_and_of_what_the_diff_does_not_show(pair):
    amend(pair, "runcheck", lambda tree: {"output": f"9 passed, {tree.get('skips', 2)} skipped in 0.10s"})
    amend(pair, "diff", lambda tree: {"withheld": ("key.pem",), "files": (FileChange("../uv.lock", "modified"),)})
    pair.run("a")
    pair.finish("t1", {"skips": "5"})
    events = (*pair.found(CheckFinished, purpose="baseline"), *pair.found(ReviewOpened))
    at_the_start, progress = (narrate(event, pair.state, ["t1"]) for event in events)
    assert "before the build" in at_the_start and "2 tests skipped" in at_the_start
    page, reported = " ".join(shown(pair).split()), " ".join(cautions(pair.views()[0]))
    assert "Before the build: tests passed (2 tests skipped)" in page
    for said in ("now skips 5 tests, up from 2", "any commit: key.pem.", "directory: ../uv.lock."):
        assert said in progress and said in page and said in reported
