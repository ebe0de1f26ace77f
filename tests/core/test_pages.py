"""What a page or the dashboard asks of the core: to act only on what was shown, and to add a task to a run."""

import pytest
from msgspec.structs import replace

from bridge.core import revisions
from bridge.core.admission.joining import blank_for, going_on
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import Access
from protocol.events.tasks import Limits
from tests.core.driver import CRITERIA, NIGHT, Driver
from tests.core.tasks import test_pulls


def refusal(driver, request):
    before = driver.state.seq
    with pytest.raises(Refused) as refused:
        driver.do(request)
    assert driver.state.seq == before
    return refused.value.code


def test_an_entry_is_settled_only_as_it_was_shown():
    driver = Driver()
    entry = driver.state.inbox[driver.do(control.Raise("permission", "rm a", "codex", "1"))]
    another = revisions.of_entry(driver.state, replace(entry, text="ls"))
    approval = control.Permit(entry.id, True, by="web:1", key="one", shown=revisions.of_entry(driver.state, entry))
    assert refusal(driver, replace(approval, shown=another)) == "changed"
    driver.do(approval)
    assert refusal(driver, replace(approval, key="two", allow=False)) == "settled"


def test_work_is_accepted_only_if_its_files_are_those_that_were_shown():
    driver = Driver()
    driver.run("a")
    driver.build(task="t1")
    seen = revisions.of_task(driver.get("t1"))
    driver.review(approves=False, task="t1")
    driver.build(task="t1")
    assert refusal(driver, control.AcceptTask("t1", by="web:1", shown=seen)) == "changed"
    driver.do(control.AcceptTask("t1", by="web:1", shown=revisions.of_task(driver.get("t1"))))
    assert [view.outcome for view in driver.views()] == ["accepted"]


def test_a_task_joins_a_run_on_its_terms_and_the_run_waits_for_it():
    driver = Driver()
    terms = replace(NIGHT, protect=("tests/*",), access=Access(network=True))
    run = driver.run("a", terms=terms, jobs=1, limits=Limits(rounds=2), until=driver.state.at + 9000)
    first, before = driver.get("t1"), replace(driver.state.runs[run])
    assert driver.do(control.JoinRun(run, "More", "More, please.", CRITERIA)) == "t2"
    added, after = driver.get("t2"), driver.state.runs[run]
    assert (added.terms, added.checks, added.limits) == (first.terms, first.checks, first.limits)
    assert (after.jobs, after.until, after.access) == (1, before.until, before.access) and not added.running
    driver.finish("t1")
    assert run in driver.state.runs
    driver.finish("t2")
    assert [(view.outcome, view.branch) for view in driver.views()] == [("approved", terms.into)] * 2
    assert refusal(driver, control.JoinRun(run, "Late", "Too late.", CRITERIA)) == "no_run"


def test_a_new_task_does_not_revive_a_run_whose_time_is_up():
    driver = Driver()
    run = driver.run("a", until=driver.state.at + 60)
    driver.begin(driver.get("t1").actor)
    driver.wait(61)
    assert driver.state.runs[run].expired
    assert refusal(driver, control.JoinRun(run, "Late", "Too late.", CRITERIA)) == "no_run"


def test_a_task_that_joins_a_run_on_a_forge_gets_a_pull_request_that_the_run_follows():
    night = test_pulls.Night()
    test_pulls.opened(night)
    [run] = night.state.runs  # It only waits for CI.
    night.do(control.JoinRun(run, "More", "More, please.", CRITERIA))
    night.serve()
    night.land("t2", {"two.py": "2"})
    night.minutes(2)
    assert (night.view("t2").pull.ci, night.ending) == ("passed", "approved")
    assert sorted(night.forge.tree(night.number("t2"))) == ["a.py", "test_a.py", "two.py"]


def test_a_run_goes_on_with_the_limits_that_it_had_however_often_it_is_stopped():
    driver = Driver()
    limits = {"jobs": 1, "until": driver.state.at + 9000, "no_input": True, "local_jobs": 1}
    run = driver.run("a", "b", **limits)
    for _ in range(2):
        driver.do(control.StopRun(run))
        assert list(driver.state.board.stopped) == [run]
        run = driver.do(going_on(driver.state, ("t1", "t2"))).run
        assert {name: getattr(driver.state.runs[run], name) for name in limits} == limits


def test_a_run_on_a_forge_goes_on_with_its_pull_requests_and_issues_under_its_own_checks():
    night = test_pulls.Night()
    night.forge.file("One"), night.forge.file("Two")
    night.order(watch=True, until=night.now + 9000)
    night.land("t1", {"one.py": "1"})
    checks = night.get("t2").checks
    night.do(control.StopRun())
    run = night.do(going_on(night.state, ("t2",))).run
    night.forge.file("Three")
    night.minutes(2)
    assert night.get("t3").checks == checks != () and night.state.forge.pull_of("t1").run == run

    night.do(control.StopRun())
    run = night.do(replace(going_on(night.state, ("t2", "t3")), until=0)).run
    assert not night.state.forge.watches[run].order.endless  # Nothing would end it.

    night.do(control.StopRun())
    run = night.do(control.StartRun(tasks=("t2",))).run  # As `abg run t2`.
    assert blank_for(night.state, night.state.runs[run]).checks == checks
