"""Any user can read a command line. So the person's words and secrets reach the real agents by other ways."""

import contextlib
import json

import psutil
import pytest

from bridge.standins.script import Fail, Shell
from tests.harness.agents import DUMMY_KEY
from tests.harness.project import approval, done, make_repository
from tests.real.lifelike import need_a_sandbox
from tests.real.watching import open_codex

pytestmark = pytest.mark.real

PROJECTS, PERSONS, PASSWORD = "Greet politely.", "Speak like a pirate.", "open-sesame"
OWN_INSTRUCTIONS = f'developer_instructions = "{PERSONS}"'


def shown(sandbox):
    """Those of the private words that `ps` shows."""
    lines = []
    for process in sandbox.processes():
        with contextlib.suppress(psutil.Error):
            lines += process.cmdline()
    assert "app-server" in lines
    return [words for words in (PROJECTS, PERSONS, PASSWORD, DUMMY_KEY) if words in " ".join(lines)]


def times_told(request, *texts):
    return [json.dumps(request.body).count(text) for text in texts]


@pytest.mark.parametrize("own", ["", OWN_INSTRUCTIONS], ids=["default", "own instructions"])
def test_each_thread_of_the_pairs_codex_is_told_once(sandbox, own):
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    model = sandbox.use_real_codex(own)
    (sandbox.project / "CLAUDE.md").write_text(PROJECTS)
    (sandbox.project / "AGENTS.md").write_text("Indent with tabs.")

    def assert_told(request):
        __tracebackhide__ = True
        assert times_told(request, PROJECTS, "You work with Claude", PERSONS) == [1, 1, int(bool(own))]
        assert shown(sandbox) == []

    def answer(text):
        sandbox.abg("send", "codex", text, "--wait")
        return model.requests[-1]

    assert_told(answer("in a thread of the bridge's"))
    sandbox.kill_app_server()
    assert_told(answer("after a resume"))
    sandbox.kill_daemon()
    sandbox.abg("start")
    assert_told(answer("under another daemon"))

    sandbox.codex_script.on("a long one", Fail("context"), once=True)
    answer("a long one")
    assert sandbox.events(type="session.compacted")
    assert_told(answer("after a compaction"))

    first, terminal = sandbox.status()["codex"]["threadId"], open_codex(sandbox, "--new")
    sandbox.wait_for(lambda: sandbox.status()["codex"]["threadId"] != first)
    terminal.type_line("in a thread of the terminal's")
    assert_told(sandbox.wait_for(lambda: model.saw("of the terminal's"))[0])
    terminal.close()

    sandbox.terminal("abg", "codex", "as it opens")
    [opening] = sandbox.wait_for(lambda: model.saw("as it opens"))
    assert_told(opening)
    assert not opening.mentions("of the terminal's")


def test_a_tasks_sessions_are_told_in_private(sandbox):
    need_a_sandbox(sandbox)
    sandbox.env |= {"AGENTBRIDGE_RETRY_SECONDS": "0.1", "MAVEN_OPTS": f"-Dhttp.proxyPassword={PASSWORD}"}
    codex = sandbox.use_real_codex(OWN_INSTRUCTIONS)
    claude = sandbox.use_real_claude(apiKeyHelper=f"echo {DUMMY_KEY}")
    del sandbox.env["ANTHROPIC_API_KEY"]
    (sandbox.project / "CLAUDE.md").write_text(PROJECTS)
    make_repository(sandbox)
    building, reviewing = sandbox.gate(), sandbox.gate()
    sandbox.codex_script.on("Build task", Shell("echo $MAVEN_OPTS"), building, once=True)
    # Only a compaction shows what a resumed thread was given: until then its history has the old instructions.
    sandbox.codex_script.on("cut short", Fail("context"), once=True)
    sandbox.codex_script.on("cut short", Shell("echo $MAVEN_OPTS | tee hello.txt"), done(), "Built.")
    sandbox.claude_script.on("Review task", reviewing, approval(), "Yes.")
    sandbox.abg("run", "spec.md", "--to", "codex", "--worktree", "--detach")

    sandbox.wait_for(building.reached, timeout=60)
    assert times_told(codex.requests[0], PROJECTS, PERSONS, "Your shell") == [1, 1, 1]
    assert codex.saw(f"{PASSWORD} -Dmaven.repo.local=") and shown(sandbox) == []

    psutil.Process(sandbox.events(type="server.started", agent="codex-t1")[-1]["pid"]).kill()
    sandbox.wait_for(reviewing.reached, timeout=60)
    assert sandbox.events(type="session.compacted", agent="codex-t1")
    assert times_told(codex.requests[-1], PROJECTS, PERSONS, "Your shell") == [1, 1, 1]
    assert codex.requests[-1].mentions(f"{PASSWORD} -Dmaven.repo.local=")
    assert claude.requests[0].mentions(PROJECTS) and shown(sandbox) == []


def test_so_is_the_pairs_codex_while_it_is_confined(sandbox):
    need_a_sandbox(sandbox)
    sandbox.env["MAVEN_OPTS"] = f"-Dhttp.proxyPassword={PASSWORD}"
    codex = sandbox.use_real_codex(OWN_INSTRUCTIONS)
    sandbox.use_standin_claude()
    (sandbox.project / "CLAUDE.md").write_text(PROJECTS)
    make_repository(sandbox)
    sandbox.codex_script.on("Build task", Shell("echo $MAVEN_OPTS"), building := sandbox.gate())
    sandbox.abg("run", "spec.md", "--to", "codex", "--permissions", "sandbox", "--detach")
    sandbox.wait_for(building.reached, timeout=60)
    assert all(times_told(codex.requests[0], PROJECTS, PERSONS, "Your shell"))
    assert codex.saw(f"{PASSWORD} -Dmaven.repo.local=") and shown(sandbox) == []
