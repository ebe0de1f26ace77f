"""From the person's order to tasks, and from their ends to an exit status."""

import pytest
from msgspec.structs import replace

from bridge.core.admission import exit_status
from bridge.core.admission.exit_status import Worked
from bridge.core.admission.intake import Admit
from bridge.core.commands import Delegate
from bridge.core.tasks import jobs
from protocol import control
from protocol.errors import Refused
from protocol.events.tasks import Check, Terms
from protocol.limits import OPEN_TASKS
from protocol.settings import Tier
from tests.core.driver import CRITERIA, NIGHT, TESTS, Driver


@pytest.fixture
def pair():
    return Driver()


def item(name, *after):
    return control.Item(name, f"Spec of {name}.", CRITERIA, name, after)


def backlog(*items, terms=NIGHT, **options):
    return control.StartRun(items, builder="codex", checks=(TESTS,), terms=terms, backlog="specs", **options)


def test_what_is_on_the_branch_is_not_built_again_until_the_branch_loses_it(pair):
    pair.do(backlog(item("a")))
    pair.finish("t1")
    again = pair.do(backlog(item("a"), item("b", "a")))
    assert (again.done, again.ids, pair.get("t2").after) == (("t1",), {"b": "t2"}, [])
    pair.do(control.CancelTask("t2"))

    del pair.files.branches["night"]
    assert pair.do(backlog(item("a"))).ids == {"a": "t3"}


def test_a_task_joins_the_branch_of_the_one_that_it_comes_after(pair):
    pair.do(backlog(item("a")))
    pair.do(control.StartRun((item("b", "t1"),), terms=Terms("worktree"), after=("t1",)))
    assert (pair.get("t2").terms.into, pair.get("t2").after) == ("night", ["t1"])


def test_no_client_can_order_a_task_after_one_on_another_branch(pair):
    pair.do(backlog(item("a")))
    with pytest.raises(Refused, match="would lack its work"):
        pair.do(backlog(item("b", "t1"), terms=Terms("worktree", into="other")))
    assert list(pair.state.tasks) == ["t1"]


def test_facts_from_before_a_merge_are_refused(pair):
    pair.do(order := backlog(item("a")))
    facts = pair.facts_for(order)
    pair.finish("t1")
    with pytest.raises(Refused, match="run the command again"):
        pair.do(Admit(order, facts))
    assert pair.state.tasks == {}


def confinement_of_checks(pair):
    """Whether each check that follows the next build is confined."""
    seen = []
    pair.held = lambda job: isinstance(job, jobs.RunCheck) and seen.append(job)
    pair.build(task="t1")
    return {job.access.permissions != "all" and not job.check.unsandboxed for job in seen}


@pytest.mark.parametrize("checks", [(TESTS,), (Check("tests", "pytest", unsandboxed=True),)], ids=["new", "release 2"])
def test_checks_are_confined_once_permissions_are_narrowed(pair, checks):
    pair.run("a", permissions="all", checks=checks)
    pair.do(control.StartTasks(tasks=("t1",), permissions="sandbox"))
    assert confinement_of_checks(pair) == {True}


def test_all_permissions_in_place_lapse_with_their_run(pair):
    order = control.StartRun((control.Item("A task", "Spec.", CRITERIA),), builder="codex", checks=(TESTS,))
    run = pair.do(control.StartRun(order.items, builder="codex", checks=(TESTS,), permissions="all")).run
    pair.do(control.StopRun(run))
    pair.do(order)
    assert pair.get("t1").terms.access.permissions == "ask"
    assert confinement_of_checks(pair) == {True}


def test_all_permissions_in_a_worktree_last(pair):
    pair.do(control.StopRun(pair.run("a", permissions="all")))
    pair.run("a")
    assert confinement_of_checks(pair) == {False}


def test_whoever_joins_a_run_leaves_it_the_limits_that_they_do_not_name(pair):
    run = pair.run("a", jobs=5, until=pair.now + 900, no_input=True)
    assert pair.run("a", "b", jobs=3) == run
    joined = pair.state.runs[run]
    assert (joined.jobs, joined.until, joined.no_input) == (3, pair.now + 900, True)


def test_a_parked_follow_up_whose_origin_is_cancelled_is_put_to_the_person():
    pair = Driver(follow_ups=0)
    pair.run("a")
    pair.do(Delegate("codex-t1", control.AddTask("More", "More.", CRITERIA, ""), pair.get("t1")))
    assert pair.waiting() == ["follow_up_limit"]
    pair.do(control.CancelTask("t1"))
    pair.do(control.Continue("t2"))
    assert (pair.waiting(), pair.get("t2").parked) == (["dependency"], "dependency")


def test_the_longest_chain_is_run_by_its_last_id_and_stalls_with_its_head(pair):
    chain = [item("n0"), *(item(f"n{number}", f"n{number - 1}") for number in range(1, OPEN_TASKS))]
    pair.do(control.AddTasks(tuple(chain), terms=NIGHT, backlog="specs"))
    run = pair.do(control.StartRun(tasks=(f"t{OPEN_TASKS}",), builder="codex")).run
    assert len(pair.state.runs[run].open) == OPEN_TASKS
    for _ in range(2):
        pair.idle_turn("codex-t1")
    assert pair.state.runs[run].stalled == "no_report"


def ended(outcome="approved", kind="in_place", asked=True, **facts):
    return Worked(asked=asked, kind=kind, outcome=outcome, **facts)


@pytest.mark.parametrize(
    ("stopped", "tasks", "handed_on_at", "reason", "status"),
    [
        ("approved", [ended()], 0, "approved", 0),
        ("", [], 0, "approved", 0),
        ("", [ended(), ended("cancelled")], 0, "cancelled", 1),
        ("deadline", [ended(), ended(None)], 0, "deadline", 3),
        ("cancelled", [ended(), ended("cancelled", asked=False)], 0, "approved", 0),
        ("approved", [ended(), ended("accepted", asked=False)], 0, "accepted", 1),
        ("approved", [ended(), ended(None, asked=False)], 0, "unfinished", 3),
        ("approved", [ended(), ended(None, asked=False, is_draft=True)], 0, "approved", 0),
        ("approved", [ended(kind="worktree", has_changed=True), ended(ended_at=9)], 0, "changed", 1),
        ("approved", [ended(has_changed=True, ended_at=1), ended(asked=False, ended_at=2)], 0, "approved", 0),
        ("approved", [ended(has_changed=True, ended_at=5)], 4, "changed", 1),
        ("approved", [ended(has_changed=True, ended_at=5)], 5, "approved", 0),
        ("", [ended(has_changed=True, ended_at=5)], 5, "changed", 1),
    ],
)
def test_exit_0_says_that_the_person_gets_what_was_approved(stopped, tasks, handed_on_at, reason, status):
    assert (found := exit_status.reason_for(stopped, tasks, handed_on_at), exit_status.status(found)) == (
        reason,
        status,
    )


@pytest.mark.parametrize("role", ["builder", "reviewer"])
def test_a_mistyped_model_is_named_and_can_be_corrected(pair, role):
    def run(model):
        return pair.do(backlog(item("a"), terms=replace(NIGHT, **{f"{role}_model": Tier(model)})))

    run("mistyped")
    if role == "reviewer":
        pair.build(task="t1")
    for _ in range(2):
        pair.begin(name := pair.get("t1").actor)
        pair.end(name, "failed", error="404: there is no such model")
    [entry] = [entry for entry in pair.state.inbox.values() if entry.task == "t1"]
    assert "no such model" in entry.text and f"--{role}-model" in entry.text

    run("right")
    assert (pair.state.agents[pair.get("t1").actor].profile.model, pair.waiting()) == ("right", [])
    if role == "builder":
        assert "Spec of a." in pair.build(task="t1")
    pair.review(task="t1")
    assert pair.reports()[0]["outcome"] == "approved"
