"""Programs that misbehave, and crashes at bad moments. The agent here is the stand-in, or no agent at all."""

import json

from bridge.standins.script import Say, Shell
from tests.harness.project import waiting

from .guests import Guest

FAILING = {
    "exits": (["sh", "-c", "echo Usage; echo unknown flag >&2; exit 2"], "status 2, after saying: unknown flag"),
    "echoes": (["cat"], "its greeting failed"),
    "floods": (["yes"], "lines that are not ACP"),
    "missing": (["no-such-program"], "is not on PATH"),
}
HANGING = {
    "hangs": (["sleep", "600"], "did not answer within 0.5 s"),
    "shouts": (["sh", "-c", "yes >&2"], "did not answer within 0.5 s"),
}


def test_a_program_that_is_no_agent_is_named_keeps_its_mail_and_disturbs_nobody(machine):
    config = machine.home / ".config/agentbridge/config.json"
    config.parent.mkdir()
    commands = {name: {"command": command} for name, (command, _) in (FAILING | HANGING).items()}
    config.write_text(json.dumps({"agents": commands}))
    claude = machine.standin_claude()

    def entries():
        return {entry["agent"]: entry["text"] for entry in machine.status()["attention"] if entry["kind"] == "blocked"}

    def check(programs):
        for name in programs:
            claude.call("reply", text=f"for {name}", to=name)
        machine.wait_for(lambda: entries().keys() >= programs.keys())
        texts, queued = entries(), machine.status()["queued"]
        for name, (command, cause) in programs.items():
            assert cause in texts[name] and f"`{command[0]}`" in texts[name] and queued[name] == 1

    check(FAILING)
    mended = Guest(machine, "standin", "banner", name="missing")
    machine.wait_for(lambda: mended.said("for missing"))
    machine.abg("start", env={"AGENTBRIDGE_TURN_WATCHDOG_MS": 500})
    check(HANGING)
    claude.call("reply", text="ping")
    claude.wait_for_push("ping")
    machine.wait_for(lambda: not any(map(mended.processes, {**FAILING, **HANGING}.keys() - {"missing"})))
    assert next(machine.state.glob("bridges/*/agentbridge.log")).stat().st_size < 200_000


def test_a_key_from_the_persons_next_command_reaches_it_and_is_never_stored(machine):
    guest = Guest(machine, "standin")
    machine.abg("send", guest.name, "hello", env={"STANDIN_KEY": None})
    assert "needs a login (Authentication required)" in waiting(machine, "login")["text"]
    assert "again" in machine.abg("send", guest.name, "again", "--wait", env={"STANDIN_KEY": "s3cret"}).stdout
    assert guest.said("hello") and not machine.status()["attention"]
    assert not [path for path in machine.state.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_an_outage_that_lets_no_session_open_is_waited_out(machine):
    guest, down = Guest(machine, "standin"), machine.home / ".standin/down"
    down.parent.mkdir(exist_ok=True)
    down.touch()
    guest.send("hello")
    machine.wait_for(lambda: len(machine.events(type="outage.met")) > 1)
    down.unlink()
    machine.wait_for(lambda: guest.said("hello"))
    assert not machine.events(type="attention.raised", kind="blocked") and not machine.events(type="session.died")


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
    guest, gate = Guest(machine, "standin", "bad-usage"), machine.gate()
    guest.script.on("serve", Say("Starting."), Shell("setsid sleep 600 >/dev/null 2>&1 &"), gate, "Serving.")
    machine.standin_claude()  # It keeps the daemon there.
    guest.send("serve")
    machine.abg("approve", waiting(machine, "permission")["id"])
    machine.wait_for(gate.reached)
    machine.abg("start", env={"AGENTBRIDGE_TURN_WATCHDOG_MS": 200, "AGENTBRIDGE_IDLE_SHUTDOWN_MS": 200})
    assert "--on-busy interrupt" in waiting(machine, "stalled")["text"]
    assert "sleep" in [process.as_dict(["name"])["name"] for process in guest.processes()]
    gate.open()
    machine.wait_for(lambda: guest.said("Serving.") and not guest.processes())
    assert not machine.status()["attention"] and not machine.events(type="turn.tokens")


def test_a_turn_that_floods_is_ended_and_its_sender_told(machine):
    guest = Guest(machine, "standin", "flood")
    failed = machine.abg("send", guest.name, "talk", "--wait", check=False)
    assert failed.returncode == 1 and "flooded the bridge" in waiting(machine, "restarts")["text"]
    assert len(machine.abg("events").stdout) < 100_000


def test_a_turn_that_ignores_an_interrupt_is_ended_with_its_process(machine):
    guest, gate = Guest(machine, "standin", "deaf"), machine.gate()
    guest.script.on("hang", gate)
    guest.send("hang")
    machine.wait_for(gate.reached)
    assert "next" in guest.ask("next", "--on-busy", "interrupt")
    assert guest.runs_of("hang") == 1 and not machine.status()["attention"]
