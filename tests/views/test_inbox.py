"""What needs the person: it is never missing, and every command that is offered for it works."""

import shlex
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import replace

from bridge.core import commands
from bridge.core.inbox_kinds import KINDS
from bridge.core.state import Entry, State
from bridge.core.tasks.results import Failed
from bridge.views.inbox import view_of, waiting
from cli.terminal import inbox_view
from protocol import control
from protocol.events.attention import EntryKind
from protocol.events.tasks import Check, Limits, ParkCause, Terms
from store.pairs import pair_at
from tests.core.driver import CRITERIA, NIGHT, TESTS
from tests.core.tasks.test_controls import planned
from tests.core.tasks.test_proof import while_checks_run
from tests.core.tasks.test_pulls import Night
from tests.releases.surface import parse, root_command


@pytest.fixture
def needs(pair, tmp_path):
    project = pair_at(str(tmp_path), "main", str(tmp_path / "state"))
    return lambda running=True: waiting(project, pair.state, running)


def typed(command):
    """The request that this command line sends."""
    match shlex.split(command)[1:]:
        case ["continue", target]:
            return control.Continue(target)
        case ["answer", target, "TEXT"]:
            return control.Answer(target, "Do that.")
        case ["approve", target, *edit]:
            return control.Permit(target, True, "Another plan." if edit else "")
        case ["deny", target]:
            return control.Permit(target, False)
        case ["task", "cancel", task]:
            return control.CancelTask(task)
        case ["task", "accept", task]:
            return control.AcceptTask(task)
        case ["run", *tasks]:
            return control.StartRun(tasks=tuple(tasks))
    raise AssertionError(command)


def silent(pair, words=""):
    for _ in range(2):
        pair.begin(name := pair.get("t1").actor)
        pair.end(name, answer=words)


def round_limit(pair):
    pair.run("a", "b<a", limits=Limits(rounds=1))
    pair.build(task="t1")
    pair.review(False, task="t1")


def check_limit(pair):
    pair.configure(failed_check_runs=1)
    pair.run("a", "b<a")
    pair.build(task="t1", passes=False)


def no_report(pair):
    pair.run("a", "b<a")
    silent(pair)


def no_verdict(pair):
    pair.run("a", "b<a")
    pair.build(task="t1")
    silent(pair, "It looks fine to me.")


def unsettled(pair):
    pair.run("a", "b<a")
    while_checks_run(pair, ({"a.py": str(number)} for number in range(4)))
    pair.build(task="t1")


def dependency(pair):
    pair.run("a", "b<a")
    pair.do(control.CancelTask("t1"))


def plan(pair):
    pair.run("a", "b<a", terms=replace(NIGHT, plan=True))
    planned(pair)


def check_unavailable(pair):
    pair.files.prepare = lambda job, task: Failed("The disk is full.")
    pair.run("a", "b<a")
    del pair.files.prepare


def setup_failed(pair):
    pair.files.check = lambda check, tree: False
    pair.run("a", "b", jobs=1, checks=(Check("setup", "uv snyc", "setup"), TESTS))
    pair.files.check = lambda check, tree: True


def red_base(pair):
    pair.files.check = lambda check, tree: False
    pair.run("a", "b", jobs=1)
    pair.files.check = lambda check, tree: True


def merge_blocked(pair):
    pair.run("a", "b<a")
    pair.files.checked_out.add("night")
    pair.finish("t1")
    pair.files.checked_out.clear()


def no_change(pair):
    pair.run("a", "b<a")
    pair.finish("t1", files={"a.py": "old"})


def taken(pair):
    pair.run("a")
    pair.finish("t1")
    pair.files.branches["old"] = pair.files.branches["night"]
    pair.files.person_commits({"a.py": "theirs"})
    pair.do(rebase := control.StartRun(terms=NIGHT, rebase=True))
    pair.files.person_squashes("old")
    pair.do(rebase)
    pair.finish("t1", {"a.py": "both"})


def too_big(pair):
    pair.run("a", "b<a")
    pair.finish("t1", files={"data.bin": "huge"})


def no_worker(pair):
    pair.run("a", "b<a", checks=(Check("tests", "pytest --password [secret 1]"),), local_jobs=0)


def follow_up_limit(pair):
    pair.configure(follow_ups=0)
    pair.add()
    pair.do(commands.Delegate("codex", control.AddTask("More", "More.", CRITERIA, ""), pair.task))


def allowance(pair):
    pair.run("a", "b<a", limits=Limits(tokens=100))
    pair.build(tokens=200, task="t1")


def restarts(pair):
    pair.run("a", "b<a")
    for _ in range(4):
        pair.do(commands.Die("codex-t1", "it crashed"))


def asking(kind):
    def story(pair):
        pair.run("a", "b<a")
        pair.begin("codex-t1")
        pair.do(control.Raise(kind, "Well?", "codex-t1", "request"))

    story.__name__ = kind
    return story


def unfinished(pair):
    pair.do(control.StopRun(pair.run("a", "b<a", "c", "d")))


def unstarted(pair):
    draft = pair.add(None, terms=NIGHT)
    pair.do(control.StartRun((control.Item("b", "Spec.", CRITERIA, "b", (draft,)),), terms=NIGHT))


def parents(pair):
    pair.forge.file("Three", blockers=[pair.forge.file("One"), pair.forge.file("Two")])
    pair.order()
    pair.land("t1")
    pair.land("t2")
    pair.forge.squash(pair.number("t1"))  # As the entry asks. Nothing has looked since.


STORIES = (
    no_worker, round_limit, check_limit, no_report, no_verdict, unsettled, dependency, plan, check_unavailable,
    setup_failed, red_base, merge_blocked, no_change, too_big, follow_up_limit, allowance, restarts, unfinished,
    unstarted, parents, taken, *map(asking, ("question", "input", "permission", "blocked", "login")),
)  # fmt: skip


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.__name__)
def test_each_command_that_is_offered_settles_its_entry(story, tmp_path):
    project, choice, offered = pair_at(str(tmp_path), "main", str(tmp_path / "state")), 0, [None]
    while choice < len(offered):
        story(pair := Night(tmp_path / f"{choice}.db"))
        [entry] = [each for each in waiting(project, pair.state, True) if each.kind == story.__name__]
        if story not in (follow_up_limit, unfinished):
            assert {entry.task, *entry.blocks} == set(pair.state.tasks), "it accounts for every stuck task"
        offered = [entry.command, *entry.other_commands]
        pair.do(typed(offered[choice]))
        pair.serve()
        left = [(each.kind, each.id) for each in waiting(project, pair.state, True)]
        assert (entry.kind, entry.id) not in left, offered[choice]
        pair.log.db.close()
        choice += 1


def test_every_kind_has_commands_that_abg_takes(tmp_path):
    assert set(get_args(ParkCause)) <= {story.__name__ for story in STORIES}
    assert set(get_args(EntryKind)) == KINDS.keys()
    manual = (Path(__file__).parents[2] / "docs" / "watching.md").read_text()
    assert [kind for kind in KINDS if f"`{kind}`" not in manual] == []
    project, abg = pair_at(str(tmp_path), "main", str(tmp_path / "state")), root_command()
    for kind in KINDS:
        entry = view_of(project, State(), Entry("a1", kind, 0, "", "claude", "subject", "t1"))
        for command in (entry.command, *entry.other_commands):
            parse(abg, shlex.split(command)[1:])


def test_last_words_are_there_to_be_answered(pair, needs):
    no_verdict(pair)
    [entry] = needs()
    assert entry.text.endswith("It looks fine to me.") and entry.command == "abg answer a1 TEXT"


def test_a_run_that_is_owed_after_a_reboot_asks_for_a_daemon(pair, needs):
    pair.run("a", "b", "c")
    assert needs() == []
    [entry] = needs(running=False)
    assert (entry.text, entry.command) == ("A run has 3 tasks to go, but the daemon is not running.", "abg start")
    for task in ("t1", "t2", "t3"):
        pair.finish(task)
    assert needs(running=False) == []


def test_a_task_in_place_that_nothing_runs_asks_for_a_run(pair, needs):
    pair.add("claude")
    pair.begin("claude")
    assert [(entry.kind, entry.command) for entry in needs(running=False)] == [("unfinished", "abg run t1")]


def test_what_a_deadline_left_is_one_entry(pair, needs):
    pair.run("a", "b", "c", jobs=1, until=pair.now + 100)
    pair.finish("t1")
    pair.wait(1000)
    [entry] = needs(running=False)
    assert entry.text == "The run's deadline came with 2 tasks unfinished: t2 and t3."
    assert entry.command == "abg run t2 t3"


def test_a_request_for_permission_is_kept_whole_and_offered_only_where_it_is_shown_whole(pair, needs):
    script = "Codex asks permission: Bash\n" + "echo harmless\n" * 1000 + "rm -r ~"
    pair.run("a")
    pair.do(control.Raise("permission", script, "codex-t1", "request"))
    pair.do(control.Raise("failed", script))
    request, news = needs()
    assert request.text == script and news.text.endswith("more characters]")
    assert [(action.verb, action.id) for action in request.actions] == [("approve", "a1"), ("deny", "a1")]
    brief, whole = ("\n".join(inbox_view.lines(request, most)) for most in (6, None))
    assert "rm -r ~" not in brief and "approve" not in brief and "$ abg inbox" in brief
    assert "| rm -r ~" in whole and "$ abg approve a1" in whole


def test_a_follow_up_that_is_built_elsewhere_has_a_command_of_its_own(pair, needs):
    run = pair.run("a", terms=Terms("in_place", plan=True), builder="claude")
    more = control.AddTask("More", "More.", CRITERIA, "", terms=Terms("worktree"))
    pair.do(commands.Delegate("claude", more, pair.get("t1")))
    pair.do(control.StopRun(run))
    assert [entry.command for entry in needs() if entry.kind == "unfinished"] == ["abg run t1", "abg run t2"]
