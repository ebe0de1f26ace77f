"""The guard's probe (shell stand-ins), its pending records, and the files that pairs share."""

import fcntl
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import psutil
import pytest

from bridge.agents.quota.account import Account
from bridge.agents.quota.pending import pending_record
from bridge.agents.quota.probe import Probed, read_probe
from protocol.quota import from_codex, from_status_line
from tests.core.budget.driver import DAY, HOUR, START, Driver, codex_limits, status_line

ANSWER = """echo '{"ok": true, "util": 42}'"""


@pytest.fixture
def environ(tmp_path):
    return {"HOME": str(tmp_path), "PATH": os.defpath}


def install(home, name, script):
    path = home / ".budget-guard" / "bin" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_no_probe_is_no_problem(environ):
    assert anyio.run(read_probe, "codex", environ) == Probed(None, None)


def test_each_probe_gets_its_own_arguments_and_the_first_usable_one_wins(tmp_path, environ):
    install(tmp_path, "probe.mjs", 'echo "$@" >> "$HOME/calls"')
    install(tmp_path, "budget-probe", f'echo "$@" >> "$HOME/calls"; {ANSWER}; exit 2')
    assert anyio.run(read_probe, "codex", environ).reading.gate_util == 42
    assert (tmp_path / "calls").read_text() == "codex probe\n--agent codex\n"


def test_a_named_probe_is_the_only_candidate(tmp_path, environ):
    install(tmp_path, "budget-probe", ANSWER)
    probed = anyio.run(read_probe, "codex", environ | {"AGENTBRIDGE_QUOTA_PROBE": str(tmp_path / "absent")})
    assert (probed.reading, "cannot be run" in probed.problem) == (None, True)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("yes", "more than 1 MiB"),
        (r"printf '\377<html>'", "not JSON"),
        ("echo '[1]'", "no quota figures"),
        ("exit 1", "nothing"),
    ],
)
def test_a_bad_probe_gives_a_reason(tmp_path, environ, script, problem):
    install(tmp_path, "budget-probe", script)
    assert problem in anyio.run(read_probe, "claude", environ).problem


def test_a_hanging_probe_times_out(tmp_path, environ):
    install(tmp_path, "budget-probe", "sleep 600")
    assert "no answer in 0.2 s" in anyio.run(read_probe, "claude", environ, 0.2).problem


def test_a_probes_children_end_with_it(tmp_path, environ):
    install(tmp_path, "budget-probe", 'sleep 600 & echo $! > "$HOME/child"; yes')
    anyio.run(read_probe, "claude", environ)
    child, deadline = int((tmp_path / "child").read_text()), time.monotonic() + 30
    while is_running(child) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(child)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def leave_record(home, name="pending/codex_1.json", **changes):
    record = {
        "status": "paused",
        "agent": "codex",
        "session_id": "s",
        "cwd": str(home),
        "util": 99,
        "reset": 7,
    }
    path = home / ".budget-guard" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record | changes))
    return path


def test_a_pending_record_has_one_identity_by_any_path(tmp_path, environ):
    scoped = leave_record(tmp_path)
    leave_record(tmp_path, "pending_codex.json")
    (tmp_path / "link").symlink_to(tmp_path)
    first = pending_record("codex", str(tmp_path), environ)
    scoped.write_bytes(b"\xff{")
    second = pending_record("codex", str(tmp_path / "link"), environ)
    assert (first.identity, first.reset_epoch) == (second.identity, 7)
    leave_record(tmp_path, util=100)
    assert pending_record("codex", str(tmp_path), environ).identity != first.identity


@pytest.mark.parametrize(
    "change",
    [
        {"status": "done"},
        {"agent": "claude"},
        {"session_id": ""},
        {"util": None},
        {"cwd": "/"},
        {"cwd": "/\0"},
    ],
)
def test_other_records_are_skipped(tmp_path, environ, change):
    leave_record(tmp_path, **change)
    assert pending_record("codex", str(tmp_path), environ) is None


def test_pairs_share_readings_but_accounts_do_not(tmp_path, environ):
    one, two = (Account(str(tmp_path), "codex", environ) for _ in range(2))
    other = Account(str(tmp_path), "codex", environ | {"CODEX_HOME": str(tmp_path / "work")})
    one.publish(from_codex(codex_limits((95, HOUR)), START))
    stamp = two.stamp()
    one.publish(from_codex(codex_limits(weekly=(20, DAY)), START))
    assert (other.latest(), two.stamp() != stamp) == (None, True)
    pair = Driver()
    pair.take("codex", two.latest())
    assert (pair.paused(), pair.view["codex"]["weekly"]["util"]) == (True, 20)
    assert pair.take("codex", two.latest()) == []


def test_a_redraw_or_a_bad_figure_does_not_freshen_the_shared_reading(tmp_path, environ):
    account = Account(str(tmp_path), "claude", environ)
    account.publish(from_status_line(status_line((40, HOUR)), START))
    stamp = account.stamp()
    account.publish(from_status_line(status_line((40, HOUR)), START + 900))
    assert account.stamp() == stamp
    account.publish(from_status_line(status_line((250, HOUR)), START + 901))
    latest = account.latest()
    assert (latest.at, latest.five_hour.util, len(latest.dropped)) == (START, 40, 1)


def test_damaged_locked_or_unwritable_files_raise_nothing(tmp_path, environ):
    account, reading = Account(str(tmp_path), "codex", environ), from_codex(codex_limits((9, HOUR)), START)
    account.publish(reading)
    (path,) = tmp_path.glob("accounts/*/readings.json")
    path.write_bytes(b'{"reports": \xff')
    assert (account.latest(), account.publish(reading), account.latest()) == (None, True, reading)
    with open(f"{path}.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert not account.publish(reading)
    assert not Account(str(path), "codex", environ).publish(reading)


def test_one_pair_wins_a_claim_and_keeps_it(tmp_path, environ):
    def claim(pair):
        return Account(str(tmp_path), "codex", environ).claim("record", f"pair-{pair}")

    with ThreadPoolExecutor(8) as pool:
        wins = list(pool.map(claim, range(8)))
    assert wins.count(True) == 1
    assert list(map(claim, range(8))) == wins


def test_the_cooldown_is_shared_and_forgets_a_time_in_the_future(tmp_path, environ):
    one, two = (Account(str(tmp_path), "codex", environ).cooldown for _ in range(2))
    assert (one.take(START, 1800), two.take(START + 1, 1800)) == (True, False)
    assert [two.take(START + t, 1800) for t in (1799, 1800, -1)] == [False, True, True]
    assert two.take(START, 0)
