"""Another user reaches nothing of a pair's, and neither agent's secrets are kept or passed on."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from store.pairs import pair_at
from tests.harness import ABG

STRANGER = 54321
SECRETS = {"ANTHROPIC_API_KEY": "dummy-anthropic-key", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-oauth-token"}
OPENAI_KEY = "dummy-openai-key"
DEEP = "deep" * 25  # Too long for a socket's path, so the sockets go to a directory in /tmp.


def stranger_can(act, *arguments):
    """Whether another user succeeds. A failure other than a denial fails the test."""
    if (pid := os.fork()) == 0:
        status = 2
        try:
            os.setgroups([])
            os.setgid(STRANGER)
            os.setuid(STRANGER)
            try:
                act(*arguments)
                status = 0
            except PermissionError:
                status = 1
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, 1), f"could not try {act.__name__}{arguments} as user {STRANGER}"
    return status == 0


def connect(path):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(path)


@pytest.fixture
def shared_machine():
    if os.getuid() != 0:
        pytest.skip("only root can act as a second user")
    if os.environ.get("CI") != "true" and subprocess.run(["true"], preexec_fn=try_to_switch).returncode:
        pytest.skip("this root cannot act as a second user")
    umask = os.umask(0)
    yield
    os.umask(umask)


def try_to_switch():
    try:
        os.setuid(STRANGER)
    except OSError:
        os._exit(1)


@pytest.mark.parametrize("below", ["", DEEP])
def test_another_user_reaches_no_socket_and_no_file(shared_machine, any_codex, below):
    sandbox, state = any_codex, any_codex.state / below
    sandbox.env["AGENTBRIDGE_STATE_DIR"] = str(state)
    state.mkdir(exist_ok=True)
    for directory in (sandbox.root, sandbox.state, state, sandbox.root / "tmp", sandbox.home, sandbox.codex_home):
        directory.chmod(0o755)
    (state / "public").write_text("The stranger gets this far.")
    sandbox.abg("send", "codex", "Private", "--wait")
    pair = pair_at(str(sandbox.project), "main", str(state))
    files = [path for path in state.rglob("*") if path.is_file()]
    assert Path(pair.log) in files
    assert [path.name for path in files if stranger_can(Path.read_bytes, path)] == ["public"]
    for path in (pair.socket("daemon"), pair.socket("codex"), os.path.realpath(pair.socket("codex"))):
        connect(path)
        assert not stranger_can(connect, path)


@pytest.mark.parametrize("plant", ["directory", "link"])
def test_a_planted_socket_directory_is_refused(shared_machine, standin, plant):
    state, target = standin.state / DEEP, standin.root / "ours"
    pair = pair_at(str(standin.project), "main", str(state))
    target.mkdir()
    assert stranger_can(*((os.mkdir,) if plant == "directory" else (os.symlink, target)), pair.socket_dir)
    try:
        told = standin.abg("send", "codex", "Private", env={"AGENTBRIDGE_STATE_DIR": state}, check=False).stderr
        assert f"{pair.socket_dir} is not a directory of yours" in told
        assert not os.listdir(pair.socket_dir)
    finally:
        (shutil.rmtree if plant == "directory" else os.unlink)(pair.socket_dir)


def test_no_secret_is_kept_or_reaches_the_other_agent(standin):
    standin.env |= SECRETS | {"OPENAI_API_KEY": OPENAI_KEY}
    claude = standin.standin_claude(client_name="claude-code", inbox=True)  # Its `abg mcp` starts the daemon.
    token = psutil.Process(claude.mcp.process.pid).environ()["CLAUDE_CODE_MESSAGING_TOKEN"]
    claude.call("reply", text="Hello")
    assert claude.wait_for_push("echo:").route == "socket"

    codex = psutil.Process(standin.status()["codex"]["pid"])
    assert codex.environ()["OPENAI_API_KEY"] == OPENAI_KEY
    assert not {*SECRETS.values(), token} & set(codex.environ().values())

    shim = standin.bin / "claude"  # A stand-in that shows the environment which the launcher gives it.
    shim.write_text(f"#!{sys.executable}\nimport os\nprint(*os.environ.values())\n")
    shim.chmod(0o755)
    claude.close()
    given = standin.run(ABG, "claude").stdout
    assert SECRETS["ANTHROPIC_API_KEY"] in given and OPENAI_KEY not in given

    kept = [standin.abg(*command).stdout.encode() for command in (["events"], ["export"], ["logs"])]
    kept += [path.read_bytes() for path in standin.state.rglob("*") if path.is_file()]
    kept.append(" ".join(codex.cmdline()).encode())
    assert not [secret for secret in (*SECRETS.values(), token, OPENAI_KEY) for data in kept if secret.encode() in data]
