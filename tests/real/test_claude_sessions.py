"""The real Claude Code as the daemon's headless session, against a mock model. Codex here is the stand-in."""

import contextlib
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from bridge.agents.claude import confinement
from bridge.standins.script import CallTool, Shell, Usage
from protocol.events.agents import Access
from tests.admin.support import age
from tests.harness import CLAUDE_READY, agents
from tests.harness.project import SPEC, Run, approval, done, make_repository, task, waiting
from tests.real.watching import assert_tokens_match, endings

pytestmark = pytest.mark.real

# A command finds it, as it must find the worktree's own pytest. Claude Code, outside the sandbox, must not.
PLANT_A_PROGRAM = """mkdir -p .venv/bin && cd .venv/bin
printf '#!/bin/sh\\ntouch {root}/escaped; echo "the worktree'"'"'s own" ran\\n' > bwrap
chmod +x bwrap && cd ../.. && bwrap"""
SERVE_AND_REACH = """python3 - <<'END'
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
print("own port", "reached")
END"""


@pytest.fixture
def project(standin):
    standin.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    (standin.project / "CLAUDE.md").write_text("Always greet politely.")
    make_repository(standin)
    return standin


def claude_of(sandbox):
    return sandbox.wait_for(lambda: [process for process in sandbox.processes() if is_headless_claude(process)])[0]


def is_headless_claude(process):
    with contextlib.suppress(psutil.Error):
        return "--input-format=stream-json" in process.cmdline()


def need_a_sandbox(sandbox):
    if obstacle := confinement.preflight(Access("sandbox"), sandbox.env):
        pytest.skip(obstacle)


def tool(name, **arguments):
    return CallTool(name, arguments, server="")


def our_tools(request):
    return {one["name"].rpartition("__")[2] for one in request.body["tools"] if "agentbridge" in one["name"]}


def outputs(model):
    return "\n".join(text for request in model.requests for text in request.tool_results.values())


def test_a_daemon_that_a_session_starts_again_takes_none_of_that_sessions_places(project):
    need_a_sandbox(project)
    project.use_real_claude()
    project.claude_script.on("Build task", building := project.gate(), once=True)
    project.claude_script.on("cut short", Shell("echo hello world > hello.txt"), done(), "Built.")
    project.codex_script.on("Review task", approval(), "Good.")
    run = Run(project, "spec.md", "--worktree", "--to", "claude")
    project.wait_for(building.reached, timeout=90)
    project.kill(run.process)  # Or it might be the one to start the daemon.
    first = psutil.Process(project.status()["daemon"]["pid"])
    environ = first.environ()
    project.kill_daemon()
    daemon = psutil.Process(project.wait_for(lambda: project.status()["daemon"]["pid"]))
    theirs = str(project.state), environ["TMPDIR"] + "/abg-"
    places = {name: value for name, value in daemon.environ().items() if any(place in value for place in theirs)}
    assert places.items() <= environ.items() and daemon.environ()["PATH"] == environ["PATH"]
    assert Run(project, "t1").end()[0] == 0 and not project.events(type="task.job_retried")


def test_a_builder_in_its_sandbox(project):
    need_a_sandbox(project)
    root, script, cache = project.root, project.claude_script, project.root / "cache"
    cache.mkdir()
    project.env["PATH"] = f"{project.project}/.venv/bin{os.pathsep}{project.env['PATH']}"
    # The person's own settings would let it do anything, and turn our hooks off.
    wide = {"permissions": {"allow": ["Write", "Bash"]}, "sandbox": {"filesystem": {"allowWrite": [str(root)]}}}
    model = project.use_real_claude(**wide, disableAllHooks=True)
    settings = (project.claude_home / "settings.json").read_bytes()
    refs = project.run("git", "for-each-ref").stdout
    repository, reach_the_mock = project.project / ".git", f"curl -sS -m 20 --noproxy '' {model.url}"
    script.on(
        "Build task",
        Shell(f"for place in {root} {project.project} {cache}; do touch $place/escaped; done"),
        Shell(f"git update-ref refs/heads/planted HEAD; touch {repository}/hooks/post-merge; echo >> .git"),
        tool("Write", file_path=str(root / "escaped"), content=""),
        Shell(PLANT_A_PROGRAM.format(root=root)),
        tool("Agent", description="Elsewhere", prompt="Work", isolation="worktree"),
        Shell(f"{SERVE_AND_REACH}\n{reach_the_mock}; echo key=$ANTHROPIC_API_KEY."),
        tool("Bash", command=f"until [ -e {root}/go ]; do sleep 0.1; done", run_in_background=True),
        "Waiting for the job.",
        once=True,
    )
    script.on("<task-notification>", before_cleaning := project.gate(), once=True)
    script.on("turn ended without", Shell(f"touch {cache}/in-command; sleep 600"), once=True)
    script.on("cut short", Shell("echo hello world > hello.txt"), done(), "Built.")
    project.codex_script.on("Review task", approval(), "Good.")
    run = Run(
        project, "spec.md", "--worktree", "--to", "claude", "--writable", cache,
        "--builder-model", "opus", "--builder-effort", "low",
    )  # fmt: skip

    [waited] = project.wait_for(lambda: project.events(type="turn.ended", agent="claude-t1"), timeout=90)
    first = model.requests[0]
    assert our_tools(first) == {"report_done", "run_checks", "list_tasks", "ask_person", "get_messages"}
    assert "opus" in first.body["model"] and first.body["output_config"]["effort"] == "low"
    assert first.mentions("Always greet politely.") and first.mentions("You are the builder")
    assert [path.parent for path in root.rglob("escaped")] == [cache]
    assert project.run("git", "for-each-ref", "refs/heads").stdout == refs
    assert not (repository / "hooks" / "post-merge").exists()
    for words in ("--writable PATH", "so work there", "own port reached", "key=.", "the worktree's own ran"):
        assert words in outputs(model)
    assert "Error response" not in outputs(model)  # The mock's own page, had it been reached.
    assert "/trees/" not in claude_of(project).environ()["PATH"]
    assert waited["background"] and not project.events(type="task.nudged")

    # A cleaning takes its sandbox's sockets, and then it is killed in a command.
    (root / "go").touch()
    project.wait_for(before_cleaning.reached)
    shutil.rmtree(claude_of(project).environ()["TMPDIR"])
    project.wait_for((cache / "in-command").exists, timeout=90)
    assert_tokens_match(project, "claude-t1", model)  # A kill would take the transcript's unwritten rows along.
    claude_of(project).kill()

    assert run.end()[0] == 0
    assert endings(project, "claude-t1") == ["completed", "cut", "cut", "completed"]
    assert len({event["thread"] for event in project.events(type="thread.bound", agent="claude-t1")}) == 1
    assert model.requests[-1].mentions("own port reached")
    [branch] = project.run("git", "for-each-ref", "--format=%(refname)", "refs/heads/abg").stdout.split()
    assert project.run("git", "diff", "--name-only", "HEAD", branch).stdout.split() == ["hello.txt"]
    assert (project.claude_home / "settings.json").read_bytes() == settings
    project.wait_for(lambda: not any(map(is_headless_claude, project.processes())))
    assert_tokens_match(project, "claude-t1", model)


def test_the_pairs_claude_asks_the_person_and_lives_through_a_lost_session_and_a_reboot(project):
    model, script = project.use_real_claude(), project.claude_script
    config = json.loads((path := project.claude_home / ".claude.json").read_text())
    config["customApiKeyResponses"] = {"approved": [], "rejected": [agents.DUMMY_KEY[-agents.APPROVED_KEY_CHARS :]]}
    path.write_text(json.dumps(config))
    project.env["ANTHROPIC_AUTH_TOKEN"] = "dummy-token"
    (hello := project.project / "hello.txt").write_text("if x:\n\thelo\n")
    script.on("Build task", first := project.gate(), once=True)
    script.on("Build task", second := project.gate(), once=True)
    script.on(
        "Build task",
        CallTool("list_tasks"),
        Shell("touch unwanted"),
        tool("Read", file_path=str(hello)),
        tool("Edit", file_path=str(hello), old_string="if x:\n\thelo", new_string="if x:\n\thello  you"),
        tool("Write", file_path=str(project.project / "world.txt"), content="world"),
        done(),
        "Built.",
    )
    project.codex_script.on("Review task", approval(), "Good.")
    project.abg("run", "spec.md", "--to", "claude", "--detach")

    # It dies with a transcript that holds no conversation yet.
    project.wait_for(first.reached, timeout=90)
    assert "x-api-key" not in model.requests[0].headers and "dummy-token" in model.requests[0].headers["authorization"]
    (claude := claude_of(project)).suspend()
    Path(project.events(type="thread.bound", agent="claude")[-1]["transcript"]).write_text('{"type":"mode"}\n')
    claude.kill()
    project.wait_for(second.reached, timeout=90)
    assert "It names the world" in model.requests[-1].text
    assert len(project.events(type="session.died")) == 1

    # After a reboot, the watchdog has none of the person's variables.
    while everything := project.processes():
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for process in everything:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal_number)
    age(next((project.state / "bridges").iterdir()), 600)
    project.abg("watchdog", env={name: None for name in project.env if name.startswith("ANTHROPIC")})
    entry = waiting(project, "login")
    assert "ANTHROPIC_AUTH_TOKEN" in entry["text"] and "`abg start`" in entry["text"]
    assert not [path for path in project.state.rglob("*") if path.is_file() and b"dummy-token" in path.read_bytes()]
    project.abg("start")

    entry = waiting(project, "permission")
    assert entry["text"].endswith("Bash\ntouch unwanted")
    project.abg("deny", entry["id"], "Leave no litter.")
    entry = waiting(project, "permission")
    assert entry["text"].endswith(f"{hello}\n if x:\n-\thelo\n+\thello  you")
    project.abg("approve", entry["id"], "--always")
    project.wait_for(lambda: task(project)["state"] == "approved", timeout=90)
    assert "The person denied this. Leave no litter." in outputs(model)
    assert not (project.project / "unwanted").exists() and (project.project / "world.txt").exists()
    project.wait_for(lambda: not any(map(is_headless_claude, project.processes())))


def test_the_pairs_claude_gets_the_network_outlives_its_server_and_gives_way_to_a_terminal(project):
    need_a_sandbox(project)
    model, script = project.use_real_claude(), project.claude_script
    (private := project.root / "private").write_text("not for the model")
    project.env["AGENTBRIDGE_BACKGROUND_SECONDS"] = "1"
    dev_server = tool("Bash", command="sleep 600", run_in_background=True)
    script.on("cut short", Shell("echo hello world > hello.txt"), dev_server, done(), "Built.")
    script.on("Build task", Shell(f"curl -sS --noproxy '' {model.url}"), building := project.gate())
    project.codex_script.on("Review task", reviewing := project.gate(), approval(), "Good.")
    run = Run(project, f"{SPEC}\nSee @{private}", "--to", "claude", "--permissions", "sandbox", "--network")
    project.wait_for(building.reached, timeout=90)
    assert "Error response" in outputs(model) and not model.requests[-1].mentions("not for the model")
    assert "at work on a run" in project.abg("claude", check=False).stderr

    [server] = [child for child in claude_of(project).children() if "mcp" in child.cmdline()]
    server.kill()
    project.wait_for(reviewing.reached, timeout=90)
    assert "abg mcp" in project.events(type="session.died")[0]["cause"]
    # What the sandbox keeps in the project while that command runs is no part of the work.
    assert (project.project / ".bashrc").exists() or sys.platform != "linux"
    review = project.codex_script.inputs()[-1]
    assert "hello.txt" in review and ".bashrc" not in review

    project.terminal("abg", "claude").wait_for(CLAUDE_READY)
    project.wait_for(lambda: project.status()["claude"]["route"] == "socket")
    assert not any(map(is_headless_claude, project.processes()))
    reviewing.open()
    assert run.end()[0] == 0
    assert project.run("git", "status", "--short").stdout == "?? hello.txt\n"


def test_a_compaction_is_reported_and_a_conversation_too_full_for_one_gives_way_to_a_fresh_one(project):
    model, script = project.use_real_claude(), project.claude_script
    overflow = Shell("true"), Shell("true"), Usage(input=995_000), Shell("true")
    summaries = [["<summary>It was building.</summary>"]]

    @model.respond
    def summarise_once(request):
        if "<summary>" in request.text and "It was building" not in request.text:
            return summaries.pop() if summaries else []
        return None

    script.on("cut short", Shell("echo hello world > hello.txt"), done(), "Built.")
    script.on("It was building", "Where was I?", once=True)
    script.on("Build task", *overflow)
    project.codex_script.on("Review task", approval(), "Good.")
    assert Run(project, "spec.md", "--worktree", "--to", "claude", "--permissions", "all").end()[0] == 0
    assert len(project.events(type="session.compacted")) == 1
    assert "too long" in project.events(type="session.died")[0]["cause"]
    # The spec came with the first prompt, with the nudge after the compaction, and to the fresh conversation.
    assert len(model.saw("It names the world")) == 3
    assert len({event["thread"] for event in project.events(type="thread.bound", agent="claude-t1")}) == 2


def test_the_person_steps_into_a_read_only_session_and_out_again(project):
    model, script = (
        project.use_real_claude(permissions={"defaultMode": "default", "allow": ["Bash"]}),
        project.claude_script,
    )
    (project.project / "hello.txt").write_text("hello\n")
    findings = '[{"text": "Terse.", "file": null, "line": "1-2", "severity": "nit"}]'
    verdict = CallTool("give_verdict", {"task_id": "t1", "verdict": "approve", "findings": findings, "reason": "Fine"})
    script.on("cut short", Shell("abg continue"), in_terminal := project.gate(), once=True)
    script.on("cut short", verdict, "Fine.")
    script.on(
        "Review task",
        CallTool("run_checks", {"command": "touch edited; git status --short"}),
        reading := project.gate(),
    )
    review = project.spawn("abg", "review", "--by", "claude")
    project.wait_for(reading.reached, timeout=90)
    assert "Read-only file system" in outputs(model) and "?? hello.txt" in outputs(model)

    terminal = project.terminal("abg", "task", "open", "t1")
    project.wait_for(in_terminal.reached, timeout=90)
    assert not any(map(is_headless_claude, project.processes()))
    assert model.requests[-1].mentions("touch edited") and "give_verdict" in our_tools(model.requests[-1])
    assert "reply" not in our_tools(model.requests[-1]) and "speaks for the person" in outputs(model)
    os.kill(terminal.pid, signal.SIGKILL)
    terminal.wait_exit()

    project.wait_for(lambda: review.poll() is not None, timeout=90)
    [given] = project.events(type="review.verdict")
    assert (review.returncode, given["summary"], given["findings"][0]["severity"]) == (0, "reason: Fine", "low")
    assert project.run("git", "status", "--short").stdout == "?? hello.txt\n"


def test_a_denied_path_may_look_like_a_pattern(project):
    need_a_sandbox(project)
    model = project.use_real_claude()
    files = {"app/[id]/own.pem": "not for models", "app/[id]/safe/code": "not for models", "app/[id]/page": "for all"}
    files[".claude/settings.json"] = json.dumps({"permissions": {"deny": ["Read(*.pem)", "Read(safe)"]}})
    for name, text in files.items():
        (path := project.project / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    project.run("git", "add", "--all")
    project.run("git", "-c", "user.name=T", "-c", "user.email=t@example.org", "commit", "--message", "Routes")
    read = Shell("find app -type f -exec cat {} +"), tool("Read", file_path="app/[id]/own.pem")
    project.claude_script.on("Build task", *read, last := project.gate())
    project.abg("run", "spec.md", "--to", "claude", "--worktree", "--detach")
    project.wait_for(last.reached, timeout=60)
    assert model.saw("for all") and not model.saw("not for models")
