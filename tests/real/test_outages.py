"""A backlog on the real Codex and the real Claude Code, whose mock providers go down."""

import json
import re

import pytest

from bridge.standins.script import Fail, Shell
from tests.harness.project import SPEC, Run, approval, done, make_repository, waiting

pytestmark = pytest.mark.real

DUTY = re.compile(r"(Build|Take over|Review) task (t\d+)")


class Provider:
    """It serves a model that does what its conversation last asked, unless `fault` is set or `refuses` says no."""

    def __init__(self, model):
        self.model, self.fault, self.refuses = model, "", lambda request: False
        model.respond(self.answer)

    def spoil_first(self, conversation_of):
        first = {}
        self.refuses = lambda request: first.setdefault("", key := conversation_of(request)) == key
        self.fault = ""

    def answer(self, request):
        if (fault := self.fault) or self.refuses(request):
            return [Fail(fault or "invalid")]
        if request.tool_results:
            return None
        verb, task = DUTY.findall(json.dumps(request.body.get("messages") or request.body["input"]))[-1]
        return [approval(task)] if verb == "Review" else [Shell(f"echo hello > {task}.txt"), done(task)]


@pytest.mark.timeout(400)
def test_a_backlog_rides_out_each_providers_outage_a_lost_login_and_a_refused_conversation(sandbox):
    (sandbox.project / "specs").mkdir()
    for name in "ab":
        (sandbox.project / f"specs/{name}.md").write_text(SPEC)
    make_repository(sandbox)
    codex, claude = Provider(sandbox.use_real_codex()), Provider(sandbox.use_real_claude())
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.02"
    codex.fault, claude.fault = "overloaded", "unauthorized"
    run = Run(sandbox, "specs", "--into", "night", "--to", "codex", "--permissions", "all", "--no-input", "--jobs", "1")

    # Codex's outage lasts, so Claude takes over, and finds its login gone. A new daemon knows both.
    sandbox.wait_for(lambda: sandbox.events(type="attention.raised", kind="login"), timeout=120)
    sandbox.kill_daemon()
    assert "scripted failure" in waiting(sandbox, "login")["text"]
    assert "Codex's provider is failing" in sandbox.abg("status").stdout

    # Claude's provider is down in its turn. Then each chokes on the first conversation that it is sent.
    def failures(account):
        return len(sandbox.events(type="outage.met", account=account, cause="outage"))

    claude.fault = "overloaded"
    sandbox.wait_for(lambda: failures("claude"), timeout=120)
    claude.spoil_first(lambda request: request.headers["x-claude-code-session-id"])
    codex.spoil_first(lambda request: request.body["prompt_cache_key"])
    for entry in sandbox.abg_json("inbox")["entries"]:  # The waits have grown long.
        sandbox.abg("continue", entry["id"], check=False)

    sandbox.wait_for(lambda: run.process.poll() is not None, timeout=240)
    status, result = run.end()
    assert (status, result["reason"]) == (0, "approved"), run.progress
    assert {"t1.txt", "t2.txt"} <= set(sandbox.run("git", "ls-tree", "--name-only", "night").stdout.split())
    assert [(event["agent"], event["kind"]) for event in sandbox.events(type="attention.raised")] == [
        ("codex", "outage"),
        ("claude", "login"),
    ]
    assert {event["agent"].partition("-")[0] for event in sandbox.events(type="thread.lost")} == {"claude", "codex"}
    assert not sandbox.events(type="task.nudged") and not sandbox.events(type="task.parked")
    assert [pause["cause"] for pause in sandbox.abg_json("report")["pauses"][:2]] == ["outage", "login"]


def test_a_running_codex_takes_up_a_new_key(sandbox):
    model, config = sandbox.use_real_codex(), sandbox.codex_home / "config.toml"
    config.write_text(config.read_text().replace("wire_api", "requires_openai_auth = true\nwire_api"))
    sandbox.run("codex", "login", "--with-api-key", input="sk-dummy-old")
    model.respond(lambda request: [Fail("unauthorized") if "old" in request.headers["authorization"] else "Counted."])
    sandbox.abg("send", "codex", "count the bugs")
    waiting(sandbox, "login")
    sandbox.run("codex", "login", "--with-api-key", input="sk-dummy-new")
    sandbox.wait_for(lambda: sandbox.history(from_="codex", text="Counted."), timeout=90)
    assert model.requests[-1].mentions("count the bugs")
    sandbox.wait_for(lambda: not sandbox.status()["attention"])


def test_a_server_that_codex_cannot_reach_is_an_outage(sandbox):
    model = sandbox.use_real_codex()
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.02"
    model.respond(lambda request: ["Counted."])
    with model.unreachable():
        sandbox.abg("send", "codex", "count the bugs")
        sandbox.wait_for(lambda: sandbox.events(type="turn.ended", status="cut"), timeout=60)
        assert sandbox.events(type="outage.met")[0]["error"].startswith("Connection failed")
    sandbox.wait_for(lambda: sandbox.history(from_="codex", text="Counted."), timeout=60)
    assert model.requests[-1].mentions("count the bugs") and not sandbox.events(type="hold.placed")
