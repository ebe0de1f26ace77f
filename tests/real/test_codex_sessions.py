"""A task's own Codex sessions. Codex is the real one, against a mock model, or the stand-in. Claude is the stand-in."""

import shlex
import sys

import psutil
import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness.project import SPEC, approval, done, make_repository, objection, task, waiting
from tests.real.lifelike import need_a_sandbox
from tests.real.watching import entries, open_codex

# Wider than any task's sandbox, and with a server and a rule that would each reach beyond it.
OWN_SETTINGS = """\
sandbox_mode = "danger-full-access"
[mcp_servers.theirs]
command = "false"
"""
OWN_PROFILE = """\
default_permissions = "mine"
[permissions.mine.filesystem]
":root" = "read"
"~/.cache" = "write"
"~/secret" = "deny"
"""
OWN_RULE = 'prefix_rule(pattern=["git", "branch"], decision="allow")\n'
SERVE = """\
import asyncio, http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}")
asyncio.run(asyncio.to_thread(int))
"""


def prepare(sandbox):
    sandbox.use_standin_claude()
    (sandbox.home / ".gitconfig").write_text("[user]\nname = T\nemail = t@example.org\n")
    make_repository(sandbox)


def start_run(sandbox, *flags, name="spec"):
    """Returns at once. The same spec would not be built twice, so each name has its own."""
    (spec := sandbox.root / f"{name}.md").write_text(f"{SPEC}\n{name}\n")
    sandbox.abg("run", spec, "--to", "codex", "--detach", *flags)


def server_pid(sandbox):
    return sandbox.events(type="server.started", agent="codex-t1")[-1]["pid"]


def threads(sandbox):
    return [event["thread"] for event in sandbox.events(type="thread.bound", agent="codex-t1")]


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
        "use a Unix socket": shlex.join([sys.executable, "-c", "import socket; socket.socket(socket.AF_UNIX)"]),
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
    building = sandbox.gate()
    script.on("Build task", attempt, Shell("git branch planted"), plant, Shell("own-tool"), building, once=True)
    script.on("cut short", attempt, Shell("rm -r .venv; echo hello > hello.txt"), done(), "Built.", once=True)
    script.on("Fix task", fixing := sandbox.gate(), once=True)
    script.on("cut short", background, Shell("echo world >> hello.txt"), done(), "Fixed.", once=True)
    sandbox.claude_script.on("Review task", objection(), "No.", once=True)
    sandbox.claude_script.on("Review task", approval(), "Yes.")
    start_run(sandbox, "--worktree", "--builder-model", "mock-builder", "--builder-effort", "high")

    sandbox.wait_for(building.reached)
    first = model.requests[0]
    assert worked() == confined and "planted" not in sandbox.run("git", "branch").stdout
    assert (first.body["model"], first.body["reasoning"]["effort"]) == ("mock-builder", "high")
    assert tools_of(first) == {"mcp__agentbridge": {"report_done", "run_checks", "list_tasks", "ask_person"}}
    assert first.mentions("Indent with tabs.") and model.saw("planted-ran")

    # Its app-server is killed, and in the next round the daemon too.
    psutil.Process(server_pid(sandbox)).kill()
    sandbox.wait_for(fixing.reached, timeout=60)
    assert len(model.saw("tried all")) == 2 and worked() == confined
    sandbox.kill_daemon()
    sandbox.abg("start")
    approved(sandbox)
    assert len(threads(sandbox)) == 1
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
def test_the_person_keeps_their_own_codex_and_can_look_in(sandbox, model):
    """The session works in the project's own directory, where `codex resume` looks for threads."""
    script, (attempt, worked) = sandbox.codex_script, attempts(sandbox, model)
    assert sandbox.abg_json("send", "codex", "my own words", "--wait")["answer"] == "echo: my own words"
    (sandbox.project / "hello.txt").write_text("hello")
    script.on("Review task", attempt, gate := sandbox.gate())
    script.on(
        "looks fine", CallTool("give_verdict", {"task_id": "t1", "verdict": "approved", "results": []}), "Approved."
    )
    review = sandbox.spawn("abg", "review", "--by", "codex")
    sandbox.wait_for(gate.reached)
    assert worked() == CONFINED - {"write here"}
    assert tools_of(model.requests[-1]) == {
        "mcp__agentbridge": {"give_verdict", "run_checks", "list_tasks", "ask_person"}
    }

    own = open_codex(sandbox, "resume", "--last")
    own.wait_for("echo: my own words")
    own.type_line("still free")
    own.wait_for("echo: still free")
    assert sandbox.abg("bind", *threads(sandbox), check=False).returncode

    visit = sandbox.terminal("abg", "task", "open", "t1")
    visit.wait_for("tried all")
    visit.type_line("it looks fine")
    approved(sandbox)
    assert review.wait() == 0


@pytest.mark.real
def test_each_mode_gives_what_it_says(sandbox, model):
    script, (attempt, worked) = sandbox.codex_script, attempts(sandbox, model)
    script.on("my own turn", attempt, "Tried.")

    def allowed(name, flags, *steps, then=lambda: None):
        script.on(f"Build task {name}", attempt, gate := sandbox.gate(), *steps, once=True)
        start_run(sandbox, *flags, name=name)
        sandbox.wait_for(gate.reached)
        result = worked()
        gate.open()
        then()
        sandbox.abg("task", "cancel", name)
        return result

    def asks():
        sandbox.abg("approve", waiting(sandbox, "permission")["id"])
        sandbox.wait_for(lambda: list(sandbox.state.rglob("hello.txt")))

    wide = ["--worktree", "--network", "--writable", sandbox.home / ".cache"]
    assert allowed("t1", wide) == CONFINED | {"reach the host", "use a Unix socket", "write the cache"}
    escalate = Shell("touch ~/approved && echo hello > hello.txt", ask_approval=True)
    assert allowed("t2", ["--worktree", "--permissions=ask"], escalate, then=asks) == CONFINED
    assert {"write the checkout", "reach the host"} <= allowed("t3", ["--worktree", "--permissions=all"])

    # In place it is the pair's own Codex that is confined or lacks the secrets, and only for the length of the run.
    assert allowed("t4", ["--permissions=sandbox"]) == CONFINED | {"write the checkout"}
    assert {"write the cache", "read the key"} & allowed("t5", []) == {"write the cache"}
    sandbox.abg("send", "codex", "my own turn", "--wait")
    assert {"write the cache", "read the key"} <= worked() and entries(sandbox) == []


def test_a_session_outlasts_a_stop_and_a_freeze(any_codex):
    any_codex.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    prepare(any_codex)
    script = any_codex.codex_script
    script.on("Build task t1", Shell("echo hello > hello.txt"), gate := any_codex.gate(), once=True)
    script.on("cut short", done(), "Built.")
    any_codex.claude_script.on("Review task t1", review := any_codex.gate(), objection(), "No.", once=True)
    any_codex.claude_script.on("Review task t1", approval(), "Yes.")
    script.on("Fix task t1", Shell("echo world >> hello.txt"), done(), "Fixed.")
    start_run(any_codex, "--worktree")
    any_codex.wait_for(gate.reached)
    assert any_codex.abg_json("send", "codex", "free?", "--wait")["answer"] == "echo: free?"

    pid = server_pid(any_codex)
    any_codex.abg("run", "--stop")
    any_codex.wait_for(lambda: not psutil.pid_exists(pid))
    if any_codex.codex_home.joinpath("config.toml").exists():  # The stand-in has no terminal.
        visit = any_codex.terminal("abg", "task", "open", "t1")
        visit.wait_for("echo hello > hello.txt")
        visit.close()
    any_codex.abg("run", "t1", "--detach")
    any_codex.wait_for(review.reached)
    assert len(threads(any_codex)) == 1

    psutil.Process(server_pid(any_codex)).suspend()
    review.open()
    approved(any_codex)
    assert task(any_codex)["builder"] == "codex" and not (any_codex.project / "hello.txt").exists()


@pytest.mark.parametrize(("step", "flags"), [("Build", []), ("Plan", ["--plan"])])
def test_a_denied_file_cannot_be_read_in_a_worktree_that_is_made_later(sandbox, model, step, flags):
    need_a_sandbox(sandbox)
    (sandbox.project / ".claude").mkdir()
    (sandbox.project / ".claude/settings.json").write_text(
        '{"permissions": {"deny": ["Read(./vault/**)", "Read(*.pem)", "Read(safe)"]}}'
    )
    for name in ("vault/plan", "keys/own.pem", "app/[id]/own.pem", "app/[id]/safe/code"):
        (path := sandbox.project / name).parent.mkdir(parents=True)
        path.write_text("not for models")
    prepare(sandbox)
    files = "vault/plan keys/own.pem app/*/own.pem app/*/safe/code"
    work = "touch new" if step == "Build" else "! touch new"
    read = Shell(f"cat {files}; (cd ../t2 && cat {files}); git status && {work} && cat spec.md")
    sandbox.codex_script.on(f"{step} task t1", first := sandbox.gate(), read, last := sandbox.gate())
    sandbox.codex_script.on("Build task t2", second := sandbox.gate())
    for name, gate, more in (("one", first, flags), ("two", second, [])):
        start_run(sandbox, "--worktree", *more, name=name)
        sandbox.wait_for(gate.reached, timeout=60)
    first.open()
    sandbox.wait_for(last.reached, timeout=60)
    assert not model.saw("not for models")
    assert any(SPEC.splitlines()[0] in text for request in model.requests for text in request.tool_results.values())
