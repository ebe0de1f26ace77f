"""Programs that misbehave, and crashes at bad moments. The agent here is the stand-in, or no agent at all."""

import json
import sys

from bridge.standins.script import Fail, Say, Shell
from tests.harness.project import waiting

from .guests import Guest

NO_AGENTS = {
    "exits": (
        ["sh", "-c", "echo Usage: nothing; echo unknown flag >&2; exit 2"],
        "status 2, after saying: unknown flag",
    ),
    "echoes": (["cat"], "its greeting failed"),
    "hangs": (["sleep", "600"], "did not answer within 2 s"),
    "floods": (["yes"], "lines that are not ACP"),
    "shouts": (["sh", "-c", "yes >&2"], "did not answer within 2 s"),
    "missing": (["no-such-program"], "is not on PATH"),
}


def test_a_program_that_is_no_agent_is_named_keeps_its_mail_and_disturbs_nobody(machine):
    machine.env["AGENTBRIDGE_TURN_WATCHDOG_MS"] = "2000"
    config = machine.home / ".config/agentbridge/config.json"
    config.parent.mkdir()
    config.write_text(json.dumps({"agents": {name: {"command": command} for name, (command, _) in NO_AGENTS.items()}}))
    claude = machine.standin_claude()
    for name in NO_AGENTS:
        claude.call("reply", text=f"for {name}", to=name)
    claude.call("reply", text="ping")
    claude.wait_for_push("ping")

    machine.wait_for(lambda: len(machine.status()["attention"]) == len(NO_AGENTS))
    status = machine.status()
    for entry in status["attention"]:
        command, cause = NO_AGENTS[entry["agent"]]
        assert entry["kind"] == "blocked" and cause in entry["text"] and f"`{command[0]}`" in entry["text"]
        assert status["queued"][entry["agent"]] == 1
    assert not [process for process in machine.processes() if process.name() in ("yes", "sleep", "cat")]
    assert next(machine.state.glob("bridges/*/agentbridge.log")).stat().st_size < 200_000

    mended = Guest(machine, "standin", "banner", name="missing")
    machine.wait_for(lambda: mended.said("for missing"))


def test_mail_waits_for_a_login(machine):
    guest = Guest(machine, "standin")
    guest.script.on("hello", Fail("unauthorized"), once=True)
    machine.abg("send", guest.name, "hello", env={"STANDIN_KEY": None})
    assert "needs a login (Authentication required)" in waiting(machine, "login")["text"]
    machine.abg("start")
    machine.wait_for(lambda: "401" in waiting(machine, "login")["text"])
    machine.abg("continue")
    machine.wait_for(lambda: guest.said("hello"))
    assert "dummy" not in machine.abg("events").stdout


def test_what_history_cannot_settle_is_never_run_twice_without_the_person(machine):
    guest, gates = Guest(machine, "standin", "no-history"), [machine.gate(), machine.gate()]
    guest.script.on("deploy", gates[0], once=True)
    guest.script.on("migrate", gates[1])
    guest.send("deploy")
    machine.wait_for(gates[0].reached)
    machine.kill_daemon()
    guest.send("migrate")
    doubt = waiting(machine, "doubt")
    machine.wait_for(lambda: not guest.processes())
    assert (guest.runs_of("deploy"), guest.runs_of("migrate"), doubt["command"]) == (1, 0, f"abg approve {doubt['id']}")
    machine.abg("approve", doubt["id"])
    machine.wait_for(gates[1].reached)
    guest.kill()
    machine.abg("deny", waiting(machine, "doubt")["id"])
    assert "next" in guest.ask("next")
    assert (guest.runs_of("deploy"), guest.runs_of("migrate")) == (2, 1)
    assert [row["state"] for row in machine.history(to=guest.name)] == ["delivered", "cancelled", "delivered"]


def test_silence_is_noticed_and_the_whole_tree_ends_when_it_is_idle(machine):
    guest, gate = Guest(machine, "standin", "no-usage"), machine.gate()
    guest.script.on("serve", Say("Starting."), Shell("setsid sleep 600 >/dev/null 2>&1 &"), gate, "Serving.")
    machine.standin_claude()  # It keeps the daemon there.
    guest.send("serve")
    machine.abg("approve", waiting(machine, "permission")["id"])
    machine.abg("start", env={"AGENTBRIDGE_TURN_WATCHDOG_MS": 200, "AGENTBRIDGE_IDLE_SHUTDOWN_MS": 200})
    assert "--on-busy interrupt" in waiting(machine, "stalled")["text"]
    assert "sleep" in [process.name() for process in guest.processes()]
    gate.open()
    machine.wait_for(lambda: guest.said("Serving.") and not guest.processes())
    assert not machine.status()["attention"] and not machine.events(type="turn.tokens")


def test_a_turn_that_floods_is_ended_and_its_sender_told(machine):
    guest = Guest(machine, "standin", "flood")
    failed = machine.abg("send", guest.name, "talk", "--wait", check=False)
    assert failed.returncode == 1 and "flooded the bridge" in waiting(machine, "restarts")["text"]
    assert sys.getsizeof(machine.abg("events").stdout) < 100_000
