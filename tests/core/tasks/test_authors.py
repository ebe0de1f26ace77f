"""Who may have written a change, and so may not be the one to approve it."""

import pytest

from bridge.core import commands
from bridge.core.tasks import jobs, retries
from protocol import control
from protocol.errors import Refused
from protocol.events.files import FilesLeftOut
from protocol.events.tasks import TaskEnded, Terms
from tests.core.driver import CRITERIA, Driver, other
from tests.core.files import PROJECT, is_check


def test_a_reviewer_whose_turns_go_unseen_cannot_approve_its_own_edit(pair):
    pair.add("codex")
    pair.build()
    pair.do(commands.Receive("claude", tuple(pair.state.agents["claude"].mail.unread), "transcript", "claude"))
    pair.write({"a.py": "mended by the reviewer"})
    pair.verdict("claude")
    assert pair.task.proof.authors == ("claude",)
    pair.review()
    assert (pair.task.actor, pair.found(TaskEnded)) == ("codex", [])
    pair.review()
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"]


def test_a_verdict_shows_a_turn_whose_hook_was_lost(pair):
    pair.post("human", "claude", "Hello.")
    pair.idle_turn("claude")
    pair.add("codex")
    pair.build()
    pair.write({"a.py": "mended by the reviewer"})
    pair.verdict("claude")
    assert pair.task.proof.authors == ("claude",)


def test_mail_that_wakes_an_agent_with_no_hooks_makes_it_a_possible_author(pair):
    def check(check, tree):
        tree["a.py"] = "by Claude, in a turn for other mail"
        return True

    pair.add("codex")
    pair.held = is_check
    pair.build()
    pair.do(commands.Receive("claude", (pair.post("human", "claude", "Tidy up."),), "transcript", "claude"))
    pair.files.check, pair.held = check, lambda job: False
    pair.settle()
    assert pair.task.panel == ["claude", "codex"]


@pytest.mark.parametrize("in_terminal", [False, True], ids=["a job left running", "a typed turn"])
def test_a_reviewer_with_no_hooks_may_have_made_any_change_under_the_checks(in_terminal):
    pair = Driver(headless=not in_terminal)
    if not in_terminal:
        pair.starts_turn("claude")
        pair.do(commands.Receive("claude", (pair.post("human", "claude", "Tidy up."),), "transcript", "claude"))
        pair.end("claude")
    pair.add("codex")
    pair.held = is_check
    pair.build()
    pair.write({"a.py": "by Claude, unheard"})
    pair.held = lambda job: False
    pair.settle()
    assert pair.task.panel == ["claude", "codex"]


def test_a_reviewers_session_that_writes_during_a_fix_is_not_enough_to_approve_it(pair):
    pair.run("a")
    pair.build(task="t1")
    pair.review(approves=False, task="t1")
    pair.post("human", "claude-t1", "Mend it yourself.")
    pair.begin("claude-t1")
    pair.write({"b.py": "by the reviewer"}, "t1")
    pair.end("claude-t1")
    pair.build(task="t1")
    pair.review(task="t1")
    assert not pair.found(TaskEnded) and pair.get("t1").actor not in ("codex-t1", "claude-t1")
    pair.review(task="t1")
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"]


def test_the_builders_objection_to_a_reviewers_edit_stands_though_it_edits_too(pair):
    pair.add("codex")
    pair.build()
    pair.review(files={"a.py": "by the reviewer"})
    pair.review()
    pair.review(approves=False, files={"a.py": "by the builder, as it judged"})
    if pair.task.step == "reviewing":
        pair.review()
    assert not pair.found(TaskEnded) and pair.task.step == "building"


def test_a_question_that_outlives_its_task_keeps_no_reminder_from_the_next(pair):
    pair.add("codex")
    pair.build()
    pair.begin("claude")
    pair.do(commands.Question("claude", "And floats?"))
    pair.verdict("claude")
    pair.end("claude")
    pair.add("codex")
    pair.build()
    pair.idle_turn("claude")
    assert pair.waiting() == ["question"] and "ended without `give_verdict`" in pair.begin("claude")


def test_the_person_hears_of_a_request_that_a_session_leaves_undone(pair):
    pair.run("a")
    asked = pair.post("human", "codex-t1", "Also say why.", on_busy="steer")
    while asked not in pair.state.agents["codex-t1"].work.asks:
        pair.takes("codex-t1")
    pair.quota("codex", 99)
    pair.end("codex-t1", "limited")
    assert "codex-t1" not in pair.state.agents
    assert [entry.kind for entry in pair.state.inbox.values() if asked in entry.text] == ["failed"]


def test_a_file_that_a_member_writes_under_the_check_of_a_review_is_not_taken_for_litter(pair):
    def check(check, tree):
        tree["new.py"] = "by Codex"
        return True

    pair.files.check = check
    pair.types("codex")
    pair.run("changes", terms=Terms("review"), builder="")
    assert not pair.found(FilesLeftOut)
    assert "new.py" in pair.begin(pair.get("t1").actor)


def test_a_change_that_no_turn_explains_may_be_from_a_command_that_the_reviewer_left_running(pair):
    def check(check, tree):
        tree["a.py"] = "by what Codex started long ago"
        return True

    pair.post("human", "codex", "Start the watcher.")
    pair.idle_turn("codex")
    pair.add("claude")
    pair.files.check = check
    pair.build()
    pair.review()
    assert (pair.found(TaskEnded), pair.task.actor) == ([], "claude")


def test_what_an_agent_writes_during_the_baseline_is_reviewed_and_what_the_check_keeps_writing_is_not(pair):
    def check(check, tree):
        tree.setdefault("b.py", "by Codex, in a turn for something else")
        tree["junit.xml"] = str(next(pair.numbers))
        return True

    pair.files.check = check
    pair.types("codex")
    pair.add("claude")
    pair.end("codex")
    pair.build()
    assert [left.paths for left in pair.found(FilesLeftOut)] == [("junit.xml",)]
    assert "the diff of a.py, b.py\n" in pair.review() + "\n"


def test_a_push_that_is_on_its_way_is_a_turn_that_the_approval_waits_for(pair):
    pair.add("codex")
    pair.build()
    pair.begin("claude")
    pair.verdict("claude")
    pair.post("human", "claude", "Look at the empty list too.")
    pair.end("claude")
    assert pair.found(TaskEnded) == []
    pair.begin("claude")
    pair.write({"a.py": "BUG"})
    pair.end("claude")
    assert (pair.found(TaskEnded), pair.task.step) == ([], "building")


def test_a_slow_verdict_on_an_earlier_round_does_not_approve_the_next(pair, builder):
    pair.add(builder)
    pair.build()
    pair.begin(reviewer := other(builder))
    pair.do(control.AmendTask("t1", "Another", "Another spec.", CRITERIA))
    pair.build()
    assert pair.task.step == "reviewing"
    with pytest.raises(Refused, match="not read the latest request"):
        pair.verdict(reviewer)
    pair.end(reviewer)
    assert "Another spec." in pair.review()
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"]


def test_a_new_session_is_not_sent_the_request_of_an_earlier_round_again(pair):
    pair.add("codex")
    pair.build()
    pair.begin("claude")
    pair.held = lambda job: True
    pair.do(
        control.AmendTask("t1", "Another", "Another spec.", CRITERIA),
        commands.Finish("claude", "claude", pair.state.agents["claude"].turn.id, "cut", forgotten=True),
    )
    pair.wait(60)
    assert "cut short" in (text := pair.idle_turn("claude")) and "The whole spec." not in text
    assert not pair.state.agents["claude"].work.asks


def test_a_new_session_gets_the_whole_request_in_place_of_a_nudge(pair):
    pair.add("codex")
    pair.build()
    pair.idle_turn("claude")
    assert "the diff of" not in pair.begin("claude")
    turn = pair.state.agents["claude"].turn.id
    pair.do(commands.Finish("claude", "claude", turn, "cut", forgotten=True), commands.Bind("claude", "new"))
    pair.wait(60)
    pair.do(commands.Begin("claude", "new", "turn"))
    text = pair.read("claude")
    assert all(part in text for part in ("cut short", "The whole spec.", "the diff of a.py", "Call `give_verdict`"))


def test_a_reviewer_that_forgot_its_request_gets_it_whole_though_its_continuation_is_cancelled(pair):
    pair.add("claude")
    pair.build()
    pair.begin("codex")
    pair.end("codex", "cut", forgotten=True)
    pair.do(control.Cancel(pair.state.agents["codex"].work.continuation))
    assert "the diff of a.py" in pair.begin("codex")


def test_mail_that_shared_a_cut_turn_with_a_task_outlives_that_task(pair):
    pair.add("claude")
    pair.begin("claude")
    pair.post("codex", "claude", "[IMPORTANT] Mind this.")
    pair.read("claude")
    turn = pair.state.agents["claude"].turn.id
    pair.do(commands.Finish("claude", "claude", turn, "cut", forgotten=True), control.CancelTask("t1"))
    pair.wait(60)
    assert "Mind this." in (text := pair.idle_turn("claude")) and "The whole spec." not in text


def test_a_task_whose_turn_was_cut_before_a_long_sleep_goes_on(pair):
    pair.add("claude")
    pair.begin("claude")
    turn = pair.state.agents["claude"].turn.id
    pair.do(commands.Finish("claude", "claude", turn, "cut", forgotten=True), commands.Disconnect("claude", "killed"))
    pair.jump(86400)
    pair.do(commands.Connect("claude", "channel", instance="two", headless=True))
    assert "The whole spec." in pair.build()


def test_a_request_that_was_withdrawn_unread_comes_again_whole(pair):
    pair.run("a")
    pair.build(task="t1")
    pair.review(approves=False, task="t1")
    pair.build(task="t1")
    pair.review(approves=False, task="t1")
    pair.do(commands.Disconnect("claude-t1", "gone"), control.Pause(("claude",)))
    pair.build(task="t1", files={"late.py": "new"})
    pair.do(commands.ReportDone("codex-t1", "t1", "Done again."))
    pair.do(control.Continue("claude"))
    assert "late.py" in pair.review(task="t1")


def test_a_builder_that_wrote_before_it_was_asked_and_then_passed_the_work_on_is_still_an_author(pair):
    pair.held = is_check
    pair.add("claude")
    pair.types("claude")
    pair.write({"a.py": "all of it"})
    pair.end("claude", "limited", reset_at=pair.now + 600)
    pair.held = lambda job: False
    pair.settle()
    pair.build(files={"a.py": "all of it"})
    assert (pair.task.crew.builder, set(pair.task.proof.authors)) == ("codex", {"claude", "codex"})


def test_an_edit_while_the_checks_wait_for_the_person_is_not_the_builders(pair):
    pair.add("codex")
    pair.held = is_check
    pair.build()
    for _ in range(retries.CUTS):
        pair.do(commands.StartDaemon(1, "test", "pair", "salt", "secret"))
    pair.attach()
    assert pair.task.parked == "check_unavailable"
    for name in ("claude", "codex"):
        pair.types(name)
        pair.write({"a.py": f"as {name} left it"})
        pair.end(name)
    pair.held = lambda job: False
    pair.do(control.Continue("t1"))
    assert set(pair.task.proof.authors) == {"claude", "codex"}


def test_a_snapshot_that_a_reviewers_turn_outlasted_is_taken_again(pair):
    pair.add("codex")
    pair.types("claude")
    pair.held = lambda job: isinstance(job, jobs.TakeSnapshot)
    pair.build()
    [job] = jobs.due(pair.state, pair.now)
    pair.end("claude")
    assert not jobs.is_due(pair.state, job, pair.now) and list(jobs.due(pair.state, pair.now))


def test_a_reviewer_that_wrote_while_the_plan_waited_is_an_author(pair):
    pair.add("claude", terms=Terms(plan=True))
    for words in ("A plan.", "It will do."):
        pair.begin(name := pair.task.actor)
        pair.end(name, answer=words)
    pair.types("codex")
    pair.write({"a.py": "by the reviewer"})
    pair.end("codex")
    [entry] = pair.state.inbox.values()
    pair.do(control.Permit(entry.id, True))
    pair.build(files={"a.py": "by the reviewer"})
    assert set(pair.task.proof.authors) == {"claude", "codex"}


@pytest.mark.parametrize(("meanwhile", "panel"), [({}, ["claude"]), ({"b.py": "by the reviewer"}, ["claude", "codex"])])
def test_what_changed_before_a_task_was_reopened_is_not_its_builders(pair, meanwhile, panel):
    pair.add("codex")
    pair.build(files={"a.py": "built"})
    pair.review()
    pair.types("claude")
    pair.files.trees[PROJECT].update(meanwhile)
    pair.end("claude")
    pair.do(commands.Reopen(pair.as_it_ended("t1"), text="More.", commit=""))
    pair.build(files={"a.py": "built"})
    assert pair.task.panel == panel


def test_a_file_that_a_reviewer_left_stays_its_own_when_it_joins_the_work(pair):
    pair.add("codex")
    pair.build(files={"a.py": "built"})
    pair.review(approves=False, files={"b.py": "by the reviewer"})
    pair.build(files={"a.py": "built"})
    assert pair.task.panel == ["claude", "codex"]
