"""The person's word reaches a worker once, and a worker's word counts only for what it holds."""

import pytest
from msgspec.structs import replace

from bridge.core import commands
from bridge.core.pending_work import work_owed
from bridge.core.tasks import jobs, results
from bridge.core.tasks.check_output import NO_ANSWER
from protocol import control
from protocol.events import attention, files, fleet, runs, tasks
from protocol.events.agents import Access
from protocol.fleet import Copy
from tests.core.driver import CRITERIA, NIGHT
from tests.core.fleet.driver import Home


@pytest.fixture
def home():
    return Home()


def asks(home, worker):
    worker.begin("codex-t1")
    worker.do(commands.Question("codex-t1", "Which way?"))
    worker.end("codex-t1")
    home.talk()


def test_a_question_frees_its_place_and_its_answer_outlives_a_restart_and_the_worker(home):
    w1 = home.join()
    home.run("a", "b", jobs=1)
    asks(home, w1)
    assert (home.entry.kind, home.entry.agent, home.entry.text) == ("question", "codex-t1@w1", "Which way?")
    assert home.view("t1").needs_you and home.machines() == {"t2": "w1"}
    home.do(control.Answer(home.entry.id, "Left."))
    home.restart()
    home.talk()
    assert len(w1.found(attention.AttentionCleared, how="answered")) == 1 and not home.waiting()
    assert not w1.get("t1").running
    home.say_and_talk(control.CancelTask("t2"))
    assert w1.begin("codex-t1").count("My answer: Left.") == 1
    home.lose("w1")
    assert "Which way?\n\nMy answer: Left." in home.join("w2").begin("codex-t1")


def test_an_answer_that_comes_after_the_work_sends_it_back(home):
    w1 = home.join()
    home.held = lambda job: isinstance(job, jobs.BuildCandidate)
    home.run("a")
    w1.do(commands.Question("codex-t1", "Which way?"))
    home.finish_on(w1, "t1")
    home.say_and_talk(control.Answer(home.entry.id, "Left."))
    assert "My answer: Left." in w1.begin("codex-t1") and home.view("t1").state == "building"


def test_a_permission_is_granted_on_that_worker_alone(home):
    workers = [home.join(name, access=Access("ask")) for name in ("w1", "w2")]
    home.run("a", "b", permissions="ask")
    for worker, agent in zip(workers, ("codex-t1", "codex-t2"), strict=True):
        worker.begin(agent)
        worker.do(control.Raise("permission", "Run make?", agent, "7", grant="command:make"))
    home.talk()
    first, second = home.state.inbox
    home.say_and_talk(control.Permit(first, True, always=True))
    assert workers[0].state.is_granted("codex-t1", "command:make") and list(home.state.inbox) == [second]
    home.say_and_talk(control.Permit(second, False, "Not that."))
    assert [(each.how, each.text) for each in workers[1].found(attention.AttentionCleared)] == [("denied", "Not that.")]


def test_a_plan_is_approved_at_home_and_is_not_made_again_for_the_next_builder(home):
    w1 = home.join()
    home.run("a", terms=replace(NIGHT, plan=True))
    for words in ("My plan.", "It will do."):
        w1.begin(planner := w1.get("t1").actor)
        w1.end(planner, answer=words)
    home.talk()
    assert home.entry.kind == "plan" and home.view("t1").plan.criticism == "It will do."
    home.say_and_talk(control.Permit(home.entry.id, True, "A better plan."))
    assert "A better plan." in w1.begin(w1.get("t1").actor)
    home.lose("w1")
    w2 = home.join("w2")
    assert "A better plan." in w2.begin(w2.get("t1").actor) and w2.get("t1").step == "building"


@pytest.mark.parametrize("has_come", [False, True])
@pytest.mark.parametrize(
    "word", [control.NoteTask("t1", "Mind it."), control.AmendTask("t1", "A", "Mind it.", CRITERIA)]
)
def test_work_that_was_approved_without_the_persons_last_word_does_not_land(home, word, has_come):
    w1 = home.join()
    home.run("a")
    home.held = lambda job: isinstance(job, jobs.BuildCandidate)
    w1.finish("t1")
    early = w1.bulletin()
    if has_come:
        home.talk()
    home.do(word)
    home.held = lambda job: False
    home.read("w1", early)
    home.talk()
    assert not home.files.branches and w1.build(task="t1").count("Mind it.") == 1
    w1.review(task="t1")
    home.talk()
    assert home.view("t1").outcome == "approved"


def test_a_limit_is_lifted_or_the_work_accepted_from_home(home):
    w1 = home.join()
    home.run("a", limits=tasks.Limits(rounds=1))
    for word in (control.Continue(), control.AcceptTask("t1")):
        w1.build(task="t1")
        w1.review(approves=False, task="t1")
        home.talk()
        assert home.entry.kind == home.state.runs[home.get("t1").run].stalled == "round_limit"
        assert not work_owed(home.state, home.now)
        home.say_and_talk(word)
    assert home.view("t1").outcome == "accepted" and home.view("t1").findings[0].text == "Add one."


def test_a_stop_a_pause_and_a_cancel_reach_the_worker(home):
    w1 = home.join()
    run = home.run("a")
    home.do(control.StopRun(run))
    assert work_owed(home.state, home.now)
    home.talk()
    assert not (w1.get("t1").running or work_owed(home.state, home.now))
    home.run("a")
    assert w1.get("t1").running and len(w1.found(fleet.TaskTaken)) == 1
    home.say_and_talk(control.Pause(()))
    assert w1.waiting() == ["pause", "pause"]
    home.say_and_talk(control.Continue(), control.CancelTask("t1"))
    assert not (w1.waiting() or w1.state.tasks or "/t1" in w1.files.trees)


@pytest.mark.parametrize("skew", [-86400, 86400])
def test_a_worker_keeps_the_deadline_by_its_own_clock_while_home_is_away(home, skew):
    w1 = home.join(skew=skew)
    home.run("a", until=home.now + 300)
    w1.begin("codex-t1")
    w1.wait(299)
    assert not w1.found(runs.RunExpired)
    w1.wait(2)
    assert "The run's time is up" in w1.read("codex-t1")
    w1.end("codex-t1")
    home.wait(301)
    assert home.state.runs
    home.talk()
    assert home.found(runs.RunEnded, reason="deadline") and not home.state.runs


def test_a_commit_that_cannot_be_taken_in_waits_for_the_person_and_their_note_sends_it_back(home):
    w1, lay = home.join(), home.files.prepare
    home.run("a")
    home.files.prepare = lambda job, files: results.Failed("It would be changed here.")
    home.finish_on(w1, "t1")
    assert home.entry.kind == "merge_blocked" and home.state.runs[home.get("t1").run].stalled
    home.files.prepare = lay
    home.say_and_talk(control.NoteTask("t1", "Leave that out."))
    home.finish_on(w1, "t1")
    assert home.view("t1").outcome == "approved" and not home.waiting()


def forged(bulletin, *events):
    (holding,) = bulletin.holdings
    copies = tuple(Copy(bulletin.seq + number, event) for number, event in enumerate(events, 1))
    return replace(bulletin, seq=bulletin.seq + len(events), holdings=(replace(holding, copies=copies),))


def delivery(commit, reviewed="x"):
    return [files.SnapshotTaken("t1", reviewed), files.MergeQueued("t1"), fleet.TaskDelivered("t1", commit, "x")]


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([tasks.TaskReported("t2", "codex", "Done.")], "another task"),
        ([files.SnapshotTaken("t1", "--output=/tmp/x")], "impossible id"),
        ([tasks.TaskPassed("t1", "nobody")], "no agent of this pair"),
        ([tasks.TaskAccepted("t1"), *delivery("work")], "do not show"),
        (delivery("stray"), "not on top"),
        (delivery("work", reviewed="y"), "other files"),
    ],
)
def test_a_worker_that_says_what_cannot_be_loses_the_task(home, events, reason):
    w1, _ = home.join("w1"), home.join("w2")
    home.run("a", "b")
    store = home.files
    store.snapshots |= {"work": {"a.py": "unseen"}, "stray": {"a.py": "unseen"}}
    store.parents |= {"work": store.head, "stray": "work"}
    home.read("w1", forged(w1.bulletin(), *events))
    (taken,) = home.found(fleet.TaskTakenBack)
    assert taken.task == "t1" and reason in taken.reason
    assert not store.branches and home.get("t2").step == "building"


def test_a_worker_cannot_speak_in_anothers_attempt(home):
    w1, _ = home.join("w1"), home.join("w2")
    home.run("a")
    w1.finish("t1")
    home.read("w2", w1.bulletin())
    assert not home.found(tasks.TaskReported) and home.machines() == {"t1": "w1"}


def test_a_worker_that_holds_nothing_keeps_no_pause_of_homes(home):
    w1 = home.join()
    home.run("a")
    home.say_and_talk(control.Pause(()))
    home.say_and_talk(control.CancelTask("t1"))
    assert home.waiting() == ["pause", "pause"] and not w1.waiting()


@pytest.mark.parametrize(("tries_down", "is_kept"), [(2, True), (9, False)])
def test_a_worker_waits_a_little_for_a_service_before_it_gives_a_task_back(home, tries_down, is_kept):
    w1, down = home.join(), iter(range(tries_down))
    run_check, lacking = w1.files.runcheck, {"outcome": "failed", "output": f"[{NO_ANSWER} 5432.]"}
    w1.files.runcheck = lambda *job: replace(run_check(*job), **({} if next(down, None) is None else lacking))
    home.run("a")
    assert len(w1.found(files.JobRetried, outage=True)) == 2
    assert bool(home.found(fleet.TaskTakenBack, cause="refused")) != is_kept
