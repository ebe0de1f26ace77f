"""What keeps the real agents from starting at all is named before a token is spent."""

import json
import os
import sys
import time

import pytest

from bridge.standins.script import WriteFile
from tests.admin.support import checks
from tests.harness import ABG, agents
from tests.harness.mock_messages import MockMessages
from tests.harness.project import make_repository, verdict

pytestmark = pytest.mark.real

RUN = ("run", "spec.md", "--worktree", "--permissions", "all")
LOGGED_OUT = {"ANTHROPIC_API_KEY": None}


def refusal(sandbox, *arguments, **options):
    result = sandbox.abg(*arguments, check=False, **options)
    assert result.returncode == 1, result
    return " ".join(result.stderr.split())


def test_logged_out_agents_are_named_and_refused_and_other_ways_to_pay_are_not(sandbox):
    make_repository(sandbox)
    claude, codex = sandbox.use_real_claude(), sandbox.use_real_codex()
    config = sandbox.codex_home / "config.toml"
    own_provider = config.read_text()

    # One that works is of use. Codex's provider needs no login.
    logins = checks(sandbox, env=LOGGED_OUT)["logins"]
    assert (logins["status"], logins["detail"]) == ("warn", "Claude is not logged in.")
    said = refusal(sandbox, *RUN, env=LOGGED_OUT)
    assert "`claude auth login`" in said and "--to codex --reviewer codex" in said
    sandbox.abg(*RUN, "--to", "codex", "--reviewer", "codex", "--dry-run", env=LOGGED_OUT)

    config.write_text(own_provider.replace('model_provider = "mock"', ""))
    assert checks(sandbox, env=LOGGED_OUT)["logins"]["status"] == "fail"
    said = refusal(sandbox, *RUN, "--dry-run", env=LOGGED_OUT)
    assert "`codex login`" in said and "`claude auth login`" in said and "--reviewer" not in said

    config.write_text(f'openai_base_url = "{codex.url}"\n{config.read_text()}')
    sandbox.abg(*RUN, "--dry-run", env=LOGGED_OUT | {"CLAUDE_CODE_USE_BEDROCK": "1"})
    assert claude.requests + codex.requests == [] and not sandbox.events()


def test_a_projects_gateway_is_never_passed_over_in_silence_and_a_refresh_is_waited_for(sandbox):
    make_repository(sandbox)
    own, gateway = sandbox.use_real_claude(), sandbox._mock(MockMessages, sandbox.claude_script)
    sandbox.use_standin_codex()
    (sandbox.project / ".claude").mkdir()
    named = {"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_API_KEY": "dummy-key-of-the-team", "NODE_OPTIONS": "--x"}
    (sandbox.project / ".claude/settings.json").write_text(json.dumps({"env": named}))
    WriteFile("hello.txt", "hello").write(sandbox.project)
    review = ("review", "--by", "claude")
    assert "AGENTBRIDGE_CLAUDE_ACCOUNT=project" in refusal(sandbox, *review)
    assert checks(sandbox)["claude account"]["status"] == "warn"

    sandbox.claude_script.on("Review task t1", verdict("t1", "approved"))
    sandbox.abg(*review, env={"AGENTBRIDGE_CLAUDE_ACCOUNT": "project"})
    assert {request.headers["x-api-key"] for request in gateway.requests} == {"dummy-key-of-the-team"}
    assert not own.requests
    assert not [path for path in sandbox.state.rglob("*.json") if b"of-the-team" in path.read_bytes()]

    # The test takes the lock that Claude Code would hold, since no real login is at hand to refresh.
    def claudes():
        return [process for process in sandbox.processes() if "--print" in process.cmdline()]

    sandbox.wait_for(lambda: not claudes())
    sandbox.claude_script.on("Review task t2", gate := sandbox.gate(), verdict("t2", "approved"))
    running = sandbox.spawn(ABG, *review, env={"AGENTBRIDGE_CLAUDE_ACCOUNT": "own"})
    sandbox.wait_for(gate.reached)
    (lock := sandbox.claude_home / ".oauth_refresh.lock").mkdir()
    gate.open()
    sandbox.wait_for(lambda: sandbox.events(type="task.ended", task="t2"))
    time.sleep(1.5)  # Without the lock it is gone in a tenth of that.
    assert claudes()
    lock.rmdir()
    assert running.wait(60) == 0 and {request.headers["x-api-key"] for request in own.requests} == {agents.DUMMY_KEY}
    sandbox.wait_for(lambda: not claudes())


@pytest.mark.skipif(sys.platform != "linux", reason="it takes a mount namespace to have managed settings")
def test_managed_settings_that_forbid_our_server_are_named_at_the_start(sandbox):
    make_repository(sandbox)
    sandbox.use_real_claude()
    sandbox.use_standin_codex()
    (managed := sandbox.root / "managed").mkdir()
    etc = [word for name in os.listdir("/etc") for word in ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")]
    inside = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", *etc, "--bind", managed, "/etc/claude-code", ABG]

    def under(settings, *arguments):
        (managed / "managed-settings.json").write_text(json.dumps(settings))
        return sandbox.run(*inside, *arguments, check=False)

    assert under({"allowedMcpServers": [{"serverName": "agentbridge"}]}, *RUN, "--dry-run").returncode == 0
    refused = under({"allowedMcpServers": []}, *RUN)
    assert refused.returncode == 1 and "/etc/claude-code/managed-settings.json" in refused.stderr
    found = json.loads(under({"disableSideloadFlags": True}, "doctor", "--json").stdout)["checks"]
    (policy,) = (check for check in found if check["name"] == "claude policy")
    assert policy["status"] == "fail" and "disableSideloadFlags" in policy["detail"]
