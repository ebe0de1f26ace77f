"""Naming, listing and deleting pairs."""

import hashlib
import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.admin.support import DAY, pair_dir, refusal, spoil


def test_names_and_ids_follow_the_old_rules(standin):
    pair_id = "Review-" + hashlib.sha256(f"{standin.project}\0-review".encode()).hexdigest()[:8]
    standin.abg("--pair", "other", "start", "--pair= -Review ")
    assert standin.status("--pair", "-REVIEW")["pairId"] == standin.status("--pair", pair_id)["pairId"] == pair_id
    [row] = standin.abg_json("pairs")
    expected = {"pairId": pair_id, "name": "-Review", "cwd": str(standin.project), "running": True, "threadId": None}
    assert row.items() >= expected.items()
    for bad in ("../up", "nul.txt", "dot.", "x" * 65):
        assert "cannot name a pair" in refusal(standin.abg("start", "--pair", bad, check=False))


def test_twenty_pairs_run_side_by_side_with_no_cross_talk(standin):
    standin.env["AGENTBRIDGE_IDLE_SHUTDOWN_MS"] = "600000"
    names = [f"p{number:02}" for number in range(20)]

    def talk(name):
        answer = standin.abg_json("send", "codex", f"for {name}", "--wait", "--pair", name)["answer"]
        assert answer.endswith(f"for {name}")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(talk, names))
        histories = pool.map(lambda name: standin.history("--pair", name), names)
        assert [[message["text"][-3:] for message in history] for history in histories] == [[n, n] for n in names]
    rows = standin.abg_json("pairs")
    assert [row["name"] for row in rows if row["running"]] == names
    assert len({row["threadId"] for row in rows}) == 20
    assert len(standin.abg_json("kill", "all")["stopped"]) == 20
    assert standin.processes() == []


def test_rm_says_what_would_be_lost_and_asks(standin):
    standin.abg("send", "claude", "keep me")
    directory = pair_dir(standin)
    unasked = standin.abg("pairs", "rm", "main", check=False)
    assert unasked.returncode == 1 and "1 message (1 not yet delivered)" in unasked.stderr and "--yes" in unasked.stderr
    assert standin.status()["daemon"]["running"]
    assert "run this there" in standin.abg("pairs", "rm", directory.name, "--yes", cwd=standin.home).stderr
    claude = standin.standin_claude()
    terminal = standin.terminal("abg", "pairs", "rm", "main")
    terminal.wait_for("[y/N]")
    terminal.send("y\r")
    assert terminal.wait_exit() == 0
    assert claude.call("reply", text="anyone?").is_error
    assert list(directory.parent.iterdir()) == []
    assert standin.abg_json("pairs", "rm", "main") == {"ok": True, "removed": []}


def test_prune_takes_only_pairs_that_are_long_gone(standin):
    places = {}
    for name in ("old", "recent", "present"):
        (project := standin.root / name).mkdir()
        places[name] = standin.state / "bridges" / standin.abg_json("start", "--pair", name, cwd=project)["pairId"]
    standin.abg("kill", "--all")
    for name in ("old", "recent"):
        shutil.rmtree(standin.root / name)
    for path in (*places["old"].iterdir(), *places["present"].iterdir()):
        os.utime(path, (time.time() - 2 * DAY,) * 2)
    (standin.state / "bridges/empty-00000000").mkdir()
    (nameless := standin.state / "bridges/nameless-00000000").mkdir()
    shutil.copy(places["old"] / "events.db", nameless)
    assert standin.abg("pairs").stdout.count("directory gone") == 2
    doomed = ["empty-00000000", places["old"].name]
    assert standin.abg_json("pairs", "prune")["wouldRemove"] == doomed
    assert standin.abg_json("pairs", "prune", "--apply")["removed"] == doomed
    assert set(nameless.parent.iterdir()) == {places["recent"], places["present"], nameless}


def test_broken_pairs_cost_the_others_nothing(standin):
    places = {}
    for name in ("corrupt", "newer", "nameless", "whole"):
        standin.abg("send", "codex", "hello", "--wait", "--pair", name)
        places[name] = pair_dir(standin, "--pair", name)
    for row in standin.abg_json("pairs"):
        if row["name"] in ("corrupt", "newer"):
            os.kill(row["pid"], 9)
    standin.wait_for(lambda: sum(row["running"] for row in standin.abg_json("pairs")) == 2)
    spoiled = {how: spoil(places[how], how) for how in ("corrupt", "newer")}
    (places["nameless"] / "pair.json").write_text("{")

    problems = {row["name"]: row["problem"] for row in standin.abg_json("pairs")}
    assert "salvage" in problems["corrupt"] and "upgrade" in problems["newer"] and "pair.json" in problems["-"]
    assert problems["whole"] is None
    assert standin.abg("pairs", "--threads").stdout.count("broken") == 2
    passed = json.loads(standin.abg("watchdog", "--json", check=False).stdout)
    assert [row["action"] for row in passed["pairs"]] == ["failed", "none", "failed", "none"]
    assert len(standin.abg_json("kill", "--all")["stopped"]) == 4
    assert standin.processes() == []
    for how, remedy in (("corrupt", "salvage"), ("newer", "upgrade")):
        for command in ("start", "restart", "resume"):
            assert remedy in refusal(standin.abg(command, "--pair", how, check=False))
        assert (places[how] / "events.db").read_bytes() == spoiled[how]
    standin.abg("start", "--pair", "nameless")
    assert standin.history("--pair", "nameless")[0]["text"] == "hello"


def test_odd_paths_and_stale_files_do_no_harm(standin):
    (project := standin.root / 'my "naïve" 项目\'s').mkdir()
    standin.project = project
    standin.env["AGENTBRIDGE_STATE_DIR"] = str(standin.state / ("é 'state' $HOME %h " * 5))
    standin.abg("start")
    directory, sockets = pair_dir(standin), os.path.dirname(standin.status()["codex"]["socket"])
    standin.kill_daemon()
    for name in ("daemon.lock", "maintenance.lock"):
        (directory / name).write_text("1")
    assert standin.abg_json("send", "codex", "still here", "--wait")["answer"].endswith("still here")
    standin.abg("restart")
    assert str(project) in standin.abg("pairs").stdout
    standin.kill_daemon()
    standin.abg("pairs", "rm", "main", "--yes")
    assert not directory.exists() and not os.path.exists(sockets)


def test_in_a_deleted_directory(sandbox):
    def run(command):
        return sandbox.run("sh", "-c", f"mkdir gone; cd gone; rmdir ../gone; exec abg {command}", check=False)

    assert "directory is gone" in refusal(run("doctor"))
    assert (run("pairs").returncode, run("kill --all").returncode) == (0, 0)


def test_on_a_full_disk_each_command_works_or_says_so_and_no_history_is_lost(standin):
    private = ["unshare", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=2m,mode=700 none {standin.state}"
    if not shutil.which("unshare") or subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    script = f"""{mount} || exit
        abg send codex "keep me" --wait >/dev/null
        cat /dev/zero >{standin.state}/filler 2>/dev/null
        abg restart; abg kill; abg start --pair another
        rm {standin.state}/filler
        abg history"""
    result = standin.run(*private, script)
    assert ["make room" in line for line in result.stderr.splitlines()] == [True, True]
    assert "Stopped main" in result.stdout and "keep me" in result.stdout
