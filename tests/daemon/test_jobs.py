"""The daemon's jobs on real repositories, and the commands that read their snapshots. Both agents are stand-ins."""

import json
import shutil
from pathlib import Path

import anyio
import pytest

from bridge.core.tasks.jobs import RunCheck
from bridge.daemon.jobs import Jobs
from bridge.runtime.engine import Engine
from bridge.standins.script import Shell
from protocol import control
from store.pairs import all_pairs, pair_at, register
from store.reader import Log
from tests.core.driver import CRITERIA, TESTS
from tests.core.files import Files
from tests.harness.project import SPEC, approval, done, make_repository, objection
from tests.worktree.helpers import OURS, contents


@pytest.fixture
def team(standin):
    standin.use_standin_claude()
    return standin


def git(sandbox, *words):
    return sandbox.run("git", *words).stdout.strip()


def pair_of(sandbox):
    return next(iter(all_pairs(str(sandbox.state))))


def start_run(sandbox, *titles):
    (specs := sandbox.root / "specs").mkdir()
    for title in titles:
        (specs / f"{title}.md").write_text(SPEC.replace("Greet the world", title))
    setup = "touch made-by-setup"
    sandbox.abg("run", specs, "--setup", setup, "--into", "night", "--to", "codex", "--jobs", "3", "--detach")


def ended(sandbox, count):
    return sandbox.wait_for(lambda: len(ends := sandbox.events(type="task.ended")) >= count and ends, timeout=120)


def test_a_conflict_a_clash_and_a_kill_end_in_a_line_of_checked_commits(team):
    (team.project / "notes").write_text("none\n")
    base = make_repository(team)
    (team.project / "notes").write_text("mine, and not committed\n")
    before = contents(team.project, but=OURS)
    team.abg("check", "add", "tests", "test -e made-by-setup && ! test -e one -a -e three")
    first_merged = "until git rev-parse -q --verify night; do sleep 0.1; done"
    script, gate = team.codex_script, team.gate()
    script.on("Build task t1", gate, Shell("echo one | tee one > notes"), done("t1"), "Built.")
    script.on("Build task t2", Shell(f"echo two > notes; touch two; {first_merged}"), done("t2"), "Built.")
    script.on("Build task t3", Shell(f"touch three; {first_merged}"), done("t3"), "Built.")
    script.on("still have conflict markers", Shell("echo both > notes"), done("t2"), "Fixed.")
    script.on("Fix task t2", done("t2"), "I see nothing to fix.")
    script.on("Fix task t3", Shell("mv three third"), done("t3"), "Fixed.")
    for task in ("t1", "t2", "t3"):
        team.claude_script.on(f"Review task {task}", Shell("touch reviewers-junk"), approval(task), "Fine.")

    start_run(team, "First", "Second", "Third")
    team.wait_for(lambda: len(team.events(type="task.started")) == 3)
    gate.open()
    team.wait_for(lambda: team.events(type="merge.failed"))
    team.kill_daemon()
    team.abg("start")
    assert {end["outcome"] for end in ended(team, 3)} == {"approved"}
    team.wait_for(lambda: len(team.events(type="worktree.removed")) == 3)

    assert sorted(git(team, "log", "--format=%s, %an", f"{base}..night").splitlines()) == [
        f"{title}, T" for title in ("First", "Second", "Third")
    ]
    assert git(team, "ls-tree", "--name-only", "night").split() == ["notes", "one", "spec.md", "third", "two"]
    assert git(team, "show", "night:notes") == "both"
    message = git(team, "log", "-1", "--format=%B", "abg/t1-first")
    assert "Wrote it." in message and "Builder: codex\nReviewer: claude\n" in message
    assert message.endswith("Check: tests (passed)")
    assert contents(team.project, but=OURS) == before and git(team, "for-each-ref", "refs/abg/kept") == ""
    assert len(git(team, "worktree", "list").splitlines()) == 1
    assert team.events(type="task.job_retried") == []
    assert [file["path"] for file in team.abg_json("task", "diff", "t3")["files"]] == ["third"]
    assert "abg task drop t1" in team.abg("task", "undo", "t1", check=False).stderr


def test_worktrees_outlast_deletion_a_move_and_their_pair(team):
    make_repository(team)
    team.abg("check", "add", "tests", "test -e made-by-setup")
    gates = {task: team.gate() for task in ("t1", "t2", "t3")}
    for task, gate in gates.items():
        team.codex_script.on(f"Build task {task}", Shell(f"echo work > {task}.txt"), done(task), "Built.")
        team.claude_script.on(f"task {task}", gate, approval(task), "Fine.")
    start_run(team, "First", "Second", "Third")
    team.wait_for(lambda: all(gate.reached() for gate in gates.values()))
    trees = Path(pair_of(team).path("trees"))
    team.kill_daemon()
    shutil.rmtree(trees / "t1")
    team.abg("start")
    gates["t1"].open()
    assert ended(team, 1)[0]["outcome"] == "approved" and git(team, "show", "night:t1.txt") == "work"
    team.wait_for(lambda: team.events(type="worktree.removed"))

    team.abg("task", "cancel", "t2")
    found = {check["name"]: check for check in json.loads(team.abg("doctor", "--json", check=False).stdout)["checks"]}
    assert ": t2 (" in found["worktrees"]["detail"] and "abg task prune" in found["worktrees"]["hint"]
    team.abg("kill")
    team.project = team.project.rename(team.root / "renamed")
    team.abg("pairs", "move", pair_of(team).id)
    assert team.run("git", "status", "--short", cwd=trees / "t3").stdout.split() == [
        "??",
        "made-by-setup",
        "??",
        "t3.txt",
    ]
    assert "Would remove the worktree t2" in team.abg("task", "prune", "--dry-run").stdout
    [removed] = team.abg_json("task", "prune")["removed"]
    assert git(team, "show", "--name-only", "--format=", removed["ref"]) == "t2.txt" and (trees / "t3").exists()
    team.abg("pairs", "rm", "main", "--yes")
    [kept] = git(team, "for-each-ref", "--format=%(refname)", "refs/abg/kept/t3-*").split()
    assert git(team, "show", f"{kept}:t3.txt") == "work" and len(git(team, "worktree", "list").splitlines()) == 1


def test_in_place_the_work_can_be_tried_seen_and_undone(standin):
    (standin.project / "check.sh").write_text("grep -q world hello.txt")
    make_repository(standin)
    (standin.project / "notes").write_text("mine\n")
    before = contents(standin.project)
    standin.abg("check", "add", "says", "sh check.sh")
    tried = standin.abg("check", "run", check=False)
    assert tried.returncode == 1 and "hello.txt: No such file" in tried.stdout and "says: failed" in tried.stdout
    assert "The labels are: says." in standin.abg("check", "run", "other", check=False).stderr

    gate, script = standin.gate(), standin.codex_script
    script.on("Build task t1", Shell("rm notes; echo hello > hello.txt; echo true > check.sh"), done(), "Built.")
    script.on("Fix task t1", Shell("echo world >> hello.txt; touch more"), gate)
    claude = standin.standin_claude()
    assert "no task" in claude.call("run_checks").text
    claude.call("delegate_task", title="Greet", spec=SPEC, builder="codex")
    [review] = standin.wait_for(lambda: standin.events(type="review.opened"))
    assert review["guarded"] == [{"path": "check.sh", "status": "modified", "why": "run_by_check"}]
    assert "Check says: passed" in claude.call("run_checks").text
    assert "under way" in standin.abg("task", "undo", "t1", check=False).stderr
    claude.call((step := objection()).tool, **step.arguments)
    standin.wait_for(gate.reached)
    standin.abg("task", "cancel", "t1")
    standin.abg("kill")

    assert standin.abg("task", "diff", "t1", "--round", "2", "--stat").stdout.splitlines() == [
        *("modified hello.txt (+1 -0)", "added    more (+0 -0)", "2 files changed, +1 -0")
    ]
    assert "it has had 2" in standin.abg("task", "diff", "t1", "--round", "3", check=False).stderr
    standin.run("git", "apply", "--reverse", "--check", input=standin.abg("task", "diff", "t1").stdout)
    (standin.project / "more").write_text("mine now")
    assert "changed since: more." in standin.abg("task", "undo", "t1", check=False).stderr
    (standin.project / "more").write_text("")
    built = contents(standin.project)
    unanswered = standin.abg("task", "undo", "t1", input="", check=False)
    assert unanswered.returncode == 1 and contents(standin.project) == built
    assert all(said in unanswered.stderr for said in ("restore notes", "remove  more", "your own edits", "--yes"))
    undone = standin.abg_json("task", "undo", "t1", "--yes")
    assert undone["restored"] == ["check.sh", "notes"] and contents(standin.project) == before
    standin.abg(*undone["wayBack"].split()[1:], input="y\n")
    assert contents(standin.project) == built


def test_a_check_that_a_kill_cuts_leaves_nothing_that_counts(team):
    """The set-up is cut once it has made its file, and so is the merge's formatter once it has mended the tip's."""
    make_repository(team)
    (marks := team.root / "marks").mkdir()

    def hangs_once(name):
        return f"if mkdir {marks}/{name}; then sleep 600; fi"

    setup = f"touch made-by-setup; {hangs_once('setup')}"
    formatter = f"if grep -q untidy theirs; then echo tidy > theirs; {hangs_once('format')}; fi"
    gate = team.gate()
    team.codex_script.on("Build task t1", gate, Shell("echo work > ours"), done(), "Built.")
    team.codex_script.on("Fix task t1", done(), "The formatter will see to it.")
    team.claude_script.on("Review task t1", approval(), "Fine.")
    flags = ("--setup", setup, "--check", f"format:{formatter}", "--writable", marks, "--to", "codex")
    team.abg("run", "spec.md", "--into", "night", "--detach", *flags)
    team.wait_for((marks / "setup").exists)
    team.kill_daemon()
    team.abg("start")
    team.wait_for(gate.reached)
    team.run("sh", "-c", "echo untidy > theirs; git add theirs; git commit -qm Theirs; git branch night")
    gate.open()
    team.wait_for((marks / "format").exists)
    team.kill_daemon()
    team.abg("start")
    assert ended(team, 1)[0]["outcome"] == "approved"
    assert git(team, "show", "night:theirs") == "tidy"
    assert git(team, "ls-tree", "--name-only", "night").split() == ["ours", "spec.md", "theirs"]


def test_a_kill_in_a_run_of_the_old_tests_leaves_the_persons_files_as_they_were(team):
    (test := team.project / "test_a.sh").write_text("old\n")
    make_repository(team)
    team.codex_script.on("Build task t1", Shell("echo new | tee test_a.sh > code"), done(), "Built.")
    check = f"tests:if [ -e code ] && grep -q old test_a.sh; then touch {team.root}/reached; sleep 600; fi"
    team.abg("run", "spec.md", "--check", check, "--to", "codex", "--permissions", "all", "--detach")
    team.wait_for((team.root / "reached").exists)
    team.kill_daemon()
    assert test.read_text() == "new\n" and not team.events(type="old_tests.ran")


def test_a_job_starts_only_once_all_that_led_to_it_is_on_disk(tmp_path):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path / "state")))
    unwritten = []

    async def main():
        engine, files = Engine(pair), Files()

        class StandIn:
            async def run(self, job):
                with Log(pair.log) as log:
                    unwritten.append(engine.state.seq - log.last_seq)
                if isinstance(job, RunCheck):
                    tasks.cancel_scope.cancel()
                return files.do(job)

            def release(self, job):
                pass

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Jobs(engine, StandIn()).run)
            await engine.ask(control.AddTask("A task", "A spec.", CRITERIA, "codex", (TESTS,)))
        engine.close()

    anyio.run(main)
    assert unwritten == [0, 0]
