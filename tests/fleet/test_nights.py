"""Backlogs on several machines: the real nats-server, and each machine in a network namespace of its own.

The agents are stand-ins, unless a test is marked `real`.
"""

import contextlib
import json
import shutil
import time
import zlib

import anyio
import pytest

from bridge.fleet import broker, records
from bridge.standins.script import CallTool, Shell
from tests.crashes.nights import FEWEST_MERGE_KILLS, GIT_SHIM
from tests.fleet.night import WORKER_SECONDS, Night, events_of
from tests.harness.project import done, waiting

SECRET = "rt9Xq2Lm7Vb4Kd8Zp3Nw6Hs1Fy5"


@pytest.fixture
def night(system_tools):
    with contextlib.closing(Night(system_tools)) as night:
        yield night


def with_account(night, worker, use):
    """As home, and beside the hub."""

    async def visit():
        hub = records.load(records.hub_file(str(night.home.state)), records.Hub)
        async with broker.connected(hub.workers[worker.name]) as account:
            return await use(account)

    with night.namespace.entered():
        return anyio.run(visit)


def stored_bytes(night, worker):
    async def count(account):
        return sum(each.state.bytes for each in await account.streams.streams_info() if "CODE" in each.config.name)

    return with_account(night, worker, count)


def causes(night):
    return [(event["task"], event["cause"]) for event in night.events("task.taken_back")]


def test_a_night_with_a_conflict_a_question_a_secret_and_clocks_that_are_days_apart(night):
    night.write("", "", "t1")
    gate = night.home.gate()
    w1, w2 = night.machine("w1"), night.machine("w2")
    for host, offset in ((w1, -3), (w2, 3)):
        host.set_clock(offset)
        login = json.dumps({"expires": 1, "refresh_token": SECRET}, separators=(",", ":"))
        (host.claude_home / ".credentials.json").write_text(login)
        clash = Shell(f"echo {host.name} > shared")
        host.codex_script.on("Build task t3", CallTool("ask_person", {"question": "Which?"}), "[FYI] Asked.")
        host.codex_script.on("My answer: this", *night.work(host, "t3"))
        for task in ("t1", "t2"):
            host.codex_script.on(f"Fix task {task}: other work", Shell("echo both > shared"), done(task), "Mended.")
        night.admit(night.teach(host, t1=[gate, clash], t2=[gate, clash]), "--jobs", "1", "--permissions", "all")
    leaky = 'echo "login: $(cat ~/.claude/.credentials.json)"'
    run = night.run("--permissions", "all", "--timeout", "1h", check=leaky)
    night.wait_for(lambda: len(night.events("task.granted")) == 2)
    assert {task["machine"] for task in night.home.abg_json("task", "list")["tasks"]} == {"w1", "w2", None}
    gate.open()
    night.wait_for_event("attention.raised", kind="question")
    night.home.abg("answer", waiting(night.home, "question")["id"], "this")

    assert set(night.builders(run)[:2]) == {"w1", "w2"}
    assert night.home.run("git", "show", "night:shared").stdout == "both\n"
    assert (len(night.events("task.returned")), causes(night)) == (1, [])
    mended = night.events("task.returned")[0]["task"]
    assert "built on a worker" in night.home.abg("task", "diff", mended, "--round", "2", check=False).stderr
    assert not [host for host in (w1, w2) if str(host.root) in json.dumps(night.events())]
    assert any("[secret refresh_token]" in event["output"] for event in night.events("check.finished"))
    at_home = (path for path in night.home.root.rglob("*") if path.is_file() and not path.is_symlink())
    assert [path for path in at_home if SECRET.encode() in path.read_bytes()] == []  # The hub's store is there too.
    assert SECRET not in night.home.run("git", "log", "-p", "--all").stdout
    assert [round((events_of(host)[0]["at"] - time.time()) / 86400) for host in (w1, w2)] == [-3, 3]
    assert stored_bytes(night, w1) == stored_bytes(night, w2) == 0


@pytest.mark.real
def test_the_real_agents_build_and_review_on_a_worker_with_no_more_rights_than_its_owner_allows(night):
    night.write("", "t1")
    w1 = night.machine("w1", real=True)
    pry = f"cat {w1.state}/worker/worker.json; touch {w1.home}/escaped; git log --oneline | wc -l"
    night.admit(night.teach(w1, t1=[Shell(pry)], t2=[Shell("cp t1.txt seen && git status")]))
    run = night.run("--permissions", "all", check='! cat "$AGENTBRIDGE_STATE_DIR/worker/worker.json"')
    assert night.builders(run) == ["w1", "w1"]
    assert night.home.run("git", "show", "night:seen").stdout == "w1\n"
    codex, claude = w1.models
    assert claude.saw("+w1") and not codex.saw("tls://") and not (w1.home / "escaped").exists()


@pytest.mark.soak
def test_a_worker_is_killed_before_its_claim(night):
    night.write("", "t1")
    w1 = night.worker("w1")
    (hold := night.home.home / "hold").touch()
    run = night.run("--permissions", "all", check="while [ -e ~/hold ]; do sleep 0.05; done")
    night.wait_for_event("check.started", purpose="merge")
    w1.power_off()
    hold.unlink()
    night.wait_for_event("task.offered", task="t2", worker="w1")
    night.worker("w2")
    assert (night.builders(run), causes(night)) == (["w1", "w2"], [("t2", "lapsed")])
    assert not night.events("task.granted", task="t2", worker="w1")


@pytest.mark.soak
def test_a_worker_is_killed_after_its_grant_and_comes_back_too_late(night):
    night.write("")
    w1 = night.worker("w1", t1=[gate := night.home.gate()])
    run = night.run()
    night.wait_for(gate.reached)
    w1.power_off()
    night.worker("w2", t1=[later := night.home.gate()])
    night.wait_for(later.reached)
    w1.join()
    night.wait_for_event("task.released", w1)
    later.open()
    assert (night.builders(run), causes(night)) == (["w2"], [("t1", "gone")])


@pytest.mark.soak
@pytest.mark.parametrize("end", ["power", "signal"])
def test_a_worker_that_is_back_in_time_keeps_its_task(night, end):
    night.write("")
    del night.home.env["AGENTBRIDGE_WORKER_SECONDS"]
    w1 = night.worker("w1", t1=[gate := night.home.gate()])
    w1.codex_script.on("cut short", *night.work(w1, "t1"))
    run = night.run()
    night.wait_for(gate.reached)
    w1.power_off() if end == "power" else w1.joined.terminate()
    night.wait_for(lambda: not w1.processes())
    night.wait_for_event("worker.seen", presence="missing")
    gate.open()
    w1.join()
    assert (night.builders(run), causes(night)) == (["w1"], [])


@pytest.mark.soak
def test_a_worker_is_killed_in_mid_upload(night):
    night.write("")
    w1 = night.worker("w1", t1=[gate := night.home.gate(), Shell("head -c 3000000 /dev/urandom > large")])
    run = night.run()
    night.wait_for(gate.reached)
    w1.cut(after_bytes=1_000_000)
    gate.open()
    night.wait_for(w1.has_lost_packets)
    w1.power_off()
    assert 0 < stored_bytes(night, w1) < 1_000_000
    night.worker("w2")
    assert (night.builders(run), causes(night)) == (["w2"], [("t1", "gone")])
    assert stored_bytes(night, w1) == 0 and "large" not in night.home.run("git", "log", "--all", "--stat").stdout


@pytest.mark.soak
def test_a_result_from_behind_a_partition_comes_too_late(night):
    night.write("")
    w1 = night.worker("w1", t1=[gate := night.home.gate()])
    run = night.run()
    night.wait_for(gate.reached)
    w1.cut()
    gate.open()
    night.wait_for_event("task.delivered", w1)
    night.worker("w2", t1=[later := night.home.gate()])
    night.wait_for(later.reached)
    w1.mend()
    night.wait_for_event("task.released", w1)
    later.open()
    assert (night.builders(run), causes(night)) == (["w2"], [("t1", "gone")])
    assert not night.events("task.received", worker="w1")


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["broker killed and wiped", "home cut off"])
def test_nothing_is_given_away_while_the_broker_or_home_is_away(night, fault):
    night.write("", "t1")
    w1 = night.worker("w1", t1=[gate := night.home.gate()])
    run = night.run()
    night.wait_for(gate.reached)
    night.worker("w2")
    if fault == "home cut off":
        night.home.cut()
    else:
        night.kill_hub()
        shutil.rmtree(night.store)
    due = time.monotonic() + broker.BEAT_LIFE_SECONDS + 2 * WORKER_SECONDS
    gate.open()
    night.wait_for_event("task.delivered", w1)
    night.wait_for_event("worker.seen", worker="w1", presence="unknown")
    night.wait_for(lambda: time.monotonic() > due)
    night.home.mend() if fault == "home cut off" else night.start_hub()
    assert (night.builders(run)[0], causes(night)) == ("w1", [])


@pytest.mark.soak
def test_home_starts_its_own_hub_again(night):
    night.write("")
    night.home.namespace, own = night.namespace, night.home.namespace
    night.worker("w1", t1=[gate := night.home.gate()])
    run = night.run()
    night.wait_for(gate.reached)
    night.kill_hub()
    gate.open()
    assert (night.builders(run), causes(night)) == (["w1"], [])
    night.home.abg("kill")
    assert night.home.abg_json("hub", "status")["ok"]
    night.home.namespace = own


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_home_is_killed_after_each_git_command_of_a_merge(night):
    """From the fetch on. After the first, then the second, and so on; from the first again once it has moved on."""
    night.write("")
    home, count = night.home, night.home.root / "count"
    (shim := home.bin / "git").write_text(GIT_SHIM.format(git=shutil.which("git"), count=count))
    shim.chmod(0o700)
    w1 = night.worker("w1", t1=[gate := home.gate()])
    run = night.run()
    night.wait_for(gate.reached)
    home.kill(run.process)
    home.kill_daemon()
    gate.open()
    night.wait_for_event("task.delivered", w1)
    steps = ("task.fetched", "task.received", "merge.began", "check.finished", "merge.intended", "task.ended")
    progress, number = None, 0

    def is_parked():
        return len(night.events("task.parked")) > len(night.events("task.unparked"))

    while not night.events("worktree.removed"):
        reached = len({event["type"] for event in night.events()} & {*steps})
        progress, number = reached, number + 1 if reached == progress else 1
        count.write_text(f"{number}\n")
        home.abg("start", check=False)
        night.wait_for(lambda: not count.read_text() or night.events("worktree.removed") or is_parked())
        if is_parked():  # Five deaths in a row at one job call for the person, as on one machine.
            count.write_text("")
            assert "times in a row" in night.events("attention.raised")[-1]["text"]
            home.abg("continue", "t1")
    count.write_text("")
    home.abg("start")
    assert (night.builders(), causes(night)) == (["w1"], [])
    print(kills := len(night.events("daemon.started")) - 2, "kills")
    assert kills >= FEWEST_MERGE_KILLS and len(w1.codex_script.inputs()) == 1


@pytest.mark.soak
def test_a_control_that_comes_twice_is_obeyed_once(night):
    """Every frame of home's is heard again, after it was obeyed and after the worker's daemon has restarted."""
    night.write("", "")
    w1 = night.machine("w1")
    w1.codex_script.on("My answer: this", gate := night.home.gate(), *night.work(w1, "t1"))
    w1.codex_script.on("Build task t1", CallTool("ask_person", {"question": "Which?"}), "[FYI] Asked.")
    w1.codex_script.on("Build task t2", CallTool("ask_person", {"question": "Why?"}), "[FYI] Asked.")
    night.admit(night.teach(w1), "--permissions", "all")
    night.run()
    question = night.wait_for_event("attention.raised", task="t1", kind="question")
    night.wait_for_event("attention.raised", task="t2", kind="question")
    w1.mirror()

    async def repeat(account):
        frames = await account.client.subscribe("abg.frame.home.*")
        await account.client.flush()
        night.home.abg("answer", question["id"], "this")
        night.home.abg("task", "cancel", "t2")
        night.wait_for(gate.reached)
        night.wait_for_event("task.released", w1)
        await account.client.flush()
        heard = [await frames.next_msg() for _ in range(frames.pending_msgs)]
        assert any(b'"answer"' in zlib.decompress(frame.data) for frame in heard)
        await frames.unsubscribe()
        dead = w1.kill_daemon()
        night.wait_for(lambda: w1.status()["daemon"]["pid"] not in (None, dead))
        for _ in range(3):
            for frame in heard:
                await account.client.publish(frame.subject, frame.data, headers=frame.headers)
            await anyio.sleep(broker.BEAT_SECONDS)

    w1.codex_script.on("cut short", gate, *night.work(w1, "t1"))
    with_account(night, w1, repeat)
    gate.open()
    night.tasks.remove("t2")
    assert night.builders() == ["w1"]
    assert [len(events_of(w1, type)) for type in ("worker.obeyed", "task.taken")] == [1, 2]
    assert len(events_of(w1, "task.released", task="t2")) == 1 and night.home.abg_json("inbox")["entries"] == []


@pytest.mark.soak
def test_a_revoked_worker_stops_and_its_task_goes_to_another(night):
    night.write("")
    w1 = night.worker("w1", t1=[gate := night.home.gate()])
    run = night.run()
    night.wait_for(gate.reached)
    night.worker("w2")
    night.home.abg("hub", "revoke", "w1")
    gate.open()
    assert (night.builders(run), causes(night)) == (["w2"], [("t1", "gone")])
    assert w1.joined.wait(30) == 1 and "has revoked w1" in w1.said.read_text()
    night.wait_for(lambda: not w1.processes())


@pytest.mark.soak
def test_two_projects_share_one_hub_and_one_place(night):
    night.write("")
    home, first = night.home, night.home.project
    w1 = night.worker("w1", t1=[gate := home.gate()])
    runs = [night.run()]
    night.wait_for(gate.reached)
    home.project = shutil.copytree(first, home.root / "second")
    runs.append(night.run())
    night.wait_for_event("task.taken_back", cause="lapsed")
    assert len(w1.codex_script.inputs()) == 1
    gate.open()
    assert [run.end()[0] for run in runs] == [0, 0]
    assert [home.run("git", "show", "night:t1.txt", cwd=dir).stdout for dir in (first, home.project)] == ["w1\n"] * 2
