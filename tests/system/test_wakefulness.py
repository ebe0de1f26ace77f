"""Keeping the machine awake, with a stand-in for the system's program."""

import pytest

from bridge.system import wakefulness
from tests.admin.support import alive, busy, checks, said

# As the real ones do, it runs the command that follows its options, and ends with it.
STANDIN = """#!/bin/sh
case "$1" in {refused}) echo '{words}' >&2; exit 1;; esac
while [ "${{1#-}}" != "$1" ]; do shift; done
echo $$ >> {log}
"$@"
"""


def install(sandbox, refused="nothing", words="Failed to inhibit: Access denied"):
    """Returns a function that lists the runs of it that are still alive."""
    (log := sandbox.root / "inhibitors").touch()
    (program := sandbox.bin / wakefulness.PROGRAM).write_text(STANDIN.format(refused=refused, words=words, log=log))
    program.chmod(0o755)
    return lambda: [pid for pid in map(int, log.read_text().split()) if alive(pid)]


def test_the_machine_stays_awake_while_work_is_owed_and_never_beyond_the_daemon(standin):
    holders = install(standin)
    gate = busy(standin, env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "600000"})
    standin.wait_for(holders)
    standin.kill_daemon()
    standin.wait_for(lambda: not holders())
    standin.abg("start", env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "600000"})
    standin.wait_for(holders)
    gate.open()
    said(standin, "Long job done.")
    standin.wait_for(lambda: not holders())
    assert standin.status()["daemon"]["running"]


def test_after_a_refusal_it_asks_for_less_and_then_gives_up(sandbox, monkeypatch, capfd):
    monkeypatch.setattr(wakefulness, "PROGRAM", "systemd-inhibit")
    inhibitor = wakefulness.SleepInhibitor(sandbox.env)
    inhibitor.keep_awake(True)  # It is not installed.
    holders = install(sandbox, refused="*sleep")
    sandbox.wait_for(lambda: inhibitor.keep_awake(True) or holders())
    sandbox.wait_for(lambda: inhibitor.keep_awake(False) or not inhibitor.process)
    install(sandbox, refused="*")
    sandbox.wait_for(lambda: inhibitor.keep_awake(True) or not inhibitor.process)
    assert capfd.readouterr().err.count("Access denied") == 3


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({}, "ok", "keeps this machine awake"),
        ({"refused": "*"}, "warn", "Access denied"),
        ({"refused": "*", "words": "Failed to connect to bus: No such file or directory"}, "skip", "no systemd"),
    ],
)
def test_the_doctor_says_whether_it_works(sandbox, options, status, words):
    install(sandbox, **options)
    found = checks(sandbox)["idle sleep"]
    assert found["status"] == status and words in found["detail"]
