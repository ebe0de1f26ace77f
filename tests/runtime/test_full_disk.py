"""On a full disk or an I/O error nothing is acknowledged that is not stored, and all goes on when it is over."""

import contextlib
import ctypes
import json
import os
import resource
import subprocess
import sys

import pytest

from bridge.standins.script import Say

CLONE_NEWNS, MNT_DETACH = 0x20000, 2  # From <linux/sched.h> and <sys/mount.h>.
LONG_ANSWER = "[IMPORTANT] " + "long " * 100_000

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit or a mount namespace")


@contextlib.contextmanager
def writes_fail(sandbox, room):
    """The daemon's WAL can grow by `room` bytes. Beyond that, a write fails with an I/O error."""
    now = sandbox.status()
    pid, hard = now["daemon"]["pid"], resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (os.path.getsize(now["log"] + "-wal") + room, hard))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (hard, hard))


@contextlib.contextmanager
def disk_is_full(sandbox):
    filler = sandbox.state / "filler"
    with open(filler, "wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(1 << 16))
    yield
    filler.unlink()


@pytest.fixture
def small_disk(standin):
    """The state directory is a tmpfs that only this process and its children see."""
    libc = ctypes.CDLL(None)
    private = libc.unshare(CLONE_NEWNS) == 0 and subprocess.run(["mount", "--make-rprivate", "/"]).returncode == 0
    if not private or libc.mount(b"tmpfs", bytes(standin.state), b"tmpfs", 0, b"size=8m,mode=700"):
        pytest.skip("cannot mount a tmpfs here")
    yield standin
    standin.abg("kill", check=False)
    libc.umount2(bytes(standin.state), MNT_DETACH)


def log_trouble(sandbox):
    return [entry["text"] for entry in sandbox.status()["attention"] if entry["kind"] == "log"]


def start_a_turn(sandbox):
    gate = sandbox.gate()
    sandbox.codex_script.on("The question", gate, Say(LONG_ANSWER, "commentary"), "[IMPORTANT] Done.")
    claude = sandbox.standin_claude()
    claude.call("reply", text="The question")
    sandbox.wait_for(lambda: gate.reached() and sandbox.history(state="delivered"))
    return claude, gate


def check_recovery(sandbox, claude):
    claude.wait_for_push("Done.")
    assert [message["text"] for message in sandbox.history(from_="codex")] == [LONG_ANSWER, "[IMPORTANT] Done."]
    assert len(sandbox.codex_script.inputs()) == 1
    assert sandbox.events(type="log.recovered") and not log_trouble(sandbox)
    assert sandbox.abg_json("log", "verify")["ok"]


def test_a_full_disk(small_disk):
    sandbox = small_disk
    claude, gate = start_a_turn(sandbox)
    with disk_is_full(sandbox):
        gate.open()
        assert "disk is full" in sandbox.wait_for(lambda: log_trouble(sandbox))[0]
        assert "nothing was recorded" in claude.call("reply", text="Refused").text
        refusal = json.loads(sandbox.abg("send", "codex", "Refused", "--json", check=False).stdout)
        assert refusal["code"] == "log_unavailable"
    check_recovery(sandbox, claude)
    assert not sandbox.history(text="Refused")


def test_a_daemon_that_cannot_start_on_a_full_disk_says_why(small_disk):
    sandbox = small_disk
    sandbox.abg("send", "claude", "Stored")
    sandbox.abg("kill")
    with disk_is_full(sandbox):
        assert "disk space" in sandbox.abg("send", "claude", "Refused", check=False).stderr
        assert log_trouble(sandbox) and sandbox.history(text="Stored")
    sandbox.abg("send", "claude", "Later")
    assert [message["text"] for message in sandbox.history(from_="human")] == ["Stored", "Later"]


def test_a_turn_is_not_ended_over_an_answer_that_did_not_fit(any_codex):
    claude, gate = start_a_turn(any_codex)
    with writes_fail(any_codex, room=len(LONG_ANSWER) // 2):
        gate.open()
        # Small writes still succeed, so the daemon recovers, reads the answer again and fails again.
        any_codex.wait_for(lambda: len(any_codex.events(type="log.recovered")) > 1)
        assert not any_codex.history(from_="codex")
    check_recovery(any_codex, claude)
