"""Nothing vanishes and nothing false passes: old tests, hidden files, empty and huge work, and an earlier review."""

import pytest
from msgspec.structs import replace

from bridge.core import commands
from bridge.core.tasks import earlier_review
from bridge.views import task_words
from protocol import control
from protocol.errors import Refused
from protocol.events.files import Clash, ReviewOpened
from protocol.events.safeguards import OldTestsRan
from protocol.events.tasks import Result, TaskEnded, Terms
from tests.core.driver import CRITERIA, TESTS
from tests.core.tasks.test_admission import backlog, item
from tests.core.tasks.test_cautions import amend

MET = (Result("AC-001", True), Result("AC-002", True))


def outcomes(pair):
    return [end.outcome for end in pair.found(TaskEnded)]


def cautions(pair):
    return list(task_words.cautions(pair.views()[0]))


def old_test_minds_new_code(check, tree):
    return (tree["a.py"], tree["test_a.py"]) != ("new", "old")


def test_a_change_to_the_tests_raises_nothing_if_the_old_ones_pass(pair):
    pair.add()
    pair.build(files={"a.py": "new", "test_a.py": "one more"})
    assert [run.outcome for run in pair.found(OldTestsRan)] == ["passed"]
    told = pair.review()
    assert "look at these first" not in told and "old tests" not in told
    assert (outcomes(pair), cautions(pair), pair.views()[0].guarded) == (["approved"], [], ())


def test_where_the_old_tests_fail_no_approval_counts_that_has_not_judged_the_change_by_name(pair):
    pair.files.check = old_test_minds_new_code
    pair.add()
    pair.build(files={"a.py": "new", "test_a.py": "gutted"})
    told = pair.begin("claude")
    assert "only with its changes to test_a.py" in told and "with the old tests: failed\n\nan old one is red" in told
    for more in ((), (Result("test_a.py", True),), (Result("test_a.py", False, "It hides a bug."),)):
        with pytest.raises(Refused, match=r"test_a\.py"):
            pair.do(commands.Judge("claude", "t1", "approved", "", (*MET, *more)))
    pair.do(commands.Judge("claude", "t1", "approved", "", (*MET, Result("test_a.py", True, "AC-001 asks for it."))))
    pair.end("claude")
    assert outcomes(pair) == ["approved"]
    assert cautions(pair)[0].endswith("Claude accepts the change to test_a.py: AC-001 asks for it.")


def test_the_warning_stays_with_a_task_that_is_carried_onto_a_new_base(pair):
    pair.files.check = old_test_minds_new_code
    pair.do(order := backlog(item("a")))
    pair.finish("t1", files={"a.py": "new", "test_a.py": "changed on purpose"})
    pair.files.person_commits({"day.py": "theirs"})
    pair.do(replace(order, rebase=True))
    assert outcomes(pair) == ["approved"] * 2 and "Claude accepts the change to test_a.py" in cautions(pair)[0]


def test_the_old_tests_are_run_for_each_snapshot_and_a_mended_one_needs_no_judgement(pair):
    pair.files.check = old_test_minds_new_code
    pair.add()
    pair.build(files={"a.py": "new", "test_a.py": "gutted"})
    pair.review(approves=False)
    pair.build(files={"a.py": "right", "test_a.py": "one more"})
    pair.review()
    assert [run.outcome for run in pair.found(OldTestsRan)] == ["failed", "passed"]
    assert (outcomes(pair), cautions(pair)) == (["approved"], [])


@pytest.mark.parametrize(("kind", "checks"), [("review", (TESTS,)), ("fix", ())])
def test_where_the_old_tests_cannot_be_run_the_change_is_still_pointed_out(pair, kind, checks):
    pair.files.trees["/project"]["test_a.py"] = "gutted"
    pair.do(control.StartRun((control.Item("Review", "Look.", CRITERIA),), checks=checks, terms=Terms(kind)))
    assert "look at these first: test_a.py" in pair.review(task="t1") and not pair.found(OldTestsRan)


def test_old_tests_that_fail_in_a_copy_where_the_new_ones_do_too_prove_nothing(pair):
    pair.files.check = old_test_minds_new_code
    amend(pair, "runoldtests", lambda tree: {"fails_anyway": True})
    pair.add()
    pair.build(files={"a.py": "new", "test_a.py": "gutted"})
    told = pair.review()
    assert "look at these first: test_a.py" in told and "old tests" not in told and outcomes(pair) == ["approved"]


@pytest.mark.parametrize("stays", [True, False])
def test_a_hidden_source_file_goes_back_to_the_builder_once_and_is_named_if_it_stays(pair, stays):
    hidden = {"lib/api.ts"}
    amend(pair, "takesnapshot", lambda tree: {"hidden": tuple(hidden), "kept_in": "/kept"})
    pair.run("a")
    pair.build(task="t1")
    assert not pair.found(ReviewOpened)
    if not stays:
        hidden.clear()
    assert "git ignores these new files, so no review or commit would have them: lib/api.ts" in pair.build(task="t1")
    hidden.clear()  # It was moved aside before the checks.
    pair.review(task="t1", approves=False)
    pair.build(task="t1")
    assert ("in no review or commit: lib/api.ts" in pair.review(task="t1")) == stays
    assert outcomes(pair) == ["approved"] and ["lib/api.ts" in text for text in cautions(pair)] == [True] * stays


@pytest.mark.parametrize("builder_wakes", [True, False])
def test_a_file_that_is_hidden_during_the_review_is_named_if_it_may_be_the_builders(pair, builder_wakes):
    hidden = set()
    amend(pair, "takesnapshot", lambda tree: {"hidden": tuple(hidden), "kept_in": "/kept"})
    pair.run("a")
    pair.build(task="t1")
    hidden.add("lib/api.ts")
    if builder_wakes:
        pair.types("codex-t1")
        pair.end("codex-t1")
    pair.review(task="t1")
    assert (
        outcomes(pair) == ["approved"] and ["lib/api.ts" in text for text in cautions(pair)] == [True] * builder_wakes
    )


def test_ignored_files_that_changed_in_place_are_named_even_if_the_task_is_accepted_unreviewed(pair):
    amend(pair, "takesnapshot", lambda tree: {"ignored_changes": ("dev.db",)})
    pair.add()
    pair.begin("codex")
    pair.do(control.AcceptTask("t1"))
    pair.read("codex")
    pair.end("codex")
    assert outcomes(pair) == ["accepted"] and cautions(pair)[-1].endswith("no review, commit or undo covers: dev.db.")


@pytest.mark.parametrize(("kind", "files"), [("no_change", {"a.py": "old"}), ("too_big", {"data.bin": "huge"})])
@pytest.mark.parametrize("accepts", [True, False])
def test_an_empty_task_and_a_huge_file_wait_for_the_person(pair, kind, files, accepts):
    pair.run("a")
    pair.finish("t1", files=files)
    pair.restart()
    assert (pair.waiting(), pair.files.branches) == ([kind], {})
    if accepts:
        pair.do(control.AcceptTask("t1"))
    else:
        pair.do(control.Continue("t1"))
        pair.files.trees["/t1"].pop("data.bin", None)
        assert "the person does not accept" in pair.build(task="t1", files={"a.py": "new"})
        pair.review(task="t1")
    assert outcomes(pair) == ["accepted" if accepts else "approved"] and "night" in pair.files.branches


def test_a_task_whose_work_another_has_merged_already_waits_too(pair):
    pair.run("a", "b", jobs=2)
    for task in ("t1", "t2"):
        pair.finish(task, files={"a.py": "the same"})
    assert (outcomes(pair), pair.waiting()) == (["approved"], ["no_change"])


def test_the_builder_is_told_what_clashed(pair):
    rebase = pair.files.rebase
    pair.files.rebase = lambda *job: replace(rebase(*job), clashes=(Clash("a.py", False, True),))
    pair.run("a", "b", jobs=2)
    for task in ("t1", "t2"):
        pair.finish(task, files={"a.py": task})
    told = pair.build(task="t2", files={"b.py": "and no choice"})
    assert "choose for a.py (yours changed it, and the other work deleted" in told and "Resolve the" not in told
    assert "still have conflict markers" in pair.begin(pair.get("t2").actor)


def test_a_fix_begins_with_the_findings_of_the_review_before_it(pair):
    def start(**terms):
        pair.do(control.StartRun((control.Item("Review", "Look.", CRITERIA),), terms=Terms(base="c1", **terms)))

    def earlier(base="c1", changed=("a.py",), edited=("a.py",)):
        records = pair.log.select(*earlier_review.EVENTS)
        return tuple(earlier_review.find(records, base, changed, lambda _: edited).verdicts.values())

    pair.files.trees["/project"]["a.py"] = "mine"
    start(kind="review")
    pair.review(task="t1", approves=False)
    assert earlier() and not earlier(base="c2") and not earlier(changed=("other.py",))
    assert earlier(base="c2", edited=("other.py",)), "the person has only committed or pulled since"
    start(kind="fix", mends=earlier())
    assert "a.py:7: Add one." in pair.build(task="t2")
    assert "a.py:7: Add one." in pair.review(task="t2")
    assert outcomes(pair) == ["rejected", "approved"] and not earlier()
