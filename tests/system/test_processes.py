"""Telling processes apart and ending trees of them, on a simulated Mac, so that no real process is within reach."""

import pytest

from bridge.system import processes
from bridge.system.environment import PAIR_VARIABLE, TAG_VARIABLE
from bridge.system.process_tree import ANY_TAG, ProcessTree
from tests.system.mac import CALLER, STOPPED, ZOMBIE, Mac

PAIR = "/state/bridges/main-1"
OURS = {PAIR_VARIABLE: PAIR}


@pytest.fixture
def mac(monkeypatch):
    return Mac(monkeypatch)


def tagged(tag, pair=PAIR):
    return {PAIR_VARIABLE: pair, TAG_VARIABLE: tag}


@pytest.mark.parametrize("seconds", [1, -1, 3600, -3600])
def test_setting_the_clock_changes_no_birth_mark(mac, seconds):
    pid, birth = mac.start(600)
    assert processes.birth_of(pid) == birth
    mac.set_clock(seconds)
    assert processes.birth_of(pid) == birth
    assert ProcessTree(PAIR, [(pid, birth)]).end() and pid not in mac.table


@pytest.mark.parametrize("later", [0.01, 1, 86400])
def test_a_process_that_took_the_pid_over_is_left_alone(mac, later):
    pid, birth = mac.start(600)
    mac.table[pid].started += later
    mac.start(601, parent=pid, session=pid, environ=OURS)
    assert not processes.is_alive(pid, birth)
    assert ProcessTree(PAIR, [(pid, birth)]).end() and processes.end({pid: birth})
    assert not mac.signalled


def test_a_zombie_has_ended_and_a_stopped_process_has_not(mac):
    zombie, stopped = mac.start(600, state=ZOMBIE), mac.start(601, state=STOPPED)
    assert not processes.is_alive(*zombie)
    assert processes.is_alive(*stopped) and processes.is_stopped(601)


def test_from_inside_the_servers_session_only_that_session_is_ended(mac):
    server = mac.start(400)
    mac.start(CALLER, parent=400, session=400)
    mac.start(600, parent=400, session=400)
    mac.start(700)
    assert 0 in mac.psutil.pids() and mac.getsid(0) == 400
    assert ProcessTree(PAIR, [server]).end()
    assert set(mac.signalled) == {600}


@pytest.mark.parametrize("pid", [0, 1])
def test_a_record_of_the_kernel_or_of_init_matches_nothing(mac, pid):
    mac.start(600, session=1, environ=OURS)
    birth = f"{mac.booted:.2f}"
    assert ProcessTree(PAIR, [(pid, birth)]).end()
    processes.end({pid: birth})
    assert not mac.signalled


def test_a_tree_holds_whatever_shows_one_sign_of_it(mac):
    root = mac.start(600, environ=tagged("t1"))
    mac.start(601, parent=600)  # It left the session and dropped the tag.
    mac.start(602, session=601)  # An orphan in that one's session.
    mac.start(603, environ=tagged("t1"))  # An orphan in a session of its own.
    mac.start(604, parent=603)
    mac.start(700, environ=tagged("t2"))
    mac.start(701, environ=tagged("t1", "/state/bridges/main-2"))
    mac.start(702, environ=OURS)  # The daemon, or the person's Claude.
    assert ProcessTree(PAIR, [root], "t1").end()
    assert set(mac.signalled) == {600, 601, 602, 603, 604}
    assert ProcessTree(PAIR, [], ANY_TAG).members().keys() == {700}


def test_in_the_session_of_a_dead_root_only_ours_are_ended(mac):
    root = mac.start(600)
    mac.start(601, parent=600, session=600, environ=OURS)
    mac.start(602, parent=600, session=600)
    mac.start(603, parent=600, session=600, words=["bwrap", "--", "/opt/codex", "--codex-run-as-fs-helper"])
    mac.start(604, parent=600, session=600, words=["bwrap", "--", "an-editor"])
    mac.exit(600)
    assert ProcessTree(PAIR, [root]).members().keys() == {601, 603}


def test_children_that_resist_or_are_born_meanwhile_are_ended_too(mac):
    root = mac.start(600)
    pids = iter(range(602, 700))
    mac.start(601, parent=600, on_sigterm=lambda: mac.start(next(pids), parent=601, on_sigterm=lambda: None))
    assert ProcessTree(PAIR, [root]).end()
    assert mac.table.keys() == {0, 1, CALLER}
