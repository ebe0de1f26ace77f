"""What the launchers run, shown by stand-ins that only write down how they were called."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from bridge.standins.codex import write_shim

RECORDER = """
import json, os, signal, sys
print(json.dumps({"argv": sys.argv[1:], "env": dict(os.environ)}), flush=True)
if "linger" in sys.argv:
    signal.pause()
sys.exit(int(os.environ.get("EXIT_WITH", 0)))
"""


@pytest.fixture
def launch(sandbox):
    record = f'exec {shlex.join([sys.executable, "-I", "-c", RECORDER])} "$@"'
    serve = f'[ "$1" = app-server ] && exec {write_shim(sandbox.root)} "$@"'
    for name, lines in {"claude": [record], "codex": [serve, record]}.items():
        (sandbox.bin / name).write_text("\n".join(["#!/bin/sh", *lines]))
        (sandbox.bin / name).chmod(0o755)
    return lambda *words, **options: json.loads(sandbox.abg(*words, **options).stdout)


def value_of(argv, flag):
    [value] = [word.partition("=")[2] for word in argv if word.startswith(f"{flag}=")]
    return value


def test_claudes_arguments_pass_untouched(launch):
    words = ["-p", "a $prompt; 你好", "--model", "opus", "--allowedTools", "Bash", "", "--", "--unattended", "--pair"]
    argv = launch("claude", *words)["argv"]
    assert argv[-len(words) :] == words
    assert all(word.startswith("--") and "=" in word for word in argv[: -len(words)])  # None swallows a prompt.


def test_claudes_permission_prompts_go_only_when_asked(launch):
    def skips(*words, **env):
        return "--dangerously-skip-permissions" in launch("claude", *words, env=env)["argv"]

    assert skips("--unattended") and skips(AGENTBRIDGE_UNATTENDED=1)
    assert not skips()
    assert not skips("--unattended", "--safe")
    assert not skips("--unattended", AGENTBRIDGE_SAFE=1)
    assert not skips("--unattended", "--permission-mode=plan")


def test_the_channel_flag_goes_only_with_that_route(launch):
    assert launch("claude", "--push", "channel")["argv"][:2] == [
        "--dangerously-load-development-channels",
        "server:agentbridge",
    ]


def test_the_persons_settings_are_merged_and_kept_off_the_command_line(launch, sandbox):
    own = {
        "env": {"TOKEN": "a dummy"},
        "statusLine": {"type": "command", "command": 'echo "it\'s $(cat)"', "padding": 2},
    }
    call = launch("claude", f"--settings={json.dumps(own)}")
    path = Path(value_of(call["argv"], "--settings"))
    merged = json.loads(path.read_text())
    assert (merged["env"], merged["statusLine"]["padding"], path.stat().st_mode & 0o077) == (own["env"], 2, 0)
    assert "a dummy" not in str(call["argv"])
    assert sandbox.run("sh", "-c", merged["statusLine"]["command"], input="{}").stdout == "it's {}\n"


def test_codex_is_joined_to_the_pairs_thread(launch, sandbox):
    def run(*words):
        return launch("codex", *words)["argv"]

    assert "no thread to resume" in sandbox.abg("codex", "resume-current", check=False).stderr
    remote = ["--remote", f"unix://{sandbox.status()['codex']['socket']}", "-C"]
    ours = [*remote, str(sandbox.project)]
    assert run() == ours
    sandbox.abg("send", "codex", "hello", "--wait")
    thread = sandbox.status()["codex"]["threadId"]
    assert run() == run("--unattended") == ["resume", *ours, thread]
    assert run("resume-current", "-m", "x", "go on") == ["resume", *ours, thread, "-m", "x", "go on"]
    assert run("-m", "exec", "--yolo", "resume", thread) == ["resume", *ours, "-m", "exec", thread]
    assert run("--new") == ours
    assert run("--new", "--unattended") == [*ours, "--yolo"]
    assert run("--unattended", "-sread-only", "--", "--new") == [*ours, "-sread-only", "--", "--new"]
    assert run("--cd=docs") == [*remote, str(sandbox.project / "docs")]
    sandbox.wait_for(lambda: not sandbox.status()["codex"]["unattended"])
    assert len(sandbox.events(type="unattended.began")) == 3


@pytest.mark.parametrize(
    ("agent", "own", "other"), [("claude", "ANTHROPIC", "OPENAI"), ("codex", "OPENAI", "ANTHROPIC")]
)
def test_an_agent_gets_only_its_own_key_and_gives_its_exit_status(launch, sandbox, agent, own, other):
    given = {f"{own}_API_KEY": "own", f"{other}_API_KEY": "other", "CLAUDE_CODE_MESSAGING_TOKEN": "t", "EXIT_WITH": 17}
    result = sandbox.abg(agent, env=given, check=False)
    env = json.loads(result.stdout)["env"]
    assert (result.returncode, env.keys() & given.keys()) == (17, {f"{own}_API_KEY", "EXIT_WITH"})


def test_a_signal_to_the_launcher_reaches_codex(launch, sandbox):
    tui = sandbox.terminal("abg", "codex", "linger")
    sandbox.wait_for(lambda: b'"argv"' in tui.output)
    os.kill(tui.pid, signal.SIGTERM)
    assert tui.wait_exit() == 128 + signal.SIGTERM
    assert b"\x1b[?1049l" in tui.output  # The terminal is put back.


@pytest.mark.parametrize("words", [["claude", "mcp", "list"], ["codex", "-c", "a=1", "exec", "hi"], ["codex", "-V"]])
def test_a_subcommand_with_no_session_runs_as_it_is(launch, sandbox, words):
    assert launch(*words)["argv"] == words[1:]
    assert not any(sandbox.state.iterdir())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["claude", "--channels=x"], "--channels is the bridge's to set"),
        (["claude", "--dangerously-load-development-channels", "x"], "--push channel"),
        (["claude", "--push", "pigeon"], "socket or channel"),
        (["claude", "--settings", "missing.json"], "missing.json"),
        (["codex", "--remote=ws://x"], "are the bridge's to set"),
        (["codex", "--enable", "tui_app_server", "--enable", "x"], "are the bridge's to set"),
        (["codex", "-c", "developer_instructions=Be brief."], "config.toml"),
        (["codex", "--new", "resume-current"], "only one of"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(launch, sandbox, words, cause):
    result = sandbox.abg(*words, check=False)
    assert (result.returncode, result.stdout, cause in result.stderr) == (1, "", True)
    assert not any(sandbox.state.iterdir())


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_missing_agent_is_named_with_its_remedy(sandbox, agent):
    result = sandbox.abg(agent, check=False)
    assert (result.returncode, "npm install" in result.stderr) == (1, True)
