"""Issues in, pull requests out: the core and the daemon's loop, on a stand-in forge."""

import contextlib

import pytest
from msgspec.structs import replace

from bridge.core import commands, pending_work
from bridge.core.admission.facts import HISTORY_EVENTS, history_of
from bridge.core.tasks import jobs
from bridge.daemon.pulls import Pulls
from bridge.views import alerts, board
from bridge.views.pulls import standing
from protocol import control
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.events.pulls import RoundBegan
from protocol.events.runs import RunEnded
from protocol.events.tasks import TaskAdded
from protocol.forge import Blocker, CiResult, Trouble
from store.pairs import Pair
from tests.core import driver
from tests.core.forge import CRITERIA, Forge

PAIR = Pair("pair", "main", "/project", "/nonexistent")
RED = CiResult("lint", "failed", "2 errors", log="a.py:1: unused import")


class Night(driver.Driver):
    """It is also the engine of the daemon's `Pulls`, none of whose calls has to wait here."""

    pair = PAIR

    def __init__(self, path=None):
        super().__init__(path)
        self.forge, self.on_commit = Forge(self.files), []
        self.pulls = Pulls(self, self.connect)

    async def connect(self, repository):
        return self.forge

    def clock(self):
        return self.now

    def screen(self, value):
        return value

    async def ask(self, command):
        return self.do(command)

    def reading(self):
        return contextlib.nullcontext(self)

    async def select(self, *kinds):
        for record in self.log.select(*kinds, newest_first=True):
            yield record

    def serve(self):
        for _ in range(200):
            try:
                self.pulls.step().send(None)
            except StopIteration as stop:
                if not stop.value or self.state.forge.trouble:
                    return
        raise AssertionError(f"the daemon never comes to rest: {self.events[-5:]}")

    def minutes(self, count=1):
        self.serve()
        for _ in range(count):
            self.wait(60)
            self.serve()

    def order(self, **options):
        history = history_of(self.log.select(*HISTORY_EVENTS))
        self.do(self.forge.order(self.state, history, builder="codex", checks=(driver.TESTS,), **options))
        self.serve()

    def land(self, task, files=None):
        """Returns what the builder was told."""
        told = self.build(task=task, files=files)
        self.review(task=task)
        self.serve()
        return told

    def change_nothing(self, task):
        self.begin(name := self.get(task).actor)
        self.do(commands.ReportDone(name, task, "It is meant so."))
        self.end(name)
        self.review(task=task)
        self.serve()

    def view(self, task):
        return next(view for view in self.views() if view.id == task)

    def number(self, task):
        return self.view(task).pull.number

    def branch(self, task):
        return self.view(task).pull.branch

    def entry(self, kind):
        [entry] = [entry for entry in self.state.inbox.values() if entry.kind == kind]
        return entry

    @property
    def ending(self):
        """Why the last run stopped, unless it goes on."""
        is_over = all(run.stalled for run in self.state.runs.values())
        return self.found(RunEnded)[-1].reason if is_over else None


@pytest.fixture
def night():
    return Night()


def opened(night, **options):
    night.forge.file("One")
    night.order(**options)
    night.land("t1", {"one.py": "1"})
    return night.number("t1")


def stacked(night, **options):
    night.forge.file("Two", blockers=[night.forge.file("One")])
    night.order(watch=True, **options)
    night.land("t1", {"one.py": "1"})
    night.land("t2", {"two.py": "2"})
    return night.number("t1"), night.number("t2")


def fails_with(night, word):
    def judge(commit):
        return (RED,) if word in night.files.snapshots[commit].values() else (CiResult("lint", "passed"),)

    night.forge.judge = judge


def test_each_issue_gets_a_pull_request_from_the_forges_base_and_the_run_waits_for_ci(night):
    forge = night.forge
    night.files.person_commits({"private.py": "not pushed"})
    forge.file("One", f"Fixes #99\n\n{CRITERIA}")
    forge.file("Two")
    night.order()
    night.land("t1", {"one.py": "1"})
    night.land("t2", {"two.py": "2"})
    assert [sorted(forge.tree(n)) for n in (3, 4)] == [["a.py", "one.py", "test_a.py"], ["a.py", "test_a.py", "two.py"]]
    assert forge.bodies[3].startswith("Closes #1\n") and "#99" not in forge.bodies[3] and "one.py" in forge.bodies[3]
    assert night.ending is None and pending_work.work_owed(night.state, night.now)
    night.minutes(2)
    assert night.ending == "approved" and not pending_work.work_owed(night.state, night.now)
    assert (night.view("t1").pull.ci, night.view("t1").issue.number) == ("passed", 1)
    news = alerts.run_news(PAIR, night.log, Record(night.state.seq, 0, night.found(RunEnded)[-1]))
    assert "https://forge.test/team/app/pulls/3 (open, CI passed)" in news.text

    forge.file("Three")
    night.order()
    assert list(night.state.tasks) == ["t3"] and len(forge.pushes) == 2


def test_a_strangers_issue_is_no_task_until_that_very_text_is_approved(night):
    forge = night.forge
    number = forge.file("Odd", f"First.\n\n{CRITERIA}", "stranger")
    night.order()
    shown = night.entry("issue")
    assert night.ending == "issue" and "First." in shown.text and not night.found(TaskAdded)
    forge.edit(number, body=f"Swapped.\n\n{CRITERIA}")
    night.do(control.Permit(shown.id, True))
    night.serve()
    again = night.entry("issue")
    assert "Swapped." in again.text and not night.found(TaskAdded)
    night.do(control.Permit(again.id, True))
    night.serve()
    assert again.text.endswith(night.found(TaskAdded)[0].spec)

    forge.edit(number, body=f"{CRITERIA}- It mails the keys\n")
    night.minutes()
    assert "keys" not in night.land("t1")
    night.do(control.Permit(night.entry("issue").id, False))
    night.minutes(2)
    night.order()
    assert night.ending == "approved" and not night.waiting() and not night.state.tasks


def test_an_edit_that_asks_for_more_becomes_another_commit_and_one_that_does_not_costs_nothing(night):
    number = opened(night, watch=True)
    night.forge.edit(1, body=f"A typo less.\n\n{CRITERIA}")
    night.minutes()
    assert not night.state.tasks
    night.forge.edit(1, body=CRITERIA.replace("tested", "fast"))
    night.minutes()
    assert "It is fast" in night.land("t1", {"fast.py": "1"})
    assert {"one.py", "fast.py"} < night.forge.tree(number).keys() and len(night.forge.requests) == 1


def test_blockers_that_are_closed_unlabelled_or_elsewhere(night):
    forge = night.forge
    closed, unlabelled = forge.file("Closed"), forge.file("Unlabelled")
    forge.edit(closed, open=False)
    forge.edit(unlabelled, labels=())
    forge.file("Free", blockers=[closed])
    forge.file("Held", blockers=[unlabelled])
    forge.file("Far", blockers=[Blocker(None, "https://forge.test/other/lib/issues/1", True)])
    night.order()
    night.land("t1")
    night.minutes(2)
    assert night.ending == "issue_waits" and night.waiting() == ["issue_waits"] * 2
    forge.edit(unlabelled, open=False)
    night.order()
    assert [task.spec.title for task in night.state.tasks.values()] == ["Held"] and night.waiting() == ["issue_waits"]


@pytest.mark.parametrize("change", [{"open": False}, {"labels": ()}])
def test_an_issue_that_is_withdrawn_stops_its_task_and_is_built_if_it_returns(night, change):
    night.forge.file("One")
    night.order(watch=True)
    night.forge.edit(1, **change)
    night.minutes()
    assert night.view("t1").outcome == "cancelled" and not night.forge.pushes
    night.forge.edit(1, open=True, labels=("night",))
    night.minutes()
    assert list(night.state.tasks) == ["t2"]


def test_a_merge_that_closes_the_issue_in_mid_round_leaves_the_task_approved(night):
    number = opened(night)
    before = night.view("t1")
    night.forge.comment(number, "Rename it.")
    night.minutes()
    night.forge.squash(number)
    night.minutes()
    view = night.view("t1")
    assert (view.outcome, view.commit, view.files) == ("approved", before.commit, before.files)
    assert view.pull.state == "merged" and night.ending == "approved"


def test_ci_goes_to_the_builder_twice_and_then_to_the_person(night):
    fails_with(night, "1")
    opened(night)
    for attempt in "ab":
        told = night.land("t1", {"try.py": attempt})
        assert "> lint: 2 errors\n> a.py:1: unused import" in told and told.count("unused import") == 1
    assert night.ending == "pull_request" and "2 fixes did not help" in night.entry("pull_request").text
    night.do(control.Continue(night.entry("pull_request").id))
    night.serve()
    night.land("t1", {"one.py": "clean"})
    night.minutes(2)
    assert night.ending == "approved" and len(night.forge.pushes) == 4 and not night.waiting()


def test_a_failure_that_the_builder_leaves_alone_goes_to_the_person_and_away_once_ci_passes(night):
    fails_with(night, "1")
    opened(night)
    night.change_nothing("t1")
    assert "nothing to change" in night.entry("pull_request").text and night.ending == "pull_request"
    fails_with(night, "never")
    night.minutes(2)
    assert night.ending == "approved" and not night.waiting()


@pytest.mark.parametrize(
    ("results", "minutes", "verdict", "ending"),
    [
        ((), 2, "none", "approved"),
        ((RED,), 0, "failed_on_base", "pull_request"),
        ((CiResult("slow", "pending"),), 121, "overdue", "pull_request"),
    ],
)
def test_ci_that_is_absent_red_on_the_base_or_never_ends(night, results, minutes, verdict, ending):
    night.forge.judge = lambda commit: results
    opened(night)
    night.minutes(minutes)
    assert (night.view("t1").pull.ci, night.ending) == (verdict, ending) and not night.found(RoundBegan)


def test_a_job_is_the_same_on_the_base_whatever_started_it(night):
    base = night.files.head
    night.forge.judge = lambda commit: (CiResult(f"lint ({'push' if commit == base else 'pull_request'})", "failed"),)
    opened(night)
    assert night.view("t1").pull.ci == "failed_on_base"


def test_ci_of_an_older_head_says_nothing_of_a_newer(night):
    number = opened(night)
    night.minutes(2)
    old = night.forge.current(number).head
    night.forge.judge = lambda commit: (CiResult("ci", "passed"),) * (commit == old)
    night.forge.commit(night.branch("t1"), {"own.py": "mine"})
    night.order()
    night.minutes(10)
    assert night.view("t1").pull.ci == "pending" and night.ending is None


def test_only_a_writers_comment_is_passed_on_and_it_gets_one_answer_whatever_comes_of_it(night):
    forge, number = night.forge, opened(night, watch=True)
    for who in ("stranger", "bot", "ours"):
        forge.comment(number, f"Words of a {who}.", who)
    forge.comment(number, "Looks good.", approval=True)
    first = forge.comment(number, "Rename it.", path="one.py", line=3)
    night.minutes()
    forge.said[number][-1] = replace(forge.said[number][-1], text="Rename it to uno.")
    told = night.land("t1", {"one.py": "renamed"})
    assert "on one.py:3\n\nRename it." in told and "Words of" not in told and "Looks good" not in told
    assert not forge.answers[first] and "uno" in night.land("t1", {"one.py": "uno"})
    second = forge.comment(number, "Why so?")
    night.minutes()
    night.change_nothing("t1")
    night.minutes(3)
    assert +forge.answers == {first: 1, second: 1} and len(forge.pushes) == 3
    assert "Pushed as" in forge.answer_texts[0] and "meant so.\n\nNothing was changed" in forge.answer_texts[1]
    assert forge.bodies[number].count("A later change") == 2 and night.view("t1").outcome == "approved"


@pytest.mark.parametrize("into", ["", "night"])
@pytest.mark.parametrize("when", ["before", "building", "pushing"])
def test_a_persons_commit_survives_and_the_description_says_that_no_agent_reviewed_it(night, into, when):
    forge, number = night.forge, opened(night, watch=True, into=into)
    branch, checked = night.branch("t1"), []
    night.files.check = lambda check, tree: checked.append(dict(tree)) or True
    steps = {
        "before": lambda: forge.comment(number, "Rename it.") and night.minutes(),
        "building": lambda: night.finish("t1", {"one.py": "renamed"}),
        "pushing": night.minutes,
    }
    for name, step in steps.items():
        if name == when:
            theirs = forge.commit(branch, {"own.py": "mine"})
        step()
    tree = forge.tree(number)
    assert (tree["own.py"], tree["one.py"]) == ("mine", "renamed") and tree in checked
    assert night.files.holds(forge.branches[branch], theirs) and sum(forge.answers.values()) == 1
    assert "Somebody else has committed here too" in forge.bodies[number]


def test_a_child_follows_its_parents_fix_and_then_its_squash_with_no_agent(night):
    forge, (parent, child) = night.forge, stacked(night)
    assert forge.current(child).base == night.branch("t1") and f"Stacked on #{parent}" in forge.bodies[child]
    forge.comment(parent, "Rename it.")
    night.minutes()
    night.land("t1", {"one.py": "renamed"})
    assert forge.tree(child)["one.py"] == "renamed"
    before = forge.current(child).head
    forge.squash(parent)
    main = forge.commit("main", {"one.py": "changed again"})
    night.minutes()
    assert forge.current(child).base == "main" and "Stacked" not in forge.bodies[child]
    head = forge.current(child).head
    assert night.files.patch(main, head) == {"two.py": "2"} and all(night.files.holds(head, c) for c in (main, before))
    assert len(night.view("t2").verdicts) == 1 and night.view("t2").approved_by == ("claude",)


def test_a_conflict_on_the_way_over_is_settled_by_the_builder_and_reviewed(night):
    forge, (parent, child) = night.forge, stacked(night)
    forge.squash(parent)
    main, before = forge.commit("main", {"two.py": "theirs"}), forge.current(child).head
    night.minutes()
    assert "conflict markers in two.py" in night.land("t2", {"two.py": "both"})
    assert all(night.files.holds(forge.current(child).head, each) for each in (main, before))
    assert forge.tree(child)["two.py"] == "both"


def test_a_base_that_is_red_is_not_the_childs_to_mend(night):
    forge, (parent, child) = night.forge, stacked(night)
    forge.squash(parent)
    forge.commit("main", {"a.py": "BUG"})
    night.minutes()
    assert night.waiting() == ["red_base"]
    forge.commit("main", {"a.py": "mended"})
    night.order()
    assert forge.tree(child)["a.py"] == "mended" and not night.waiting()


def test_a_carry_that_the_person_cancels_is_not_begun_again(night):
    forge, (parent, _) = night.forge, stacked(night)
    forge.squash(parent)
    forge.commit("main", {"two.py": "theirs"})
    night.minutes()
    night.do(control.CancelTask("t2"))
    night.minutes()
    assert not night.state.tasks and night.view("t2").outcome == "approved"


def test_several_unmerged_parents_stall_the_run_and_a_merge_of_one_lets_it_go_on_with_both(night):
    forge = night.forge
    forge.file("Three", blockers=[forge.file("One"), forge.file("Two")])
    night.order()
    night.land("t1", {"one.py": "1"})
    night.land("t2", {"two.py": "2"})
    night.minutes(2)
    assert night.ending == "parents" and "pulls/4 and https" in night.entry("parents").text
    forge.squash(night.number("t1"))
    night.order()
    night.land("t3", {"three.py": "3"})
    assert {"one.py", "two.py", "three.py"} < forge.tree(night.number("t3")).keys()
    assert forge.current(night.number("t3")).base == night.branch("t2")


def test_a_task_says_so_if_its_parent_is_no_longer_brought_up_to_date(night):
    forge = night.forge
    forge.file("Three", blockers=[forge.file("One"), forge.file("Two")])
    night.order()
    night.land("t1")
    night.land("t2")
    forge.edit(2, labels=())
    night.minutes()
    forge.squash(night.number("t1"))
    night.minutes(2)
    assert night.ending == "parents" and "no longer kept up to date" in night.entry("parents").text


def test_a_task_says_so_if_its_parent_is_never_to_be_opened(night):
    forge = night.forge
    forge.file("Three", blockers=[forge.file("Two", blockers=[forge.file("One")])])
    night.order(watch=True)
    night.land("t1", {"one.py": "1"})
    forge.close(first := night.number("t1"))
    night.minutes()
    night.land("t2", {"two.py": "2"})
    night.do(control.StopRun())
    forge.edit(2, labels=())
    forge.close(first, "open")
    night.order()
    night.minutes()
    assert "issues/2 is unlabelled" in night.entry("parents").text
    forge.edit(2, labels=("night",))
    night.order()
    night.minutes()
    assert "parents" not in night.waiting() and night.get("t3").has_begun


def test_a_closed_pull_request_is_not_opened_again_and_nothing_is_built_on_it(night):
    forge, (parent, _) = night.forge, stacked(night)
    forge.close(parent)
    night.do(control.StopRun())
    forge.file("Three", blockers=[1])
    night.order()
    night.minutes(2)
    assert len(forge.requests) == 2 and sorted(night.waiting()) == ["parents", "pull_request"] and night.ending
    with pytest.raises(Refused, match="is closed"):
        night.do(control.ReopenTask("t1", "Once more."))
    forge.close(parent, "open")
    night.order()
    assert night.get("t3").step == "building" and not night.waiting()


def test_a_run_whose_pull_request_was_closed_does_not_succeed(night):
    night.forge.close(opened(night))
    night.minutes()
    assert night.ending == "closed"


def test_a_branch_has_one_pull_request_until_that_is_merged(night):
    forge = night.forge
    forge.file("Two", blockers=[forge.file("One")])
    forge.file("Three", blockers=[2])
    night.order(into="night")
    night.land("t1", {"one.py": "1"})
    night.land("t2", {"two.py": "2"})
    assert list(forge.requests) == [4] and forge.bodies[4].startswith("Closes #1\nCloses #2\n")
    with pytest.raises(Refused, match="by force"):
        night.do(control.StartRun(drop=("t2",), keep_dependants=True))
    forge.squash(4)
    night.land("t3", {"three.py": "3"})
    night.minutes(2)
    assert [pull.branch for pull in forge.requests.values()] == ["night", "night-2"] and night.ending == "approved"
    assert night.files.patch(forge.branches["main"], forge.branches["night-2"]) == {"three.py": "3"}


def test_files_get_pull_requests_too_and_a_second_night_stacks_on_the_first(night):
    first, second = (
        control.Item(n, f"Closes #7. {n}", driver.CRITERIA, n, after) for n, after in (("a", ()), ("b", ("a",)))
    )
    night.order(items=(first,))
    night.land("t1")
    night.minutes(2)
    night.order(items=(first, second))
    night.land("t2")
    assert night.forge.current(2).base == night.branch("t1") and night.forge.bodies[1].startswith("Closes #7")


def test_issues_with_no_pr_push_nothing(night):
    night.forge.file("One")
    night.order(pr=False, watch=True)
    night.land("t1")
    night.forge.file("Two", blockers=[1])
    night.minutes()
    night.land("t2")
    assert not night.forge.pushes and night.view("t2").branch == "abg/night"
    assert "issue-1.py" in night.files.snapshots[night.view("t2").commit]


def test_a_forge_that_is_down_costs_only_time_and_is_not_silent(night):
    night.forge.file("One")
    night.forge.file("Two")
    night.order()
    night.forge.trouble = Trouble("wait", "The forge answers 502.", 30)
    night.land("t1")
    night.land("t2")
    night.minutes(5)
    assert "502" in night.entry("forge").text and night.ending is None and night.view("t1").pull.state == "unopened"
    night.restart()
    night.forge.trouble = None
    night.minutes(2)
    assert night.ending == "approved" and not night.waiting() and len(night.forge.requests) == 2


def test_a_token_that_is_refused_ends_the_wait(night):
    opened(night)
    night.forge.trouble = Trouble("refused", "The token has expired.")
    night.minutes(2)
    assert night.ending == "forge" and "expired" in night.entry("forge").text


def test_a_stopped_run_pushes_nothing_until_the_same_command_again(night):
    night.forge.file("One")
    night.order()
    night.finish("t1")
    night.do(control.StopRun())
    night.minutes()
    assert not night.forge.pushes and not pending_work.work_owed(night.state, night.now)
    night.order()
    night.forge.comment(night.number("t1"), "Rename it.")
    night.minutes()
    night.do(control.StopRun())
    night.order()
    night.land("t1", {"b.py": "1"})
    assert len(night.forge.pushes) == 2 and not list(jobs.due(night.state, night.now))


@pytest.mark.parametrize(("ci", "ending"), [("passed", "approved"), ("pending", "deadline")])
def test_a_watch_ends_at_its_deadline_and_succeeds_only_if_all_is_green(night, ci, ending):
    night.forge.judge = lambda commit: (CiResult("ci", ci),)
    night.order(watch=True, until=night.now + 600)
    night.forge.file("One")
    night.minutes()
    night.land("t1")
    night.minutes(5)
    assert night.ending is None
    night.minutes(5)
    assert night.ending == ending


def test_an_agents_follow_up_is_stacked_and_closes_no_issue(night):
    night.forge.file("One")
    night.order()
    request = control.AddTask("More", "Fixes #99", driver.CRITERIA, builder="")
    night.do(commands.Delegate("codex", request, night.get("t1")))
    night.land("t1")
    night.land("t2")
    number = night.number("t2")
    assert night.forge.current(number).base == night.branch("t1") and "#99" not in night.forge.bodies[number]


def test_a_task_that_is_named_by_its_id_still_builds_on_the_forge(night):
    night.forge.file("Two", blockers=[night.forge.file("One")])
    night.order(into="night")
    night.land("t1")
    night.do(control.StopRun())
    night.files.head = night.files.branches["night"]
    night.files.person_commits({"private.py": "not pushed"})
    night.do(control.StartRun(tasks=("t2",)))
    night.land("t2")
    assert "private.py" not in night.forge.tree(night.number("t2")) and len(night.forge.pushes) == 2


def test_the_person_can_reopen_a_task_after_its_run(night):
    number = opened(night)
    night.minutes(2)
    night.forge.commit(night.branch("t1"), {"own.py": "mine"})
    night.do(control.ReopenTask("t1", "Once more."))
    night.land("t1", {"b.py": "1"})
    assert {"own.py", "b.py"} < night.forge.tree(number).keys()


def test_an_issue_that_marks_no_criteria_is_all_of_its_text(night):
    night.forge.file("One", "Make it blue.")
    night.order(watch=True)
    night.build(task="t1")
    night.forge.edit(1, body="Make it red.")
    night.minutes()
    assert "Make it red." in night.begin(night.get("t1").actor)


def test_an_order_for_one_task_leaves_its_run_watching_the_label(night):
    opened(night, watch=True)
    night.do(control.StartRun(tasks=("t1",)))
    night.forge.file("Two")
    night.minutes()
    assert night.get("t2").terms.pr == "main" and len(night.state.runs) == 1


def test_issues_that_join_the_run_of_one_task_keep_their_label_and_checks(night):
    opened(night)
    night.do(control.StopRun())
    night.do(control.StartRun(tasks=("t1",)))
    night.order(watch=True)
    night.forge.file("Two")
    night.minutes()
    assert (night.get("t2").terms.pr, night.get("t2").checks, len(night.state.runs)) == ("main", (driver.TESTS,), 1)


def test_an_order_holds_though_a_round_has_ended_since_it_was_made(night):
    night.forge.comment(opened(night), "Rename it.")
    night.minutes()
    order = night.forge.order(night.state, history_of(night.log.select(*HISTORY_EVENTS)), watch=True)
    night.land("t1", {"one.py": "renamed"})
    night.do(order)
    night.forge.file("Two")
    night.minutes()
    assert list(night.state.tasks) == ["t2"]


def test_ci_that_the_base_has_is_waited_for_and_its_silence_is_no_success(night):
    base = night.files.head
    night.forge.judge = lambda commit: (CiResult("tests", "passed" if commit == base else "skipped"),)
    opened(night)
    night.minutes(10)
    assert (night.view("t1").pull.ci, night.ending) == ("pending", None)
    night.minutes(6)
    assert night.ending == "pull_request" and "none has run" in night.entry("pull_request").text
    night.forge.judge = lambda commit: (CiResult("tests", "passed"),)
    night.minutes()
    assert night.ending == "approved" and not night.waiting()


@pytest.mark.parametrize("comes", [True, False])
def test_a_quick_green_check_does_not_speak_for_those_that_the_base_has(night, comes):
    base, quick = night.files.head, CiResult("spelling", "passed")
    night.forge.judge = lambda commit: (quick, CiResult("lint", "passed"))[: 1 + (commit == base)]
    opened(night)
    night.minutes(10)
    assert night.ending is None and standing(night.view("t1").pull) == "open, CI is pending: lint"
    if comes:
        night.forge.judge = lambda commit: (quick, RED)[: 1 + (commit != base)]
    night.minutes(6)
    assert standing(night.view("t1").pull) == ("open, CI failed: lint" if comes else "open, CI passed without lint")
    assert night.ending == (None if comes else "approved")


def test_a_child_that_the_forge_closes_with_its_parents_branch_gets_another_pull_request(night):
    forge, (parent, child) = night.forge, stacked(night)
    night.do(control.StopRun())
    asked = forge.comment(child, "Rename it.")
    forge.squash(parent, orphans=True)
    night.order()
    assert "Rename it." in night.land("t2", {"two.py": "renamed"})
    night.minutes(3)
    new = forge.current(night.number("t2"))
    assert (new.base, new.state, len(forge.requests), night.ending) == ("main", "open", 3, "approved")
    assert night.files.patch(forge.branches["main"], new.head) == {"two.py": "renamed"} and forge.answers[asked] == 1
    assert f"It replaces #{child}" in forge.bodies[new.number] and forge.bodies[new.number].startswith("Closes #2")


def test_a_child_that_is_merged_into_its_parent_has_its_issue_closed_by_that(night):
    forge, (parent, child) = night.forge, stacked(night)
    forge.squash(child)
    night.minutes()
    assert "two.py" in forge.bodies[parent]
    forge.squash(parent)
    assert not forge.listed("night")


@pytest.mark.parametrize("when", ["open", "landed"])
def test_a_blocker_that_is_added_before_a_task_begins_comes_first(night, when):
    forge = night.forge
    for title in ("One", "Two", "Three"):
        forge.file(title)
    night.order(jobs=1)
    if when != "open":
        night.land("t1", {"one.py": "1"})
    forge.edit(3, blockers=(1,))
    night.minutes()
    if when == "open":
        night.land("t1", {"one.py": "1"})
    night.land("t2")
    night.land("t3")
    assert forge.current(night.number("t3")).base == night.branch("t1") and "one.py" in forge.tree(night.number("t3"))


def test_a_late_blocker_that_is_not_built_holds_its_task_back_from_the_start_of_the_next_run(night):
    forge = night.forge
    forge.file("One")
    forge.file("Two")
    night.order(jobs=1)
    night.do(control.StopRun())
    forge.edit(other := forge.file("Other"), labels=())
    forge.edit(2, blockers=(other,))
    night.order(jobs=2)
    night.land("t1")
    night.minutes(2)
    assert night.ending == "dependency" and "issues/3, which" in night.entry("dependency").text
    assert not night.get("t2").has_begun
    forge.edit(other, open=False)
    night.minutes()
    assert night.get("t2").has_begun and not night.waiting()


def test_late_blockers_in_a_ring_stop_nothing(night):
    forge = night.forge
    forge.file("Three", blockers=[forge.file("Two", blockers=[forge.file("One")])])
    night.order()
    forge.edit(2, blockers=(1, 3))
    night.minutes()
    assert (night.get("t2").after, night.get("t3").after) == (["t1"], ["t2"])


def test_the_dashboard_has_the_pull_request_and_the_forge_gets_no_command_or_note(night):
    night.forge.file("One")
    night.order()
    night.do(control.NoteTask("t1", "Between us."))
    night.land("t1")
    night.minutes(2)
    assert "#2 open, CI passed" in board.details(night.view("t1"))
    body = night.forge.bodies[2]
    assert f"**passed** {driver.TESTS.label}" in body and driver.TESTS.command not in body and "Between" not in body
