"""Who may have written a change, and so may not be the one to approve it."""

from bridge.core import commands
from protocol.events.files import FilesLeftOut
from protocol.events.tasks import TaskEnded, Terms


def test_a_reviewer_whose_turns_go_unseen_cannot_approve_its_own_edit(pair):
    pair.add("codex")
    pair.build()
    pair.do(commands.Receive("claude", tuple(pair.state.agents["claude"].unread), "transcript", "claude"))
    pair.write({"a.py": "mended by the reviewer"})
    pair.verdict("claude")
    assert pair.task.authors == ("claude",)
    pair.review()
    assert (pair.task.actor, pair.found(TaskEnded)) == ("codex", [])
    pair.review()
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"]


def test_a_file_that_a_member_writes_under_the_check_of_a_review_is_not_taken_for_litter(pair):
    def check(check, tree):
        tree["new.py"] = "by Codex"
        return True

    pair.files.check = check
    pair.types("codex")
    pair.run("changes", terms=Terms("review"), builder="")
    assert not pair.found(FilesLeftOut)
    assert "new.py" in pair.begin(pair.get("t1").actor)
