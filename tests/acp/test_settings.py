"""`abg agent`, and what an agent is started with."""

import json

import pytest

from bridge.agents.acp import dialects, launch
from bridge.agents.acp.frames import Update, Usage
from bridge.agents.acp.permissions import as_request
from bridge.config import agents
from bridge.config.agents import AgentSetting
from bridge.core import grants
from protocol.errors import Refused
from protocol.events.agents import Access
from store.pairs import Pair
from tests.harness.project import make_repository, waiting

from .guests import Guest

PAIR = Pair("id", "main", "/project", "/state")


def test_the_team_follows_the_persons_settings_and_never_the_projects(machine):
    make_repository(machine)
    config, kept = machine.home / ".config/agentbridge/config.json", machine.root / "dotfiles.json"
    config.parent.mkdir()
    kept.write_text('\ufeff{"filterMode": "full"}\r\n')
    config.symlink_to(kept)
    (machine.project / ".agentbridge").mkdir()
    (machine.project / ".agentbridge/config.json").write_text('{"agents": {"theirs": {"command": ["true"]}}}')
    claude = machine.standin_claude()

    def choices():
        reply = next(tool for tool in claude.mcp.request("tools/list", {}).result()["tools"] if tool["name"] == "reply")
        return reply["inputSchema"]["properties"].get("to", {}).get("enum")

    assert choices() is None and "a project may not set agents" in machine.abg("start").stderr
    assert "npm install -g @google/gemini-cli" in machine.abg("agent", "add", "gemini", check=False).stderr
    guest = Guest(machine, "standin", name="third")
    machine.wait_for(lambda: choices() == ["claude", "codex", "third"])
    assert json.loads(kept.read_text())["filterMode"] == "full"
    assert [one["name"] for one in machine.abg_json("agent", "list")["agents"]] == ["third"]
    assert "must be codex or third" in claude.call("reply", text="Hello", to="theirs").text

    machine.abg("pause")
    held = guest.send("held")
    machine.abg("task", "add", "spec.md", "--to", "third")
    assert "open tasks" in machine.abg("agent", "rm", "third", check=False).stderr
    machine.abg("task", "cancel", "t1")
    machine.abg("agent", "rm", "third")
    assert held in waiting(machine, "failed")["text"]
    assert machine.history(id=held)[0]["state"] == "cancelled" and not guest.script.inputs()
    machine.wait_for(lambda: choices() is None)


@pytest.mark.parametrize(
    "name", ["human", "bridge", "claude", "codex", "gemini-t7", "x-t7-2", "Gemini", "", "a/b", "a\n"]
)
def test_a_name_that_would_clash_is_refused(name):
    assert agents.name_problem(name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"agents": []}', "must be an object"),
        ('{"agents": {"a": {"command": "gemini --acp"}}}', "must look like"),
        ('{"agents": {"a": {"command": []}}}', "must look like"),
        ('{"agents": {"codex": {"command": ["x"]}}}', "cannot name an agent"),
        ('{"agents": {},}', "no comma"),
    ],
)
def test_a_slip_in_the_file_is_named_and_removes_nobody(tmp_path, content, cause):
    (tmp_path / "agentbridge").mkdir()
    (tmp_path / "agentbridge/config.json").write_text(content)
    with pytest.raises(Refused, match=cause):
        agents.load({"XDG_CONFIG_HOME": str(tmp_path)})


def test_each_agent_gets_only_its_own_keys_and_always_a_password():
    mine = {"OPENAI_API_KEY": "o", "CLAUDE_CODE_OAUTH_TOKEN": "c", "GEMINI_API_KEY": "g"}

    def given(*command, keys=(), permissions="ask"):
        return launch.environment_for(PAIR, AgentSetting(command, keys=keys), Access(permissions), mine)

    assert given("gemini").keys() & mine == {"GEMINI_API_KEY"}
    assert given("qwen").keys() & mine == given("other", keys=("OPENAI_API_KEY",)).keys() & mine
    assert len({given("wrapper.sh")["OPENCODE_SERVER_PASSWORD"] for _ in range(2)}) == 2
    trust = dialects.KNOWN["gemini"].trust
    assert trust not in given("gemini") and trust in given("npx", "@google/gemini-cli@latest", permissions="sandbox")


def test_only_the_bridges_own_tools_need_no_word_from_the_person():
    def tool_of(server):
        return Update(meta={"gemini-cli": {"mcp": {"server_name": server}}})

    calls = [tool_of("agentbridge"), tool_of("mail"), Update(title="agentbridge_reply", kind="execute")]

    def allowed(mode, call):
        answer = grants.answer_unasked(Access(mode), as_request(call, str))
        return answer and answer.allowed

    answers = {mode: [allowed(mode, call) for call in calls] for mode in ("ask", "sandbox", "all")}
    assert answers == {"ask": [True, None, None], "sandbox": [True, False, True], "all": [True, True, True]}


def test_an_edit_is_shown_as_a_diff_and_names_its_file():
    call = Update(title="Edit", content=[{"type": "diff", "path": "x.py", "oldText": "a\n", "newText": "b\n"}])
    request = as_request(call, str)
    assert request.text.endswith("-a\n+b") and (request.kind, request.paths) == ("edit", ("x.py",))


def test_cached_tokens_count_once_however_an_agent_reports_them():
    assert Usage(100, 10, 20, total_tokens=110).tokens == Usage(80, 10, 20, total_tokens=110).tokens == (100, 20, 10)
