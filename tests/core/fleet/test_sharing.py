"""Who builds a task, and what comes home."""

import pytest
from msgspec.structs import replace

from bridge.core import commands, sessions
from bridge.core.budget.costs import StepCosts
from bridge.core.fleet import facts
from bridge.core.pending_work import work_owed
from bridge.core.tasks import jobs, pace
from bridge.views import status, task_words
from bridge.views.dashboard import doing
from bridge.views.task_page import task_page
from protocol import control
from protocol.events import fleet, tasks
from protocol.events.agents import Access
from protocol.events.runs import RunEnded
from protocol.events.tasks import Check
from protocol.fleet import Answer
from tests.core.driver import NIGHT, Driver
from tests.core.fleet.driver import Home


@pytest.fixture
def home():
    return Home()


def test_with_no_hub_all_jobs_run_here():
    alone = Driver()
    alone.run(*"abcdefghijklm", jobs=12)
    assert sum(task.running for task in alone.state.tasks.values()) == 12


def test_home_fills_its_own_places_and_workers_theirs_up_to_the_runs_jobs(home):
    home.join("w1", places=2), home.join("w2", places=2)
    home.run(*"abcdef", jobs=4, local_jobs=1)
    assert home.machines() == {"t1": "home", "t2": "w1", "t3": "w2", "t4": "w1"}


def test_a_task_is_proven_there_and_merged_here_and_the_next_builds_on_it(home):
    w1, messages = home.join(), []
    home.run("a", "b<a")
    home.held = lambda job: isinstance(job, jobs.BuildCandidate) and messages.append(job.credits.trailers)
    w1.build(task="t1", tokens=70)
    home.talk()
    assert task_words.standing(home.view("t1")) == "reviewing, on w1"
    w1.review(task="t1")
    home.talk()
    view = home.view("t1")
    assert (view.outcome, view.machine, view.approved_by, view.branch) == ("approved", "w1", ("claude",), "night")
    assert [run.outcome for run in (*view.check_runs, *view.merge_runs)] == ["passed", "passed"]
    assert messages[0] == ("Task: t1", "Builder: codex", "Reviewer: claude", "Check: tests (passed)")
    assert [(each.name, bool(each.left_at)) for each in view.sessions] == [
        ("codex-t1@w1", True),
        ("claude-t1@w1", True),
    ]
    assert home.stats()["byAgent"]["codex"]["total"] == home.stats()["byTask"]["t1"]["total"] == 70
    assert list(w1.state.tasks) == ["t2"] and "a.py" in w1.files.tree_of(w1.get("t2")) and "/t1" not in w1.files.trees


def conflict(home):
    w1, w2 = home.join("w1"), home.join("w2")
    home.run("a", "b")
    home.finish_on(w1, "t1", {"a.py": "first"})
    home.finish_on(w2, "t2", {"a.py": "second", "b.py": "kept"})
    return w1, w2


def test_a_conflict_goes_back_to_the_same_builder(home):
    _, w2 = conflict(home)
    assert w2.get("t2").actor == "codex-t2"
    assert "Resolve the conflict markers in a.py" in w2.build(task="t2", files={"a.py": "both"})
    w2.review(task="t2")
    home.talk()
    assert home.files.snapshots[home.files.branches["night"]]["a.py"] == "both" and home.view("t2").round == 2


@pytest.mark.parametrize("at_home", [False, True])
def test_or_to_a_new_one_that_starts_from_the_work(home, at_home):
    w1, _ = conflict(home)
    if at_home:
        home.do(control.StartRun(tasks=("t2",), local_jobs=1))
    home.lose("w2")
    heir = home if at_home else w1
    assert heir.files.tree_of(heir.get("t2"))["b.py"] == "kept"
    assert "Resolve the conflict markers in a.py" in heir.build(task="t2", files={"a.py": "both"})
    heir.review(task="t2")
    home.talk()
    assert home.view("t2").outcome == "approved"


def test_a_check_that_fails_only_once_merged_goes_back_with_its_output(home):
    w1, w2 = home.join("w1"), home.join("w2")
    home.files.check = lambda check, tree: not {"x.py", "y.py"} <= tree.keys()
    home.run("a", "b")
    home.finish_on(w1, "t1", {"x.py": "new"})
    home.finish_on(w2, "t2", {"y.py": "new"})
    assert "Check tests, on the merged result: failed" in w2.begin("codex-t2")


def test_no_builder_is_blamed_for_checks_that_fail_only_at_home(home):
    w1 = home.join()
    home.files.check = lambda check, tree: False
    home.run("a")
    home.finish_on(w1, "t1")
    assert home.entry.kind == "red_base" and not home.found(fleet.WorkReturned)
    home.files.check = lambda check, tree: True
    home.say_and_talk(control.Continue())
    assert home.view("t1").outcome == "approved"


def test_a_late_result_is_refused_and_its_worker_stops(home):
    w1 = home.join("w1")
    home.run("a")
    w2 = home.join("w2")
    home.lose("w1", seconds=599)
    assert home.machines() == {"t1": "w1"} and "waits for its worker" in task_words.standing(home.view("t1"))
    home.lose("w1", seconds=600)
    w1.finish("t1", {"late.py": "late"})
    assert not work_owed(w1.state, w1.now)
    home.read("w1", w1.bulletin())
    assert home.machines() == {"t1": "w2"} and not home.found(tasks.TaskReported)
    home.find_again("w1")
    assert not w1.state.tasks
    home.finish_on(w2, "t1")
    assert "late.py" not in home.files.snapshots[home.files.branches["night"]]
    assert [(each.machine, each.cause) for each in home.view("t1").attempts] == [("w1", "gone"), ("w2", None)]


def test_a_stopped_task_waits_for_its_worker_until_the_next_run(home):
    w1, _ = home.join("w1"), home.join("w2")
    home.say_and_talk(control.StopRun(home.run("a", "b")))
    home.lose("w1"), home.lose("w2")
    home.do(control.NoteTask("t1", "Mind it."))
    assert not home.found(fleet.TaskTakenBack) and not work_owed(home.state, home.now)
    home.find_again("w1")
    home.run("a", "b")
    assert [each.task for each in home.found(fleet.TaskTakenBack)] == ["t2"]
    assert len(w1.found(fleet.TaskTaken, task="t1")) == 1


def test_a_workers_sessions_are_among_the_agents(home):
    def seen():
        there = status.on_workers(home.state, True)
        return [(name, each.role, each.state, doing(home.state, name, each).detail) for name, each in there]

    w1 = home.join()
    home.run("a")
    assert seen() == [("codex-t1@w1", "builder", "busy", "building t1")]
    w1.build(task="t1")
    home.talk()
    home.lose("w1", seconds=9)
    assert seen() == [("claude-t1@w1", "reviewer", "away", "reviewing t1")]
    assert "w1 cannot be reached" in home.view("t1").worker_wait
    home.do(commands.StopDaemon("idle"))
    assert "daemon here is not running" in home.view("t1").worker_wait


def test_an_owner_who_no_longer_allows_asking_is_obeyed_without_home(home):
    w1 = home.join(access=Access("ask"))
    home.run("a", permissions="ask")
    w1.do(commands.FromFleet(facts.Share(replace(w1.allowed, access=Access("sandbox")), 1, ())))
    assert sessions.access_of(w1.state, "codex-t1").permissions == "sandbox"


def test_a_task_gets_only_the_rights_that_the_owner_allows_even_later(home):
    w1 = home.join(access=Access("sandbox", network=True, env=("A",)))
    asked = Access("sandbox", network=True, env=("A", "B"), writable=("/x",))
    home.run("a", terms=replace(NIGHT, access=asked), unsandboxed=True)
    assert sessions.access_of(w1.state, "codex-t1") == Access("sandbox", network=True, env=("A",))
    assert not w1.get("t1").checks[0].unsandboxed
    (workers,) = (section for section in task_page(home.view("t1")).sections if section.heading == "Workers")
    assert workers.rows[0].text == "Its owner does not allow --writable /x, --env B and --unsandboxed."
    home.say_and_talk(control.StartTasks(tasks=("t1",), permissions="all"))
    assert sessions.access_of(w1.state, "codex-t1").permissions == "sandbox"
    w1.allowed = replace(w1.allowed, access=Access("sandbox"))
    home.talk()
    assert sessions.access_of(w1.state, "codex-t1") == Access("sandbox")


def lacks_a_tool(home, worker):
    worker.files.check = lambda check, tree: False
    return {}, "Check tests (`pytest`) fails before any work is done"


def would_be_asked(home, worker):
    return {"permissions": "ask"}, "w1: Its owner does not allow `--permissions ask`."


def needs_a_password(home, worker):
    return {"checks": (Check("tests", "pytest --password [secret 1]"),)}, "A check holds a password."


@pytest.mark.parametrize("trouble", [lacks_a_tool, would_be_asked, needs_a_password])
def test_what_no_worker_can_take_is_put_to_the_person(home, trouble):
    w1 = home.join()
    options, reason = trouble(home, w1)
    home.run("a", **options)
    assert home.entry.kind == "no_worker" and reason in home.entry.text and not w1.state.tasks
    assert home.found(RunEnded, reason="no_worker", stalled=True) and not w1.found(tasks.TaskReported)
    home.say_and_talk(control.StartRun(tasks=("t1",), local_jobs=1))
    assert home.machines() == {"t1": "home"} and not home.waiting()


def test_a_worker_that_joins_later_takes_what_another_could_not(home):
    lacks_a_tool(home, home.join("w1"))
    home.run("a")
    home.join("w2")
    assert home.machines() == {"t1": "w2"} and not home.waiting()


def test_with_no_worker_in_reach_the_person_is_told_for_as_long_as_that_lasts(home):
    home.run("a")
    home.wait(61)
    assert home.waiting() == ["hub"] and work_owed(home.state, home.now)
    home.join()
    assert home.machines() == {"t1": "w1"} and not home.waiting()


@pytest.mark.parametrize(("jobs_", "entries"), [(12, ["hub"]), (2, [])])
def test_so_are_they_if_home_builds_fewer_than_its_jobs_for_want_of_one(home, jobs_, entries):
    home.run("a", "b", "c", jobs=jobs_, local_jobs=2)
    home.begin("codex-t1"), home.begin("codex-t2")
    home.wait(61)
    assert home.waiting() == entries and all("--local-jobs" in each.text for each in home.state.inbox.values())
    home.join()
    assert not home.waiting()


def test_so_are_they_of_a_worker_that_cannot_work_and_of_a_task_that_never_arrives(home):
    w1 = home.join()
    w1.do(control.Raise("login", "Codex is logged out.", "codex", "start"), control.Pause(("claude",)))
    home.talk()
    home.run("a")
    home.wait(61)
    assert "no worker can work" in home.entry.text and "w1: " in home.entry.text
    w1.do(control.Clear("login", "codex"), control.Continue())
    home.read("w1", w1.bulletin())
    home.read(
        "w1", replace(w1.bulletin(), answers=(Answer("t1", home.state.board.fleet.leases["t1"].attempt, "claim"),))
    )
    assert not home.waiting()
    home.wait(601)
    assert "t1 is not getting through" in home.entry.text
    home.talk()
    assert not home.waiting()


def test_a_task_says_that_it_waits_for_the_workers_quota(home):
    w1 = home.join()
    for name in ("claude", "codex"):
        w1.quota(name, 99)
    home.talk()
    home.run("a")
    assert task_words.standing(home.view("t1")) == "queued, waits for quota"


def test_machines_on_one_account_take_turns_and_one_on_another_does_not(home):
    workers = w1, w2, w3 = [home.join(name, places=2) for name in ("w1", "w2", "w3")]

    def at_work(*machines):
        return [task.id for each in machines for task in each.state.working_tasks if pace.is_under_way(task)]

    def reads(percent):
        for each in workers:
            each.reads("codex", five_hour=(percent, 9000 if each is w3 else 7200))
            each.hold("pause", "claude")  # So that nobody takes the builder's place.
        home.talk()

    # Only the first machine learns that a build costs 25 points, so that one more fits.
    terms = replace(NIGHT, reviewers=("codex",))
    reads(20)
    home.run("a", terms=terms)
    w1.begin("codex-t1")
    reads(45)
    w1.write({"a.py": "new"}, "t1")
    w1.do(commands.ReportDone("codex-t1", "t1", "Done."))
    w1.end("codex-t1")
    w1.review(task="t1")
    home.talk()
    home.run("b", "c", "d", "e", "f", terms=terms)
    assert len(at_work(w3)) == 2 and len(at_work(w1, w2)) == 1, home.machines()
    assert not w3.state.ledger.sides["codex"].shared


@pytest.mark.parametrize(
    ("five_hour", "weekly", "is_shared"),
    [
        pytest.param((33, 7201), (41, 299_999), True, id="a second apart"),
        pytest.param((80, 60), (30, 300_000), True, id="read hours ago"),
        pytest.param((0, 18_000), (40, 300_000), True, id="read before its first use"),
        pytest.param((30, 10_800), (40, 300_000), False, id="only the week matches"),
        pytest.param((30, 7200), (99, 300_000), False, id="begun together, and spent apart"),
    ],
)
def test_an_account_is_known_by_all_that_is_read_of_it(home, five_hour, weekly, is_shared):
    w1, w2 = home.join("w1"), home.join("w2")
    w1.reads("codex", five_hour=(30, 7200), weekly=(40, 300_000))
    w2.reads("codex", five_hour=five_hour, weekly=weekly)
    w2.wait(61)
    home.run("a")
    assert home.machines() == {"t1": "w1"} and bool(w2.state.ledger.sides["codex"].steps_elsewhere) == is_shared


def test_steps_that_wait_on_several_machines_begin_one_at_a_time(home):
    workers = [home.join(name) for name in ("w1", "w2", "w3")]
    home.run("a", "b", "c", terms=replace(NIGHT, reviewers=("claude",)))
    for number, each in enumerate(workers, 1):
        each.reads("claude", five_hour=(20, 7200))
        each.begin(f"codex-t{number}")
    for _ in range(20):  # What the first machine has learnt of reviews.
        workers[0].state.costs.steps.setdefault("claude", {}).setdefault("reviewer", StepCosts()).add({"fiveHour": 50})
    workers[0].settle()
    home.talk()
    for number, each in enumerate(workers, 1):
        each.write({f"{number}.py": "new"}, f"t{number}")
        each.do(commands.ReportDone(f"codex-t{number}", f"t{number}", "Done."))
        each.end(f"codex-t{number}")
        home.talk()
    assert "beside those on other machines" in home.view("t3").quota_wait
    for number, each in enumerate(workers, 1):
        assert [other for other in workers if any(map(pace.is_under_way, other.state.working_tasks))] == [each]
        each.review(task=f"t{number}")
        home.talk()
