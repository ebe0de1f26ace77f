"""A worker's task becomes a pull request at home, and its feedback goes to a worker too."""

import pytest
from msgspec.structs import replace

from bridge.core import commands
from bridge.core.pulls import effects, looks
from protocol import control
from protocol.events.pulls import CommentsAnswered
from protocol.forge import Comment, PullRequest, Repository
from tests.core.driver import NIGHT
from tests.core.fleet.driver import Home

REMARK = Comment("c1", "comment", "https://forge/c1", "ann", "writer", "Rename it.")


def serve(home):
    """As a forge that does all that it is asked."""
    while job := next(effects.due(home.state), None):
        opened = PullRequest(1, "https://forge/1", "open", job.pull, job.commit, "main")
        home.do(effects.Begin(job), effects.Conclude(job, opened))
    home.talk()


def look(home, *comments):
    (pull,) = home.state.forge.pulls.values()
    home.do(looks.SeePull(pull.branch, replace(pull.request, head=pull.head), comments=comments))
    serve(home)
    return pull


@pytest.mark.parametrize("changes", [True, False])
def test_feedback_on_a_workers_pull_request_is_answered_from_a_worker(changes):
    home = Home()
    w1, terms = home.join(), replace(NIGHT, into="", pr="main", base=home.files.head)
    home.run("a", terms=terms, forge=control.Watching(Repository("https://forge", "o/r")))
    home.finish_on(w1, "t1", {"a.py": "first"})
    serve(home)
    first = look(home).head
    assert home.files.snapshots[first]["a.py"] == "first" and home.view("t1").pull.state == "open"

    look(home, REMARK)
    told = w1.begin(builder := w1.get("t1").actor)
    assert told.startswith("Fix task t1. Its pull request has feedback") and "ann writes\n\nRename it." in told
    assert w1.files.tree_of(w1.get("t1"))["a.py"] == "first"
    w1.write({"a.py": "renamed"} if changes else {}, "t1")
    w1.do(commands.ReportDone(builder, "t1", "My reasons."))
    w1.end(builder)
    w1.review(task="t1")
    home.talk()
    serve(home)
    head = look(home, REMARK).head
    assert (home.files.parents[head] == first) if changes else (head == first)
    assert home.found(CommentsAnswered, comments=("c1",)) and not (home.waiting() or w1.state.tasks)
