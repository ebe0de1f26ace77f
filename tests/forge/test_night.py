"""The daemon's whole loop, with real git, against the stand-in for GitHub. The agents are stand-ins too."""

import json
from pathlib import Path

import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness import wait_for
from tests.harness.forges import KEY, git
from tests.harness.github import Failure
from tests.harness.project import waiting

CRITERION = "## Acceptance criteria\n\n- [ ] It is written\n"
FLAGS = ("--issues", "night", "--pr", "--to", "codex", "--check", "there:test -f spec.md")


@pytest.fixture
def team(team, github):
    github.adopt(team)
    team.env |= {"AGENTBRIDGE_FORGE_SECONDS": "1", "AGENTBRIDGE_CI_START_SECONDS": "1"}
    return team


def works(team, words, task, *steps, summary="Wrote it."):
    verdict = {"task_id": task, "verdict": "approved", "results": [{"id": "AC-001", "passed": True}]}
    team.claude_script.on(f"Review task {task}", CallTool("give_verdict", verdict), "Approved.")
    team.codex_script.on(words, *steps, CallTool("report_done", {"task_id": task, "summary": summary}), "Built.")


@pytest.mark.timeout(400)
def test_a_detached_night_on_github(team, github):
    def until(condition):
        return wait_for(condition, timeout=120, context=progress.read_text)

    def head(pull):
        return github.tips[pull["head"]["ref"]]

    def shows(pull, path):
        return github.git("show", f"{head(pull)}:{path}")

    github.check_run(github.tips["main"], "tests", "success", log="")
    greet = github.open_issue("Greet", CRITERION, labels=["night"])
    wave = github.open_issue("Wave", CRITERION, labels=["night"], blocked_by=[greet])
    works(team, "Name the world", "t1", Shell("echo hello world > hello.txt"), summary=f"See {team.project}/hello.txt")
    works(team, "helo is no word", "t1", Shell("echo hello > hello.txt"))
    works(team, "Build task t1", "t1", Shell("echo helo > hello.txt"), summary=f"I used {team.home}/bin/greeter.")
    works(team, "Build task t2", "t2", Shell("echo o/ > wave.txt"))
    team.env["AGENTBRIDGE_CI_START_SECONDS"] = "100"
    progress = Path(team.abg_json("run", *FLAGS, "--detach")["progress"])
    until(lambda: len(github.pulls()) == 2)
    parent, child = github.pulls()
    assert child["base"]["ref"] == parent["head"]["ref"] and f"Closes #{wave}\n" in child["body"]
    github.edit_pull(parent["number"], f"I have tried it.\r\n\r\n{parent['body']}")

    # A command of somebody who has no token is the quicker to start the next daemon, or else the follower is.
    team.kill_daemon()
    team.abg("start", env={KEY: ""})
    github.failures.append(Failure(403, "You have exceeded a secondary rate limit.", {"Retry-After": 1}))
    github.check_run(head(parent), "tests", "failure", log="2027-01-01T00:00:00.0Z helo is no word\n##[error]Exit 1\n")
    until(lambda: shows(child, "hello.txt") == "hello")
    assert "limits our requests" in progress.read_text()

    github.review(parent["number"], "comment", inline=[("hello.txt", 1, "Name the world.")])
    github.review(parent["number"], "comment", inline=[("hello.txt", 1, "STRANGE words.")], by="stranger")
    until(lambda: github.comments(parent["number"]) and shows(child, "hello.txt") == "hello world")
    github.merge(parent["number"], orphans=True)
    until(lambda: github.git("diff", "--name-only", f"main...{head(child)}") == "wave.txt")
    github.check_run(head(child), "tests", "success", log="")
    team.abg("run", "--stop")
    result = json.loads(team.abg("run", *FLAGS, "--json", env={"AGENTBRIDGE_CI_START_SECONDS": "1"}).stdout)

    parent, _, child = github.pulls()
    assert [(pull["url"], pull["ci"]) for pull in result["pulls"]][1:] == [(child["html_url"], "passed")]
    assert child["base"]["ref"] == "main" and parent["body"].startswith("I have tried it.\n")
    [answer] = github.comments(parent["number"])
    assert "See hello.txt" in answer and f"Pushed as {parent['head']['sha'][:12]}" in answer
    posted = str(github.issues) + github.git("log", "--all")
    assert "~/bin/greeter" in posted and str(team.root) not in posted and github.token not in posted
    heard = str(team.codex_script.inputs() + team.claude_script.inputs())
    assert "on hello.txt:1" in heard and "STRANGE" not in heard


@pytest.mark.timeout(300)
def test_the_persons_own_commit_on_the_branch_is_theirs_to_push(team, github):
    def commit_privately():
        tip = git(team.project, "rev-parse", "night")
        git(team.project, "branch", "-f", "night", git(team.project, "commit-tree", "night:", "-p", tip, "-m", "Mine"))
        return tip

    gate, flags = team.gate(), (*FLAGS, "--into", "night")
    first = github.open_issue("Greet", CRITERION, labels=["night"])
    github.open_issue("Wave", CRITERION, labels=["night"], blocked_by=[first])
    works(team, "Build task t1", "t1", Shell("echo hello > hello.txt"))
    works(team, "Build task t2", "t2", gate, Shell("echo o/ > wave.txt"))
    team.abg("run", *flags, "--detach")
    team.wait_for(gate.reached, timeout=90)
    before = commit_privately()
    gate.open()
    assert "would publish them" in waiting(team, "merge_blocked")["text"]
    git(team.project, "branch", "-f", "night", before)
    team.abg("run", *flags)
    assert github.git("log", "--format=%s", "main..night").splitlines() == ["Wave", "Greet"]

    commit_privately()
    assert "would publish them" in team.abg("run", *flags, check=False).stderr
