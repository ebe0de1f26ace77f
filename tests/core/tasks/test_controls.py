"""What the person may do to a task, and reviews of what exists."""

import pytest
from msgspec.structs import replace

from bridge.core import commands
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import AgentJoined
from protocol.events.files import FilesLeftOut
from protocol.events.tasks import TaskEnded, Terms, VerdictGiven
from tests.core.driver import CRITERIA, NIGHT, TESTS
from tests.core.files import PROJECT


def test_a_note_reaches_the_agent_at_work_now_and_the_other_with_its_prompt(pair):
    pair.add("codex")
    pair.begin("codex")
    pair.do(control.NoteTask("t1", "Keep the old flag."))
    assert "Keep the old flag." in pair.read("codex")
    pair.do(commands.ReportDone("codex", "t1", "Done."))
    pair.end("codex")
    assert "Keep the old flag." in pair.review()


def test_an_amended_spec_goes_back_to_the_builder_and_voids_a_verdict(pair):
    pair.add("codex")
    pair.build()
    pair.begin("claude")
    pair.verdict("claude")
    pair.do(control.AmendTask("t1", "A task", "The new spec.", CRITERIA))
    pair.end("claude")
    assert "The new spec." in pair.build()
    assert "The new spec." in pair.review()


@pytest.mark.parametrize("terms", [Terms(), NIGHT])
def test_accepting_is_the_persons_word_and_never_a_review(pair, terms):
    pair.run("a", terms=terms)
    pair.build(task="t1")
    pair.review(False, task="t1")
    pair.do(control.AcceptTask("t1"))
    if pair.state.tasks:  # Codex had been sent the fix.
        pair.idle_turn(pair.get("t1").actor)
    assert [end.outcome for end in pair.found(TaskEnded)] == ["accepted"]
    assert [given.verdict for given in pair.found(VerdictGiven)] == ["changes_requested"]
    assert bool(pair.files.branches) == (terms is NIGHT)


def test_accepted_work_that_fails_its_checks_still_never_reaches_the_branch(pair):
    pair.configure(failed_check_runs=1)
    pair.run("a")
    pair.build(task="t1", passes=False)
    pair.do(control.AcceptTask("t1"))
    assert (pair.files.branches, pair.waiting()) == ({}, ["check_limit"])


@pytest.mark.parametrize("terms", [Terms(), NIGHT])
def test_a_reopened_task_keeps_its_id_and_its_spec(pair, terms):
    pair.run("a", terms=terms)
    task = pair.get("t1")
    pair.finish("t1")
    pair.do(commands.Reopen(task, "It breaks on Windows.", pair.found(TaskEnded)[0].commit))
    asked = pair.build(task="t1")
    assert "Fix task t1" in asked and "It breaks on Windows." in asked
    assert "Spec of a." in asked or terms is not NIGHT
    pair.review(task="t1")
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"] * 2
    names = [joined.name for joined in pair.found(AgentJoined)]
    assert len(set(names)) == len(names)


def planned(pair, plan="Use a dict."):
    texts = []
    for words in (plan, "A dict is too slow."):
        name = pair.get("t1").actor
        assert pair.state.agents[name].profile.access.permissions == "read-only"
        texts.append(pair.begin(name))
        if pair.state.agents[name].traits.overheard:
            pair.say(name, words)
        pair.end(name, answer="" if pair.state.agents[name].traits.overheard else words)
    (entry,) = pair.state.inbox.values()
    return entry, texts


@pytest.mark.parametrize("terms", [Terms(), NIGHT])
def test_nothing_is_built_before_the_person_approves_the_plan(pair, terms):
    pair.run("a", terms=replace(terms, plan=True))
    entry, (plan, critique) = planned(pair)
    assert plan.startswith("Plan task t1") and critique.startswith("Review task t1") and "Use a dict." in critique
    assert "Use a dict." in entry.text and "too slow" in entry.text
    pair.wait(86400)
    assert (list(pair.state.agents), pair.is_woken("codex")) == (["claude", "codex"], False)
    pair.do(control.Answer(entry.id, "Think again."))
    entry, (plan, _) = planned(pair, "Use a list.")
    assert all(part in plan for part in ("Use a dict.", "too slow", "Think again."))
    pair.do(control.Permit(entry.id, True, "Use a set."))
    assert "Use a set." in pair.build(task="t1")
    assert "Use a set." in pair.review(task="t1")


def test_a_refused_plan_ends_the_task(pair):
    pair.run("a", terms=replace(NIGHT, plan=True))
    pair.do(control.Permit(planned(pair)[0].id, False))
    assert [end.outcome for end in pair.found(TaskEnded)] == ["cancelled"]


def review_of_what_exists(pair, kind, text, reviewers=("claude", "codex")):
    pair.files.trees[PROJECT]["a.py"] = text
    item = control.Item("Review", "Review the changes.", CRITERIA)
    pair.do(control.StartRun((item,), checks=(TESTS,), terms=Terms(kind, reviewers=reviewers)))


@pytest.mark.parametrize(
    ("text", "first", "outcome"), [("new", True, "approved"), ("new", False, "rejected"), ("BUG", True, "rejected")]
)
def test_a_review_hears_every_reviewer_and_builds_nothing(pair, text, first, outcome):
    pair.add("codex")  # It does not wait for the task that has the person's files.
    review_of_what_exists(pair, "review", text)
    assert "the diff of a.py" in pair.review(first, task="t2")
    pair.review(task="t2")
    assert [end.outcome for end in pair.found(TaskEnded)] == [outcome]
    assert {joined.access.permissions for joined in pair.found(AgentJoined)} == {"read-only"}


def test_a_review_with_fix_has_a_fresh_builder_mend_the_findings(pair):
    review_of_what_exists(pair, "fix", "new", ("codex",))
    pair.review(False)
    assert pair.task.actor == "claude-t1" and "Add one." in pair.build()
    pair.review()
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"]


def test_in_place_nobody_reviews_its_own_work(pair):
    with pytest.raises(Refused, match="its own work"):
        pair.add("codex", terms=Terms(reviewers=("codex",)))


def test_a_reopened_task_is_not_taken_for_a_new_spec_of_its_backlog(pair):
    pair.run("a")
    task = pair.get("t1")
    pair.finish("t1")
    pair.do(commands.Reopen(task, text="More.", commit=pair.found(TaskEnded)[0].commit))
    pair.run("a", "b")
    assert [task.spec.name for task in pair.state.tasks.values()] == ["a", "b"]


def test_a_reopened_task_keeps_its_spec_and_what_its_checks_left(pair):
    pair.add("codex")
    pair.note(FilesLeftOut("t1", ("report.xml",)))
    pair.write({"report.xml": ""})
    task = pair.task
    pair.finish("t1")
    pair.do(commands.Reopen(task, text="More.", commit=""))
    pair.do(control.StartRun((control.Item("A task", "The whole spec.", CRITERIA),)))
    assert list(pair.state.tasks) == ["t1"]
    pair.finish("t1")
    assert "report.xml" not in pair.files.snapshots[pair.found(TaskEnded)[-1].snapshot]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_move_on_a_task_that_has_not_begun_is_refused(pair, agent):
    pair.add("codex")
    queued = pair.add("codex")
    for move in (commands.Judge(agent, queued, "approved"), commands.ReportDone(agent, queued, "Done.")):
        with pytest.raises(Refused):
            pair.do(move)
    assert pair.get(queued).step == "queued"
