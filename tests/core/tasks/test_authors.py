"""Who may have written a change, and so may not be the one to approve it."""

from bridge.core import commands
from protocol.events.tasks import TaskEnded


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
