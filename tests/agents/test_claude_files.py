"""What the bridge reads of Claude Code's files and hooks. The transcripts and hook inputs here are made up."""

import json
import sys
from datetime import UTC, datetime

import pytest

from bridge.agents.claude import account, confinement
from bridge.agents.claude.transcript import SLICE_BYTES, Transcript, has_conversation
from protocol.events.agents import Access

KEY = "sk-ant-dummy-0123456789abcdefghij"


def response(name, padding=0):
    message = {"id": name, "model": "m", "usage": {"input_tokens": 1}, "content": "x" * padding}
    return json.dumps({"type": "assistant", "timestamp": datetime.now(UTC).isoformat(), "message": message}) + "\n"


def hook(sandbox, name, **fields):
    [pair] = (sandbox.state / "bridges").iterdir()
    given = {"hook_event_name": name, "session_id": "s", "transcript_path": str(sandbox.root / "s.jsonl"), **fields}
    sandbox.abg("hook", pair, input=json.dumps(given))


def test_a_transcript_is_read_in_slices(tmp_path):
    (path := tmp_path / "s.jsonl").write_text(response("r", SLICE_BYTES // 4) * 10)
    transcript = Transcript(str(path))
    assert [(len(list(transcript.new_rows())), transcript.is_behind) for _ in range(3)] == [
        (4, True), (4, True), (2, False),
    ]  # fmt: skip


def test_notes_alone_are_no_conversation(tmp_path):
    (path := tmp_path / "s.jsonl").write_text(notes := '{"type":"queue-operation"}\n' * (SLICE_BYTES // 10))
    assert not has_conversation(str(path)) and not has_conversation(str(tmp_path / "none"))
    path.write_text(notes + response("r"))
    assert has_conversation(str(path))


def test_a_restart_neither_reads_the_transcript_again_nor_takes_a_scheduled_prompt_for_the_person(standin):
    def counted():
        return [event["key"].rpartition(":")[2] for event in standin.events(type="turn.tokens")]

    standin.abg("start")
    hook(standin, "UserPromptSubmit", prompt="Watch the build", prompt_id="1")
    (path := standin.root / "s.jsonl").write_text(response("first", 3 * SLICE_BYTES) + response("old"))
    hook(standin, "Stop", session_crons=[{"id": "c", "prompt": "Is it done?", "recurring": True}])
    standin.wait_for(lambda: any("Is it done?" in kept.read_text() for kept in standin.state.rglob("claude.json")))
    standin.kill_daemon()
    # Only a daemon that read from the start again would meet the new name.
    path.write_text(path.read_text().replace('"old"', '"odd"') + response("new"))
    standin.abg("start")
    hook(standin, "UserPromptSubmit", prompt="Is it done?", prompt_id="2")
    assert counted() == ["first", "old", "new"]
    assert (len(standin.events(type="turn.started")), len(standin.events(type="turn.prompted"))) == (2, 1)


@pytest.mark.parametrize(
    ("variables", "config", "payer"),
    [
        ({}, {}, "unknown"),
        ({"ANTHROPIC_API_KEY": KEY}, {"oauthAccount": {"billingType": "stripe_subscription"}}, "api_key"),
        ({"ANTHROPIC_API_KEY": KEY}, {"customApiKeyResponses": {"rejected": [KEY[-20:]]}}, "unknown"),
        ({}, {"oauthAccount": {"billingType": "stripe_subscription"}}, "subscription"),
        ({}, {"oauthAccount": {"billingType": "prepaid"}}, "api_key"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_API_KEY": KEY}, {"customApiKeyResponses": 7}, "cloud"),
    ],
)
def test_who_pays(tmp_path, variables, config, payer):
    (tmp_path / ".claude.json").write_text(json.dumps(config))
    assert account.payer({"HOME": str(tmp_path), **variables}) == payer


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has its sandbox built in")
def test_a_sandbox_that_cannot_work_is_refused_with_the_remedy(tmp_path):
    assert "apt install bubblewrap socat" in confinement.preflight(Access("sandbox"), {"PATH": str(tmp_path)})
    assert confinement.preflight(Access("read-only"), {"PATH": str(tmp_path)}) == ""
