"""What a release left half done, this code finishes. The agents are stand-ins."""

import re

import pytest

from tests.harness.project import Run, waiting
from tests.releases import night, pins
from tests.store import logs

ARCHIVES = [path for release in pins.RELEASES for path in release.glob("night.tar.xz")]
# The work of the others was whole, so whoever builds one of them again shows in its file.
UNFINISHED = ("t2", "t7", "t8")


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.parent.name)
def test_a_night_that_was_left_half_done_is_finished(standin, archive):
    def git(*arguments):
        return standin.run("git", *arguments).stdout

    standin.use_standin_claude()
    night.unpack(standin, archive)
    for task in night.LEFT:
        for word in ("Build", "Fix"):
            standin.codex_script.on(f"{word} task {task}", *night.build(task, "morning"))
        standin.claude_script.on(f"Review task {task}", *night.verdict(task))
    log, head, tip = standin.status()["log"], git("rev-parse", "HEAD"), git("rev-parse", night.BRANCH).strip()
    stored = logs.sql(log, "SELECT * FROM events")
    assert night.states(standin) == night.LEFT
    assert "t4.part" in standin.abg("task", "diff", "t4").stdout

    standin.abg("continue", waiting(standin, "round_limit")["id"])
    status, result = Run(standin, *night.RUN[1:]).end()

    assert (status, result["reason"]) == (0, "approved"), result["attention"]
    assert night.states(standin) == dict.fromkeys(night.LEFT, ("approved", None))
    merged = re.findall(r"^Task: (t\d+)", git("log", "--reverse", "--format=%B", night.BRANCH), re.M)
    assert sorted(merged) == list(night.LEFT) and merged.index("t2") < merged.index("t8")
    git("merge-base", "--is-ancestor", tip, night.BRANCH)
    parts = {task: git("show", f"{night.BRANCH}:{task}.part") for task in night.LEFT}
    assert parts == {task: "morning\n" if task in UNFINISHED else "evening\n" for task in night.LEFT}
    assert git("show", f"{night.BRANCH}:t2.draft") == "evening\n", "the work of a cut turn is kept"
    for task in standin.abg_json("task", "list")["tasks"]:
        assert task["approvedBy"] == ["claude"]
        assert [task[runs][-1]["outcome"] for runs in ("checkRuns", "mergeRuns")] == ["passed", "passed"]
    assert (git("rev-parse", "HEAD"), git("status", "--porcelain")) == (head, "")
    assert logs.sql(log, "SELECT * FROM events")[: len(stored)] == stored
    standin.abg("log", "verify")
    standin.wait_for(lambda: len(git("worktree", "list").splitlines()) == 1, "the worktrees to be removed")
