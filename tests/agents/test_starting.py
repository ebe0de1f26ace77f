"""Starting a pair in unkind places. Codex is the stand-in, or missing."""

import itertools

import pytest


def test_the_daemon_starts_without_codex_says_so_and_finds_it_later(sandbox):
    started = sandbox.abg("start", check=False)
    assert "npm install -g @openai/codex" in started.stderr
    status = sandbox.status()
    assert (status["daemon"]["running"], status["codex"]["pid"]) == (True, None)
    assert status["attention"] == []  # Nobody has asked for it yet.
    claude = sandbox.standin_claude()
    assert not claude.call("reply", text="are you there").is_error
    (entry,) = sandbox.wait_for(lambda: sandbox.status()["attention"])
    assert "not on PATH" in entry["text"]
    sandbox.use_standin_codex()
    claude.wait_for_push("are you there")
    assert sandbox.status()["attention"] == []


def test_a_codex_that_dies_at_start_is_quoted_and_tried_ever_more_slowly(sandbox):
    shim = sandbox.bin / "codex"
    shim.write_text("#!/bin/sh\nprintf '\\033[31mError:\\033[0m a broken config.toml\\n' >&2\nexit 1\n")
    shim.chmod(0o755)
    claude = sandbox.standin_claude()
    claude.call("reply", text="wait for it")
    starts = sandbox.wait_for(lambda: len(found := sandbox.events(type="server.started")) >= 5 and found)
    pauses = [later["at"] - earlier["at"] for earlier, later in itertools.pairwise(starts)]
    assert all(pause >= 0.1 * 2**number for number, pause in enumerate(pauses))  # Load only lengthens them.
    assert [entry["text"].count("Error: a broken config.toml") for entry in sandbox.status()["attention"]] == [1]
    shim.unlink()
    sandbox.use_standin_codex()
    claude.wait_for_push("wait for it")


def test_many_starters_make_one_daemon(standin):
    senders = [standin.spawn("abg", "send", "codex", f"note {number}") for number in range(8)]
    assert [sender.wait() for sender in senders] == [0] * 8
    standin.wait_for(lambda: len(standin.history(from_="codex")) == 8)
    assert [len(standin.events(type=kind)) for kind in ("daemon.started", "server.started")] == [1, 1]


def test_a_server_started_by_a_daemon_that_claude_revived_keeps_its_key(standin):
    standin.abg("start", env={"OPENAI_API_KEY": "dummy-for-codex"})
    claude = standin.standin_claude()
    claude.call("get_messages")
    standin.kill_daemon()
    standin.wait_for(lambda: len(standin.events(type="agent.attached", agent="codex")) == 2)
    first = standin.kill_app_server()
    second = standin.wait_for(lambda: (pid := standin.status()["codex"]["pid"]) != first and pid)
    [server] = [process for process in standin.processes() if process.pid == second]
    assert server.environ()["OPENAI_API_KEY"] == "dummy-for-codex"


@pytest.mark.parametrize("on_path", [False, True], ids=["in the directory", "on PYTHONPATH too"])
def test_a_projects_own_modules_shadow_nothing(standin, on_path):
    for name in ("cli.py", "bridge.py", "protocol/__init__.py", "store/__init__.py", "msgspec.py", "queue.py"):
        (path := standin.project / name).parent.mkdir(exist_ok=True)
        path.write_text(f"raise SystemExit('the project\\'s own {name} was imported')\n")
    if on_path:
        standin.env["PYTHONPATH"] = f".:{standin.project}"
    claude = standin.standin_claude()
    claude.call("reply", text="hello")
    claude.wait_for_push("hello")
    assert len(standin.history()) == 2
