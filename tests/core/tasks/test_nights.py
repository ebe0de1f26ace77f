"""A branch from one night to the next: starting again, rebasing, dropping, and what is remembered."""

import pytest
from msgspec.structs import replace

from bridge.core.admission.intake import Admit
from bridge.core.admission.preview import Preview
from bridge.core.tasks import jobs
from protocol import control
from protocol.errors import Refused
from protocol.events.branches import ResetIntended
from protocol.events.runs import RunEnded
from protocol.events.tasks import Check, Criterion, TaskEnded
from tests.core.driver import NIGHT, TESTS, Driver
from tests.core.tasks.test_admission import backlog, item

REBASE = control.StartRun(terms=NIGHT, rebase=True)


@pytest.fixture
def pair():
    """After a night that merged a, b and c as t1, t2 and t3."""
    pair = Driver()
    pair.do(backlog(item("a"), item("b"), item("c", "a"), jobs=1))
    for task in ("t1", "t2", "t3"):
        pair.finish(task)
    return pair


def on_night(pair):
    return pair.files.snapshots[pair.files.branches["night"]].keys() - {"test_a.py"}


def ends(pair):
    return {event.task: event for event in pair.events if isinstance(event, TaskEnded)}


def notes(pair, order):
    return " ".join(Preview(pair.state, order, pair.facts_for(order)).notes)


def commit_on_night(pair, changes):
    pair.files.branches["night"] = pair.files.on_top(pair.files.branches["night"], changes)


def drop(*tasks, **options):
    return control.StartRun(drop=tasks, **options)


@pytest.mark.parametrize("how", ["merge", "squash", "squash and delete"])
def test_a_branch_that_is_all_taken_starts_again_from_the_persons_work(pair, how):
    files = pair.files
    if how == "merge":
        files.head = files.branches["night"]
    else:
        files.person_squashes("night")
    if "delete" in how:
        del files.branches["night"]
    files.person_commits({"b.py": "theirs"})
    admission = pair.do(backlog(item("a"), item("b"), item("d", "b")))
    assert (admission.done, pair.get("t4").place.base) == (("t1", "t2"), files.head)


def test_a_night_with_nothing_to_build_leaves_the_branch_alone(pair):
    pair.files.person_squashes("night")
    pair.do(backlog(item("a")))
    assert not pair.found(ResetIntended)


def test_a_branch_with_anything_untaken_stays_until_it_is_rebased(pair):
    pair.files.person_squashes("night")
    commit_on_night(pair, {"mine.py": "mine"})
    tip, order = pair.files.branches["night"], backlog(item("a"), item("d"))
    assert "--rebase" in notes(pair, order)
    pair.do(order)
    assert pair.get("t4").place.base == tip


def test_a_branch_that_no_task_has_joined_is_never_moved(pair):
    pair.files.branches["release"] = old = pair.files.head
    pair.files.person_commits({"b.py": "theirs"})
    pair.do(backlog(item("d"), terms=replace(NIGHT, into="release")))
    assert pair.files.branches["release"] == old


def test_a_rebase_checks_each_commit_again_and_asks_no_agent(pair):
    commit_on_night(pair, {"mine.py": "mine"})
    old, sent, checked = pair.files.branches["night"], len(pair.messages), []
    pair.files.person_squashes("night", 1)
    pair.files.person_commits({"day.py": "theirs"})
    pair.held = lambda job: isinstance(job, jobs.CheckCandidate) and checked.append(job.candidate)
    pair.do(REBASE)
    assert on_night(pair) == {"a.py", "b.py", "c.py", "mine.py", "day.py"}
    assert pair.files.ahead(pair.files.head, pair.files.branches["night"]) == checked and len(checked) == 3
    assert (len(pair.messages), pair.state.tasks, old in pair.files.kept) == (sent, {}, True)
    assert [(view.outcome, view.approved_by) for view in pair.views()[1:]] == [
        ("approved", ("claude",)),
        ("approved", ("claude",)),
        ("accepted", ()),
    ]
    assert pair.found(RunEnded)[-1].reason == "approved"


@pytest.mark.parametrize("theirs", [{"b.py": "theirs"}, {"day.py": "clashes with b"}], ids=["conflict", "red"])
def test_what_no_longer_fits_goes_to_its_builder_and_the_rest_wait(pair, theirs):
    pair.files.check = lambda check, tree: not ("day.py" in tree and tree.get("b.py", "").startswith("new"))
    pair.files.person_commits(theirs)
    pair.do(backlog(item("a"), item("b"), item("c", "a"), item("d"), rebase=True))
    assert [(task.id, task.step) for task in pair.state.tasks.values()] == [
        ("t2", "building"),
        ("t3", "queued"),
        ("t4", "queued"),
    ]
    pair.do(control.StopRun())
    assert pair.do(backlog(item("a"), item("b"), item("c", "a"), item("d"))).ids == {"d": "t4"}
    assert "Fix task t2" in pair.build(task="t2", files={"b.py": "both"})
    assert "t2" in pair.state.tasks, "the new work needs a new review"
    pair.review(task="t2")
    assert (list(pair.state.tasks), pair.get("t4").place.base) == (["t4"], ends(pair)["t3"].commit)


def test_a_task_that_had_begun_merges_only_once_the_branch_is_whole(pair):
    pair.do(backlog(item("d"), jobs=1))
    pair.build(task="t4")
    pair.files.person_commits({"b.py": "theirs"})
    pair.do(backlog(item("d"), jobs=1, rebase=True))
    pair.review(task="t4")
    assert "d.py" not in on_night(pair)
    pair.finish("t2", {"b.py": "both"})
    assert (on_night(pair), pair.state.tasks) == ({"a.py", "b.py", "c.py", "d.py"}, {})


def test_a_waiting_task_moves_to_the_new_tip_with_its_work_and_its_findings(pair):
    pair.configure(review_rounds=1)
    pair.do(backlog(item("d")))
    pair.build(task="t4")
    pair.review(False, task="t4")
    pair.files.person_commits({"day.py": "theirs"})
    pair.do(REBASE)
    pair.write({"by-hand.py": "mine"}, "t4")
    pair.do(control.Continue("t4"))
    assert {"d.py", "day.py", "by-hand.py"} <= pair.files.tree_of(pair.get("t4")).keys()
    assert pair.get("t4").place.base == pair.files.branches["night"]
    assert "the review asks for changes" in pair.build(task="t4")


def test_a_branch_that_moves_under_a_reset_keeps_all_and_gains_nothing_twice(pair):
    pair.files.person_commits({"day.py": "theirs"})
    pair.held = lambda job: isinstance(job, jobs.ResetBranch)
    pair.do(REBASE)
    commit_on_night(pair, {"mine.py": "mine"})
    tip, pair.held = pair.files.branches["night"], lambda job: False
    pair.restart()
    pair.settle()
    assert (pair.files.branches["night"], pair.state.tasks, pair.waiting()) == (tip, {}, ["failed"])


def test_a_dropped_task_leaves_the_branch_and_does_not_come_back(pair):
    commit_on_night(pair, {"mine.py": "mine"})
    first = ends(pair)["t1"].commit
    pair.do(drop("t2"))
    assert on_night(pair) == {"a.py", "c.py", "mine.py"} and ends(pair)["t1"].commit == first
    assert [view.gone for view in pair.views()] == [None, "dropped", None, None]

    order = backlog(item("a"), item("b"), item("e", "b"))
    assert "You dropped t2" in notes(pair, order)
    for _ in range(2):
        admission = pair.do(order)
        assert (admission.done, admission.ids, pair.get("t5").parked) == (("t1",), {"e": "t5"}, "dependency")


def test_a_drop_names_what_builds_on_it_first(pair):
    pair.do(backlog(item("c", "a"), item("d", "c")))
    with pytest.raises(Refused, match=r"t3 \(c\), t4 \(d\).*task cancel t4.*task drop t1 t3"):
        pair.do(drop("t1"))
    pair.do(drop("t1", keep_dependants=True))
    assert pair.files.snapshots[pair.files.branches["night"]]["a.py"] == "old"
    assert "Do not bring that work back" in pair.log.event(pair.get("t4").texts.notes[-1]).text


def test_a_reopened_task_is_carried_and_dropped_with_all_its_commits(pair):
    pair.reopen_merged("t2")
    pair.finish("t2", {"b2.py": "more"})
    pair.files.person_commits({"day.py": "theirs"})
    pair.do(REBASE)
    assert {"b.py", "b2.py", "day.py"} <= on_night(pair)
    pair.do(drop("t2"))
    assert on_night(pair) == {"a.py", "c.py", "day.py"}


def test_what_is_taken_cannot_be_dropped_and_once_reverted_is_not_built_again(pair):
    pair.files.person_squashes("night")
    with pytest.raises(Refused, match="git revert"):
        pair.do(drop("t2"))
    pair.files.person_reverts(ends(pair)["t2"].commit)
    admission = pair.do(backlog(item("a"), item("b")))
    assert (admission.done, admission.ids) == (("t1",), {})


def test_a_reopened_task_starts_from_the_persons_latest_work(pair):
    pair.files.head = pair.files.branches.pop("night")
    pair.files.person_commits({"day.py": "theirs"})
    pair.reopen_merged("t1")
    assert pair.get("t1").place.base == pair.files.head


def test_a_dropped_task_is_reopened_with_its_work(pair):
    pair.do(drop("t2"))
    pair.reopen_merged("t2")
    pair.finish("t2", {"b2.py": "more"})
    assert {"b.py", "b2.py"} <= on_night(pair)


def test_a_new_criterion_is_built_once_as_a_follow_up(pair):
    old = item("b")
    edited = replace(old, spec=f"{old.spec}\nIt is fast.", criteria=(Criterion("new", "It is fast."), *old.criteria))
    assert pair.do(backlog(replace(old, criteria=old.criteria[:1]))).ids == {}
    assert pair.do(backlog(edited)).ids == pair.do(backlog(edited)).ids == {"b": "t4"}
    assert "Task t2 built an earlier version" in pair.build(task="t4")
    pair.do(control.AcceptTask("t4"))
    assert pair.do(backlog(edited)).done == ("t4",)
    pair.do(drop("t4"))
    assert pair.do(backlog(edited)).done == ("t2",)


def test_the_same_text_is_not_built_again_however_it_is_read_now(pair):
    order = backlog(replace(item("b"), title="Other", criteria=(Criterion("AC-001", "It was not seen before."),)))
    assert "changed" not in notes(pair, order) and pair.do(order).done == ("t2",)


def test_a_file_that_is_cut_up_otherwise_is_not_built_again():
    def part(name, title, *said):
        criteria = tuple(Criterion(f"AC-00{n}", text) for n, text in enumerate(said, 1))
        return control.Item(title, f"{name} of: One, Two, Three", criteria, name)

    pair = Driver()
    pair.do(backlog(part("x-T1", "One", "a", "b"), part("x-T2", "Two", "c", "d"), jobs=1))
    pair.finish("t1")
    pair.finish("t2")
    order = backlog(part("x-phase-1", "First", *"abcd"), part("x-phase-2", "Second", "d", "e"))
    assert "x-phase-1 is left out: all that it asks for was merged with t2 and t1" in notes(pair, order)
    assert pair.do(order).ids == {"x-phase-2": "t3"}
    assert pair.do(backlog(part("x-T3", "Three", "c", "d"))).ids == {"x-T3": "t4"}, "a neighbour with the same criteria"


def test_what_main_has_is_not_built_again_unasked_from_an_older_checkout(pair):
    pair.files.branches["main"] = pair.files.branches.pop("night")
    with pytest.raises(Refused, match=r"main has task t1.*--base main"):
        pair.do(backlog(item("a")))
    assert pair.do(backlog(item("a"), terms=replace(NIGHT, base="refs/heads/main"))).done == ("t1",)
    assert pair.do(backlog(item("a"), terms=replace(NIGHT, base="HEAD"))).ids == {"a": "t4"}


def test_checks_are_remembered_until_others_are_named_or_they_are_removed(pair):
    def checks_of(name, *checks, **options):
        task = pair.do(replace(backlog(item(name), **options), checks=checks)).ids[name]
        return [check.command for check in pair.get(task).checks]

    setup, lint = Check("setup", "sync", "setup"), Check("lint", "ruff")
    assert checks_of("d") == [TESTS.command]
    assert checks_of("e", setup) == [TESTS.command, "sync"]
    assert checks_of("f", lint) == checks_of("g", terms=replace(NIGHT, into="other")) == ["sync", "ruff"]
    pair.do(control.RemoveCheck("lint"))
    assert checks_of("h") == ["sync"]
    assert checks_of("i", lint) == ["sync", "ruff"]
    assert checks_of("j", Check("pre-commit", "hook")) == ["sync", "ruff", "hook"], "as the start of a run advises"
    order = replace(backlog(item("k")), checks=(TESTS, lint))
    assert "last time's pre-commit (`hook`)." in notes(pair, order)


def test_a_red_new_base_is_no_builders_fault(pair):
    pair.files.person_commits({"day.py": "BUG"})
    sent = len(pair.messages)
    pair.do(REBASE)
    assert (pair.waiting(), pair.files.branches["night"]) == (["red_base"], pair.files.head)
    pair.files.person_commits({"day.py": "mended"})
    pair.do(REBASE)
    assert (pair.state.tasks, len(pair.messages), on_night(pair)) == ({}, sent, {"a.py", "b.py", "c.py", "day.py"})


def test_a_dropped_spec_stays_out_under_another_name(pair):
    pair.do(drop("t2"))
    assert pair.do(backlog(replace(item("b"), name="moved/b"))).ids == {}


def test_a_misspelt_branch_is_not_made_by_a_rebase(pair):
    with pytest.raises(Refused, match="no branch nihgt"):
        pair.do(replace(REBASE, terms=replace(NIGHT, into="nihgt")))


def test_what_comes_after_a_task_that_is_given_up_on_the_way_waits_for_the_person(pair):
    pair.files.person_commits({"b.py": "theirs"})
    pair.do(backlog(item("b"), item("d", "b"), rebase=True))
    pair.do(control.CancelTask("t2"))
    pair.do(control.Continue("t3"))
    assert (list(pair.state.tasks), pair.get("t4").parked) == (["t4"], "dependency")


def test_work_that_the_person_accepts_is_not_first_moved_into_a_conflict(pair):
    pair.configure(review_rounds=1)
    pair.do(backlog(item("d")))
    pair.build(task="t4")
    pair.review(False, task="t4")
    pair.files.person_commits({"d.py": "theirs"})
    pair.do(REBASE)
    pair.do(control.AcceptTask("t4"))
    assert pair.files.snapshots[pair.files.branches["night"]]["d.py"] == "theirs"
    assert pair.get("t4").step == "building"


@pytest.mark.parametrize("together", [False, True], ids=["rebased", "squashed"])
def test_a_drop_finds_its_task_on_a_branch_that_the_person_rewrote_unless_it_shares_a_commit(pair, together):
    files, commits = pair.files, [end.commit for end in ends(pair).values()]
    files.person_commits({"day.py": "theirs"})
    files.branches["night"] = files.head
    for group in [commits] if together else [[commit] for commit in commits]:
        changes = files.patch(files.parents[group[0]], group[-1])
        files.branches["night"] = files.on_top(files.branches["night"], changes, copies=group)
    if together:
        with pytest.raises(Refused, match="in one commit"):
            pair.do(drop("t2"))
    else:
        pair.do(drop("t2"))
        assert on_night(pair) == {"a.py", "c.py", "day.py"}
        assert pair.do(backlog(item("a"), item("b"), item("c"))).ids == {}


def test_facts_from_before_a_reopening_are_refused(pair):
    pair.files.person_commits({"day.py": "theirs"})
    facts = pair.facts_for(REBASE)
    pair.reopen_merged("t1")
    with pytest.raises(Refused, match="run the command again"):
        pair.do(Admit(REBASE, facts))


def test_work_that_is_taken_while_it_waits_to_be_carried_is_not_merged_again(pair):
    old = pair.files.branches["night"]
    pair.files.person_commits({"day.py": "theirs"})
    pair.held = lambda job: isinstance(job, jobs.Prepare)
    pair.do(REBASE)
    pair.files.branches["old"] = old
    pair.files.person_squashes("old")
    pair.held = lambda job: False
    pair.do(REBASE)
    assert (pair.state.tasks, pair.files.branches["night"]) == ({}, pair.files.head)


@pytest.mark.parametrize(("word", "left"), [(control.AcceptTask, "new"), (control.Continue, "both")])
def test_work_that_is_taken_while_it_is_refitted_is_merged_again_only_on_the_persons_word(pair, word, left):
    pair.files.branches["old"] = pair.files.branches["night"]
    pair.files.person_commits({"b.py": "theirs"})
    pair.do(REBASE)
    pair.files.person_squashes("old")
    pair.do(REBASE)
    pair.finish("t2", {"b.py": "both"})
    assert (pair.waiting(), pair.files.branches["night"]) == (["taken"], pair.files.head)
    pair.do(word("t2"))
    if word is control.Continue:
        assert "conflict markers in b.py" in pair.build(task="t2", files={"b.py": "both"})
        pair.review(task="t2")
    assert not pair.state.tasks and pair.files.snapshots[pair.files.branches["night"]]["b.py"].startswith(left)
    assert pair.do(backlog(item("a"), item("b"), item("c", "a"))).ids == {}


def test_a_drop_knows_a_dependant_whose_dependency_was_built_anew(pair):
    pair.do(order := backlog(item("d"), item("e", "d")))
    pair.do(control.CancelTask("t4"))
    pair.do(order)
    pair.finish("t6")
    with pytest.raises(Refused, match="These build on t6: t5"):
        pair.do(drop("t6"))


def test_a_drop_of_a_tasks_earlier_work_names_what_builds_on_that_task(pair):
    pair.reopen_merged("t1")
    pair.finish("t1", {"a2.py": "more"})
    pair.files.person_commits({"day.py": "theirs"})
    pair.do(REBASE)
    with pytest.raises(Refused, match="These build on t4: t3"):
        pair.do(drop("t4"))


def test_what_was_merged_stays_built_when_its_reopening_is_cancelled(pair):
    pair.reopen_merged("t1")
    pair.do(control.CancelTask("t1"))
    order = backlog(item("a"), item("b"), item("d", "a"))
    assert "what t1 merged earlier stands" in notes(pair, order)
    admission = pair.do(order)
    assert (admission.done, admission.ids) == (("t2",), {"d": "t4"})
    pair.do(control.CancelTask("t4"))
    pair.do(drop("t1", "t3"))
    assert on_night(pair) == {"a.py", "b.py"} and pair.files.snapshots[pair.files.branches["night"]]["a.py"] == "old"


def test_what_a_cancelled_reopening_was_asked_for_is_still_to_be_built(pair):
    old = item("b")
    edited = replace(old, spec=f"{old.spec}\nIt is fast.", criteria=(Criterion("new", "It is fast."), *old.criteria))
    pair.reopen_merged("t2")
    assert pair.do(backlog(edited)).ids == {"b": "t2"}
    pair.do(control.CancelTask("t2"))
    assert pair.do(backlog(edited)).ids == {"b": "t4"}
    assert "Task t2 built an earlier version" in pair.build(task="t4")


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_rebase_carries_the_earlier_work_of_the_last_task_if_that_is_reopened(pair, is_cancelled):
    pair.reopen_merged("t3")
    if is_cancelled:
        pair.do(control.CancelTask("t3"))
    pair.files.person_commits({"day.py": "theirs"})
    pair.do(REBASE)
    assert {"c.py", "day.py"} <= on_night(pair)
    if is_cancelled:
        assert ends(pair)["t3"].outcome == "cancelled"
        assert pair.do(backlog(item("a"), item("b"), item("c", "a"))).ids == {}
