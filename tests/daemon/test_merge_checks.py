"""What the checks of a merge may write. Both agents are stand-ins."""

from bridge.standins.script import Shell
from tests.harness.project import Run, approval, done


def test_two_checks_may_write_one_report_that_git_does_not_ignore(team):
    team.codex_script.on("Build task t1", Shell("echo work > ours"), done(), "Built.")
    team.claude_script.on("Review task t1", approval(), "Fine.")
    checks = ("--check", "unit:echo unit > report.xml", "--check", "slow:echo slow > report.xml")
    status, result = Run(team, "spec.md", "--into", "night", "--to", "codex", *checks).end()
    assert (status, result["task"]["failedMerges"]) == (0, [])
    assert team.run("git", "ls-tree", "--name-only", "night").stdout.split() == ["ours", "spec.md"]
