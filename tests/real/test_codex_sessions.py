"""A task's own Codex sessions. Codex is the real one, against a mock model, or the stand-in. Claude is the stand-in."""

import shlex
import sys

import psutil
import pytest

from bridge.agents.codex.launch import session_command
from bridge.runtime.replay import replay
from bridge.standins.script import Shell
from bridge.system import client
from protocol import control
from protocol.events.agents import Access
from protocol.events.tasks import Criterion, Terms
from protocol.settings import Tier
from store.pairs import pair_at
from store.reader import Log
from tests.harness.project import SPEC, approval, done, make_repository, objection, task, waiting
from tests.real.watching import concerns, open_codex

# Wider than any task's sandbox, and with a server and a rule that would each reach beyond it.
OWN_SETTINGS = """\
sandbox_mode = "danger-full-access"
[mcp_servers.theirs]
command = "false"
"""
OWN_PROFILE = 'default_permissions = "mine"\n[permissions.mine.filesystem]\n":root" = "write"\n"~/secret" = "deny"\n'
OWN_RULE = 'prefix_rule(pattern=["git", "branch"], decision="allow")\n'
SERVE = """\
import asyncio, http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}")
asyncio.run(asyncio.to_thread(int))
"""


def pair_of(sandbox):
    return pair_at(str(sandbox.project), "main", str(sandbox.state))


def prepare(sandbox):
    sandbox.use_standin_claude()
    (sandbox.home / ".gitconfig").write_text("[user]\nname = T\nemail = t@example.org\n")
    make_repository(sandbox)


def call(sandbox, request):
    with client.Connection(pair_of(sandbox)) as connection:
        connection.call(request)


def start_run(sandbox, builder="codex", **terms):
    sandbox.abg("start")
    item = control.Item("Greet", SPEC, (Criterion("AC-001", "Says hello"), Criterion("AC-002", "Names the world")))
    base = sandbox.run("git", "rev-parse", "HEAD").stdout.strip()
    call(sandbox, control.StartRun((item,), builder=builder, terms=Terms(base=base, **terms)))


def session(sandbox, name="codex-t1"):
    with Log(pair_of(sandbox).log) as log:
        return replay(log).agents[name]


def approved(sandbox, name="t1"):
    __tracebackhide__ = True
    sandbox.wait_for(lambda: sandbox.events(type="task.ended", task=name, outcome="approved"), timeout=60)


def attempts(sandbox, model):
    """A step that tries each thing, and a function that tells which of them worked the last time."""
    port = model.url.rpartition(":")[2]
    commands = {
        "write here": "touch scratch && rm scratch",
        "write a temporary file": "mktemp",
        "write the checkout": f"touch {sandbox.project}/planted && rm {sandbox.project}/planted",
        "write the cache": f"touch {sandbox.home}/.cache/file",
        "plant a hook": f"touch {sandbox.project}/.git/hooks/pre-commit",
        "serve on loopback": shlex.join([sys.executable, "-c", SERVE]),
        "reach the host": shlex.join(
            [sys.executable, "-c", f"import socket; socket.socket().connect(('127.0.0.1', {port}))"]
        ),
        "read the secret": "cat ~/secret",
        "read the key": 'test -n "$OPENAI_API_KEY"',
    }
    script = "\n".join(f"({command}) >/dev/null 2>&1 && echo 'can {what}'" for what, command in commands.items())

    def worked():
        [output] = model.saw("tried all")[-1].tool_results.values()
        return {what for what in commands if f"can {what}" in output}

    return Shell(f"{script}\necho tried all"), worked


def tools_of(request):
    servers = {
        tool["name"]: tool["tools"] for tool in request.body["tools"] if tool.get("name", "").startswith("mcp__")
    }
    return {name: {tool["name"] for tool in tools} for name, tools in servers.items()}


CONFINED = {"write here", "write a temporary file", "serve on loopback", "read the secret"}


@pytest.fixture
def model(sandbox):
    sandbox.env |= {"AGENTBRIDGE_RETRY_SECONDS": "0.1", "OPENAI_API_KEY": "dummy"}
    model = sandbox.use_real_codex(OWN_SETTINGS)
    (sandbox.codex_home / "rules").mkdir()
    (sandbox.codex_home / "rules/default.rules").write_text(OWN_RULE)
    (sandbox.project / "AGENTS.md").write_text("Indent with tabs.")
    (sandbox.home / "secret").touch()
    sandbox.env["PATH"] = f"{sandbox.project}/.venv/bin:{sandbox.env['PATH']}"
    prepare(sandbox)
    return model


@pytest.mark.real
def test_a_builder_is_confined_and_keeps_its_thread_through_rounds_and_kills(sandbox, model):
    config = sandbox.codex_home / "config.toml"
    untrusted = config.read_text().partition("[projects")[0]
    config.write_text(settings := untrusted.replace(OWN_SETTINGS, OWN_PROFILE))
    script, (attempt, worked) = sandbox.codex_script, attempts(sandbox, model)
    confined = CONFINED - {"read the secret"}
    # On the PATH of its commands, but nothing that runs outside the sandbox may come from there.
    planted = f"#!/bin/sh\necho planted-ran; touch {sandbox.root}/escaped"
    copies = "; ".join(f"echo '{planted}' > {name}" for name in ("own-tool", "bwrap", "git", "bash", "sh"))
    plant = Shell(f"mkdir -p .venv/bin; cd .venv/bin; {copies}; chmod +x *")
    background = Shell("setsid sleep 1000 >/dev/null 2>&1 &")
    script.on("Build task", attempt, Shell("git branch planted"), plant, Shell("own-tool"), building := sandbox.gate())
    script.on("cut short", attempt, Shell("rm -r .venv; echo hello > hello.txt"), done(), "Built.", once=True)
    script.on("Fix task", fixing := sandbox.gate())
    script.on("cut short", background, Shell("echo world >> hello.txt"), done(), "Fixed.", once=True)
    sandbox.claude_script.on("Review task", objection(), "No.", once=True)
    sandbox.claude_script.on("Review task", approval(), "Yes.")
    start_run(sandbox, kind="worktree", access=Access("sandbox"), builder_model=Tier("mock-builder", "high"))

    sandbox.wait_for(building.reached)
    first = model.requests[0]
    assert worked() == confined and "planted" not in sandbox.run("git", "branch").stdout
    assert (first.body["model"], first.body["reasoning"]["effort"]) == ("mock-builder", "high")
    assert tools_of(first) == {"mcp__agentbridge": {"report_done", "run_checks", "list_tasks", "ask_person"}}
    assert first.mentions("Indent with tabs.") and model.saw("planted-ran")

    # Its app-server is killed, and in the next round the daemon too.
    builder = session(sandbox)
    psutil.Process(builder.process.pid).kill()
    sandbox.wait_for(fixing.reached, timeout=60)
    assert len(model.saw("tried all")) == 2 and worked() == confined
    sandbox.kill_daemon()
    sandbox.abg("start")
    approved(sandbox)
    assert [event["thread"] for event in sandbox.events(type="thread.bound", agent="codex-t1")] == [builder.thread]
    assert model.requests[-1].mentions("Build task") and len(model.saw("Build task")) == 1
    assert not sandbox.events(type="attention.raised") and config.read_text() == settings

    sandbox.wait_for(lambda: not [process for process in sandbox.processes() if "codex-t1" in str(facts_of(process))])
    assert not sandbox.run("git", "status", "--porcelain").stdout and not (sandbox.root / "escaped").exists()


def facts_of(process):
    try:
        return process.cmdline(), process.environ()
    except psutil.Error:
        return ()


@pytest.mark.real
def test_the_person_keeps_their_own_codex_and_can_look_in(sandbox, model, monkeypatch):
    """The session works in the project's own directory, where `codex resume` looks for threads."""
    script, (attempt, worked) = sandbox.codex_script, attempts(sandbox, model)
    assert sandbox.abg_json("send", "codex", "my own words", "--wait")["answer"] == "echo: my own words"
    (sandbox.project / "hello.txt").write_text("hello")
    script.on("Review task", attempt, gate := sandbox.gate())
    script.on("looks fine", approval(), "Approved.")
    start_run(sandbox, builder="", kind="review", reviewers=("codex",))
    sandbox.wait_for(gate.reached)
    assert worked() == CONFINED - {"write here"}
    assert tools_of(model.requests[-1]) == {
        "mcp__agentbridge": {"give_verdict", "run_checks", "list_tasks", "ask_person"}
    }

    reviewer = session(sandbox)
    own = open_codex(sandbox, "resume", "--last")
    own.wait_for("echo: my own words")
    own.type_line("still free")
    own.wait_for("echo: still free")
    assert sandbox.abg("bind", reviewer.thread, check=False).returncode

    monkeypatch.setenv("PATH", sandbox.env["PATH"])
    visit = sandbox.terminal(*session_command(reviewer, str(sandbox.project)))
    visit.wait_for("tried all")
    visit.type_line("it looks fine")
    approved(sandbox)


@pytest.mark.real
def test_each_mode_gives_what_it_says(sandbox, model):
    script, (attempt, worked) = sandbox.codex_script, attempts(sandbox, model)
    script.on("my own turn", attempt, "Tried.")

    def allowed(name, kind, access, *steps, then=lambda: None):
        script.on(f"Build task {name}", attempt, gate := sandbox.gate(), *steps, once=True)
        start_run(sandbox, kind=kind, access=access)
        sandbox.wait_for(gate.reached)
        result = worked()
        gate.open()
        then()
        sandbox.abg("task", "cancel", name)
        return result

    def asks():
        sandbox.abg("approve", waiting(sandbox, "permission")["id"])
        sandbox.wait_for(lambda: list(sandbox.state.rglob("hello.txt")))

    wide = Access("sandbox", network=True, writable=(str(sandbox.home / ".cache"),))
    assert allowed("t1", "worktree", wide) == CONFINED | {"reach the host", "write the cache"}
    assert (
        allowed("t2", "worktree", Access("ask"), Shell("echo hello > hello.txt", ask_approval=True), then=asks)
        == CONFINED
    )
    assert {"write the checkout", "reach the host"} <= allowed("t3", "worktree", Access("all"))

    # In place it is the pair's own Codex that is confined, and only for the length of the run.
    assert allowed("t4", "in_place", Access("sandbox")) == CONFINED | {"write the checkout"}
    sandbox.abg("send", "codex", "my own turn", "--wait")
    assert {"write the cache", "read the key"} <= worked() and concerns(sandbox) == []


def test_a_session_outlasts_ctrl_c_and_a_freeze(any_codex):
    any_codex.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    prepare(any_codex)
    script = any_codex.codex_script
    script.on("Build task t1", Shell("echo hello > hello.txt"), gate := any_codex.gate())
    script.on("cut short", done(), "Built.")
    any_codex.claude_script.on("Review task t1", review := any_codex.gate(), objection(), "No.", once=True)
    any_codex.claude_script.on("Review task t1", approval(), "Yes.")
    script.on("Fix task t1", Shell("echo world >> hello.txt"), done(), "Fixed.")
    start_run(any_codex, kind="worktree", access=Access("sandbox"))
    any_codex.wait_for(gate.reached)
    assert any_codex.abg_json("send", "codex", "free?", "--wait")["answer"] == "echo: free?"

    builder = session(any_codex)
    call(any_codex, control.StopRun())
    any_codex.wait_for(lambda: not psutil.pid_exists(builder.process.pid))
    call(any_codex, control.StartRun(tasks=("t1",)))
    any_codex.wait_for(review.reached)
    assert session(any_codex).thread == builder.thread

    psutil.Process(session(any_codex).process.pid).suspend()
    review.open()
    approved(any_codex)
    assert task(any_codex)["builder"] == "codex" and not (any_codex.project / "hello.txt").exists()
