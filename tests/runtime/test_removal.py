"""The pair's files are deleted under a live daemon."""

import shutil
from pathlib import Path

import pytest

from protocol.events.process import DaemonStopped
from store import schema
from store.writer import LogWriter
from tests.admin.support import alive
from tests.store import logs


@pytest.mark.parametrize("suffix", ["", "-wal"])
@pytest.mark.parametrize("replaced", [False, True])
def test_a_commit_into_a_deleted_file_fails(tmp_path, suffix, replaced):
    path = logs.write(tmp_path / "events.db", logs.conversation(1))
    with LogWriter(str(path)) as log:
        logs.append(log, [DaemonStopped("kept")])
        Path(f"{path}{suffix}").unlink()
        if replaced:
            Path(f"{path}{suffix}").touch()
        with pytest.raises(schema.Removed):
            logs.append(log, [DaemonStopped("lost")])


def test_the_old_daemon_acknowledges_nothing_and_leaves_with_its_server(any_codex):
    sandbox = any_codex
    claude = sandbox.standin_claude()

    def delete_state():
        status = sandbox.status()
        shutil.rmtree(sandbox.state)
        return status["daemon"]["pid"], status["codex"]["pid"]

    # Claude is still connected to the old daemon.
    sandbox.abg("send", "codex", "Before", "--wait")
    sandbox.abg("log", "backup", "copy.db")
    old = delete_state()
    refusal = claude.call("reply", text="Into the void")
    assert refusal.is_error and "deleted" in refusal.text and "`abg start`" in refusal.text
    sandbox.wait_for(lambda: not any(map(alive, old)))
    sandbox.abg("start")
    assert not claude.call("reply", text="Afresh").is_error
    claude.wait_for_push("Afresh")

    # A second daemon starts before the old one has noticed, and is not disturbed by its leaving.
    # The real app-server refuses to start while the old one lives, and is tried again.
    old = delete_state()
    sandbox.abg("start")
    new = sandbox.status()["daemon"]["pid"]
    sandbox.wait_for(lambda: not any(map(alive, old)))
    assert sandbox.abg_json("send", "codex", "After", "--wait")["answer"] == "echo: After"
    assert [message["text"] for message in sandbox.history(to="codex")] == ["After"]
    assert sandbox.status()["daemon"]["pid"] == new and not sandbox.status()["attention"]
    assert sandbox.abg_json("log", "verify")["ok"]

    # The manual's way back to the old history.
    sandbox.abg("pairs", "rm", "main", "--yes")
    sandbox.abg("log", "salvage", "--backup", "copy.db")
    assert [message["text"] for message in sandbox.history(to="codex")] == ["Before"]
