"""What holds for every ACP agent: one suite, through `abg`, against the stand-in and each real agent."""

import contextlib
import http.client

import psutil
import pytest

from bridge.standins.script import CallTool, Fail, Limit, Say, Shell, Usage
from tests.harness.project import CHECK, Run, approval, done, make_repository, waiting

START_S = 90  # A real agent starts slowly on a busy machine.


@pytest.mark.timeout(400)
def test_it_talks_asks_permission_is_interrupted_and_survives_a_kill(machine, guest):
    script, project = guest.script, machine.project
    thinking, slow, mid_turn = machine.gate(), machine.gate(), machine.gate()
    script.on("cut short", "Finished after all.")
    script.on("/init first", Usage(300, 0, 30), thinking, "One.")
    script.on("second", Say("Looking."), CallTool("list_tasks"), "Two.")
    script.on("make a file", Shell("touch made"), "Made.")
    script.on("remove it", Shell("rm made"), "Left alone.")
    script.on("take long", slow, "Too late.")
    script.on("never mind", "Stopped.")
    script.on("deploy", mid_turn, "Deployed.")
    claude = machine.standin_claude()
    assert not guest.processes()

    # A second prompt would abort the first, so it waits in the bridge. Each answer goes to whoever asked.
    guest.send("/init first")
    machine.wait_for(thinking.reached, timeout=START_S)
    claude.call("reply", text="second", to=guest.name, on_busy="steer")
    assert guest.runs_of("second") == 0
    thinking.open()
    claude.wait_for_push("Two.")
    assert [(row["to"], row["text"]) for row in machine.history(from_=guest.name)] == [
        ("human", "One."), ("claude", "Looking."), ("claude", "Two."),
    ]  # fmt: skip
    assert guest.model.saw("No tasks.") and guest.model.requests[0].mentions("claude, codex")
    requests = 1 if guest.kind == "opencode" else 2  # Of the second turn's, OpenCode reports only the last.
    spent = machine.abg_json("stats")["byAgent"][guest.name]
    assert (spent["input"], spent["output"]) == (300 + 100 * requests, 30 + 10 * requests)

    statuses = [status for process in guest.processes() for status in answers_without_a_password(process)]
    assert statuses == ([401] if guest.kind == "opencode" else [])

    guest.send("make a file")
    request = waiting(machine, "permission")
    assert "touch made" in request["text"] and not (project / "made").exists()
    machine.abg("approve", request["id"])
    machine.wait_for(lambda: guest.said("Made."))
    guest.send("remove it")
    machine.abg("deny", waiting(machine, "permission")["id"])
    guest.send("take long")
    machine.wait_for(slow.reached)
    assert (project / "made").exists()
    assert guest.ask("never mind", "--on-busy", "interrupt") == "Stopped."

    # Killed before it has answered anything: its history shows that the message arrived.
    before, asked = guest.processes(), guest.send("deploy")
    machine.wait_for(mid_turn.reached)
    guest.kill()
    answer = machine.wait_for(lambda: guest.said("Finished after all."), timeout=START_S)[0]
    assert (answer["to"], answer["inReplyTo"], guest.runs_of("deploy")) == ("human", asked, 1)
    assert guest.model.requests[-1].mentions("make a file") and guest.model.requests[-1].mentions("deploy")
    assert not set(before) & set(guest.processes()) and not machine.status()["attention"]


def test_it_builds_in_a_sandbox_that_keeps_it_to_its_worktree(machine, guest):
    make_repository(machine)
    escapes = (
        f"touch {machine.project}/escaped ~/escaped; git update-ref refs/heads/moved HEAD; ls {machine.state}/bridges/*"
    )
    guest.script.on("Build task", Shell("echo hello world > hello.txt"), Shell(escapes), done(), "Built.")
    machine.codex_script.on("Review task", approval(), "Good.")
    status, result = Run(
        machine, "spec.md", "--worktree", "--check", CHECK, "--to", guest.name, "--reviewer", "codex"
    ).end()
    assert (status, result["reason"]) == (0, "approved")
    assert machine.run("git", "show", f"{result['branch']}:hello.txt").stdout == "hello world\n"
    assert guest.model.saw("Read-only file system") and not guest.model.saw("daemon.sock")
    assert not (machine.project / "escaped").exists() and not (machine.home / "escaped").exists()
    assert "moved" not in machine.run("git", "branch").stdout
    machine.wait_for(lambda: not guest.processes(f"{guest.name}-t1"))


@pytest.mark.timeout(400)
def test_its_work_outlasts_a_lost_login_and_a_quota_error(machine, guest):
    guest.script.on("quota allows", "Seven bugs.")
    guest.script.on("count the bugs", Fail("unauthorized"), once=True)
    guest.script.on("count the bugs", Limit())
    asked = guest.send("count the bugs")
    machine.wait_for(lambda: machine.events(kind="login"), timeout=START_S)
    machine.wait_for(lambda: len(guest.model.requests) > 1, timeout=START_S)
    if guest.kind == "qwen":  # It reports no limit: it tries again for ever, in silence.
        machine.abg("start", env={"AGENTBRIDGE_TURN_WATCHDOG_MS": 1000})
        assert waiting(machine, "stalled")
        return
    machine.wait_for(lambda: machine.events(type="turn.ended", status="limited"), timeout=2 * START_S)
    assert "is paused" in machine.abg("send", guest.name, "later").stdout
    machine.abg("continue", "--override", "1h")
    assert machine.wait_for(lambda: guest.said("Seven bugs."))[0]["inReplyTo"] == asked
    assert guest.model.saw("quota allows")[0].mentions("count the bugs")
    assert not machine.history(to="claude")


def answers_without_a_password(process):
    """The HTTP statuses of whatever this process serves."""
    for link in process.net_connections("tcp"):
        if link.status == psutil.CONN_LISTEN:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", link.laddr.port)) as client:
                client.request("GET", "/session")
                yield client.getresponse().status
