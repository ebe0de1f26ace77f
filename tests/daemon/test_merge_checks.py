"""The checks of a merge and of a base, with real git. Both agents are stand-ins."""

from bridge.standins.script import Shell
from tests.cli.test_backlogs import ALL, builds, git, write_spec
from tests.harness.project import Run, approval, done


def test_two_checks_may_write_one_report_that_git_does_not_ignore(team):
    team.codex_script.on("Build task t1", Shell("echo work > ours"), done(), "Built.")
    team.claude_script.on("Review task t1", approval(), "Fine.")
    checks = ("--check", "unit:echo unit > report.xml", "--check", "slow:echo slow > report.xml")
    status, result = Run(team, "spec.md", "--into", "night", "--to", "codex", *checks).end()
    assert (status, result["task"]["failedMerges"]) == (0, [])
    assert team.run("git", "ls-tree", "--name-only", "night").stdout.split() == ["ours", "spec.md"]


def test_three_merges_are_checked_at_once_and_only_the_one_that_fails_goes_back(team):
    (arrived := team.root / "arrived").mkdir()
    meet = f"touch {arrived}/$(basename $PWD); until [ $(ls {arrived} | wc -l) = 3 ]; do sleep 0.05; done"
    check = f"tests:case $PWD in */merge*) {meet};; esac; ! [ -e a -a -e b ] || [ -e mended ]"
    for task, name in (("t1", "a"), ("t2", "b"), ("t3", "c")):
        write_spec(team, name)
        builds(team, task, Shell(f"touch {name}"))
        team.codex_script.on(f"Fix task {task}", Shell("touch mended"), done(task), "Mended.")
    status, result = Run(team, "specs", "--into", "night", "--to", "codex", "--jobs", "3", "--check", check, *ALL).end()
    failed = [each["id"] for each in result["tasks"] if each["failedMerges"]]
    assert status == 0 and failed in (["t1"], ["t2"])
    assert git(team, "ls-tree", "--name-only", "night").split() == ["a", "b", "c", "mended", "spec.md"]
    assert git(team, "rev-list", "--count", "night") == "4"
    assert sum(len(each["baselineRuns"]) for each in result["tasks"]) == 1
    team.wait_for(lambda: len(git(team, "worktree", "list").splitlines()) == 1)


def test_what_a_check_generates_is_known_to_a_task_that_did_not_have_to_run_it(team):
    """The first task brings the generator, and the second one's builder runs it."""
    (team.project / ".gitignore").write_text("schema.py\n")
    git(team, "add", ".")
    git(team, "commit", "-qm", "Ignore the schema")
    write_spec(team, "a")
    write_spec(team, "b", after="a")
    builds(team, "t1", Shell("echo 'echo x = 1 > schema.py; date +%N > report.xml' > make.sh"))
    builds(team, "t2", Shell("touch b; sh make.sh"))
    check = "tests:! [ -e make.sh ] || sh make.sh"
    status, result = Run(team, "specs", "--into", "night", "--to", "codex", "--check", check, *ALL).end()
    assert (status, result["tasks"][1]["baselineRuns"], result["tasks"][1]["hiddenFiles"]) == (0, [], [])
    assert git(team, "ls-tree", "--name-only", "night").split() == [".gitignore", "b", "make.sh", "spec.md"]
