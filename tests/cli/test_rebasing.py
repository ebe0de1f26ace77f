"""`--rebase` and `task drop` with real git, and a daemon that is killed. Both agents are stand-ins."""

import signal
import time

import pytest

from bridge.standins.script import Shell, WriteFile
from tests.cli.test_backlogs import ALL, builds, git, outcome, write_spec
from tests.harness.project import Run, approval, done, task
from tests.real.lifelike import kill_everything


def commit(team, name, text, *options):
    (team.project / name).write_text(text)
    git(team, "add", name)
    git(team, "commit", "-qm", f"My {name}", *options)


def test_a_branch_follows_main_with_the_persons_commit_and_through_a_kill(team):
    for number, name in enumerate("abc", 1):
        write_spec(team, name)
        builds(team, f"t{number}", WriteFile(name, f"{name} of the night\n"))
    slow = team.root / "slow"
    check = f"waits:while [ -e {slow} ]; do sleep 0.1; done"
    assert outcome(team, "specs", "--into", "night", "--to", "codex", "--jobs", "1", "--check", check, *ALL)[0] == 0
    git(team, "switch", "-q", "night")
    commit(team, "mine", "by hand\n", "--author", "Other <o@example.org>", "--date", "2020-02-02T02:02:02+0200")
    git(team, "switch", "-q", "-")
    git(team, "cherry-pick", "night~3")
    commit(team, "c", "c of the day\n")
    shown = " ".join(team.abg("report").stdout.split())
    assert "`git merge night` would conflict in c" in shown and "$ abg run --rebase --into night" in shown
    days_later = team.abg_json("report", "--since", str(time.time()))
    assert (days_later["finished"], [each["id"] for each in days_later["earlier"]]) == ([], ["t2", "t3"])
    assert [(each["merged"], each["conflicts"]) for each in days_later["branches"]] == [(["t2", "t3"], ["c"])]

    slow.touch()
    checked = len(team.events(type="check.started"))
    first = Run(team, "--rebase", "--into", "night")
    team.wait_for(lambda: len(team.events(type="check.started")) > checked)
    kill_everything(team)
    assert first.process.wait() == -signal.SIGKILL and git(team, "rev-parse", "night") == git(team, "rev-parse", "HEAD")
    slow.unlink()
    team.codex_script.on("Fix task t3", Shell("grep -q '<<<<' c && echo both > c"), done("t3"), "Resolved.", once=True)
    team.claude_script.on("Review task t3", approval("t3"), "Good.")
    assert outcome(team, "--rebase", "--into", "night")[0] == 0
    assert git(team, "show", "night:c") == "both" and git(team, "rev-list", "--count", "HEAD..night") == "3"
    assert git(team, "log", "-1", "--format=%an %aI %s", "night") == "Other 2020-02-02T02:02:02+02:00 My mine"
    assert (task(team, "t2")["approvedBy"], task(team, "t2")["round"], task(team, "t3")["round"]) == (["claude"], 1, 2)

    assert "git revert" in team.abg("task", "drop", "t1", check=False).stderr
    team.abg("task", "drop", "t2")
    assert git(team, "diff", "--name-only", "HEAD", "night").split() == ["c", "mine"]
    (branch,) = team.abg_json("report")["branches"]
    assert (branch["merged"], branch["gone"], branch["command"]) == (["t1", "t3", "t4"], ["t2"], "git merge night")
    assert len(team.events(type="worktree.removed")) >= 3 and git(team, "for-each-ref", "refs/abg/kept/t*") == ""

    git(team, "switch", "-q", "night")
    team.abg("pause")
    assert "Reopened" in team.abg("task", "reopen", "t1", "While the branch is checked out.").stdout
    git(team, "switch", "-q", "-")
    git(team, "branch", "-D", "night")
    status, result = outcome(team, "t3")
    assert (status, result["reason"], result["task"]["gone"]) == (1, "changed", "lost")


@pytest.mark.parametrize(
    ("word", "left", "shown", "approvers"),
    [(("task", "accept"), "my mix", "a of the night", []), (("continue",), "their mix", "their mix", ["claude"])],
)
def test_a_commit_that_is_taken_while_it_is_refitted_is_put_to_the_person(team, word, left, shown, approvers):
    write_spec(team, "a")
    builds(team, "t1", WriteFile("a", "a of the night\n"))
    assert outcome(team, "specs", "--into", "night", "--to", "codex", *ALL)[0] == 0
    old = git(team, "rev-parse", "night")
    commit(team, "a", "a of the day\n")
    team.codex_script.on("Go on now", WriteFile("a", "their mix\n"), done("t1"), "Resolved.")
    team.claude_script.on("Review task t1", approval("t1"), "Good.")
    assert outcome(team, "--rebase", "--into", "night")[1]["attention"][0]["kind"] == "no_report"

    commit(team, "a", "my mix\n")
    git(team, "commit", "-q", "--amend", "--reuse-message", old)
    _, stop = outcome(team, "--rebase", "--into", "night")
    team.abg("answer", stop["attention"][0]["id"], "Go on now.")
    status, result = outcome(team, "t1")
    assert status != 0 and [entry["kind"] for entry in result["attention"]] == ["taken"]
    assert git(team, "rev-parse", "night") == git(team, "rev-parse", "HEAD")

    team.abg(*word, "t1")
    outcome(team, "t1")
    assert (git(team, "show", "night:a"), task(team, "t1")["approvedBy"]) == (left, approvers)
    assert task(team, "t1")["commit"] == git(team, "rev-parse", "night")
    assert f"+{shown}\n" in team.abg("task", "diff", "t1").stdout
