"""The latest release, installed from this repository's history, is upgraded in place while it works."""

import io
import json
import shutil
import site
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from bridge.standins.script import CallTool
from protocol import __version__
from tests.admin.support import alive, checks, ran
from tests.harness import CLAUDE_READY, CODEX_READY
from tests.real.watching import receipt_of
from tests.store import logs

ROOT = Path(__file__).parents[2]
COMMIT, VERSION, FORMAT = "deeb04a", "0.3.0", 2


@pytest.fixture
def source(tmp_path):
    archive = shutil.which("git") and subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if not archive or archive.returncode:
        pytest.skip(f"needs git, and this repository's history back to the latest release ({COMMIT})")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "release")
    return tmp_path / "release"


def make_venv(path):
    """It borrows our dependencies, so that no package index is needed, but not this checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    [packages] = path.glob("lib/*/site-packages")
    borrowed = {*site.getsitepackages(), *(entry for entry in sys.path if entry.endswith("site-packages"))}
    (packages / "borrowed.pth").write_text("\n".join(borrowed))


def install(venv, source):
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run([venv / "bin/python", "-m", "pip", "--isolated", "install", *offline, source], check=True)


def mcp_servers(sandbox):
    return {process.pid for process in sandbox.processes() if "mcp" in process.cmdline()}


@pytest.mark.real
def test_the_latest_release_is_upgraded_under_a_running_turn_and_loses_nothing(sandbox, source):
    venv = sandbox.root / "venv"
    make_venv(venv)
    install(venv, source)
    abg = venv / "bin/abg"
    assert sandbox.run(abg, "--version").stdout == f"agentbridge v{VERSION}\n"
    sandbox.use_real_codex()
    model, gate = sandbox.use_real_claude(), sandbox.gate()
    sandbox.codex_script.on("long job", gate, "Long job done.")
    sandbox.codex_script.on("from the old server", "Heard.")
    sandbox.claude_script.on("ask Codex", CallTool("reply", {"text": "long job"}), "Asked.", once=True)
    sandbox.claude_script.on("Long job done", CallTool("reply", {"text": "from the old server"}), "Sent.", once=True)

    codex = sandbox.terminal(abg, "codex")
    codex.wait_for(CODEX_READY)
    sandbox.wait_for(lambda: sandbox.status()["codex"]["threadId"])
    claude = sandbox.terminal(abg, "claude", "ask Codex")
    claude.wait_for(CLAUDE_READY)
    sandbox.wait_for(lambda: gate.reached() and sandbox.events(type="turn.ended", agent="claude"))
    sandbox.run(abg, "send", "codex", "queued before")
    before, servers = sandbox.status(), mcp_servers(sandbox)
    rows = logs.sql(before["log"], "SELECT * FROM events")
    assert logs.sql(before["log"], "PRAGMA user_version") == [(FORMAT,)] and servers
    assert "older installation" in checks(sandbox)["build drift"]["detail"]

    install(venv, ROOT)
    sandbox.run(abg, "start")
    assert [event["version"] for event in sandbox.events(type="daemon.started")] == [VERSION, __version__]
    assert not alive(before["daemon"]["pid"]) and sandbox.status()["codex"]["pid"] == before["codex"]["pid"]

    # The turn ends, its answer wakes Claude through the old `abg mcp`, and Claude writes again through that.
    gate.open()
    assert receipt_of(sandbox, "Heard.")
    assert ran(sandbox) == ["long job", "queued before", "from the old server"]
    assert len(model.saw("Long job done.")) == 1
    codex.wait_for("Heard.")
    assert servers <= mcp_servers(sandbox)
    assert logs.sql(before["log"], "SELECT * FROM events ORDER BY seq")[: len(rows)] == rows
    assert sandbox.abg_json("log", "verify")["ok"] and sandbox.status()["attention"] == []

    # The old release neither takes the pair back nor misreads its log.
    old = [sys.executable, "-P", source / "agentbridge_entry.py"]
    sandbox.run(*old, "start", check=False)
    assert len(sandbox.events(type="daemon.started")) == 2
    claude.close()
    sandbox.abg("kill")
    stopped = logs.contents(before["log"])
    for command in (["status"], ["history"], ["send", "codex", "Hello"], ["log", "verify"], ["log", "salvage"]):
        refusal = sandbox.run(*old, *command, "--json", check=False)
        assert refusal.returncode == 1 and "from a newer release" in json.loads(refusal.stdout)["error"]
    assert logs.contents(before["log"]) == stopped
