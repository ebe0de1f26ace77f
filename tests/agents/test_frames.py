"""Other MCP clients can use `abg mcp`, and nothing that an agent says ends a process. Codex is the stand-in."""

import json
import shlex
import sys
from pathlib import Path

import anyio
import pytest

from bridge.standins.mcp_client import McpError
from tests.agents import noisy_codex
from tests.harness import ABG

NOISE = [
    b"not json",
    b"",
    b"[]",
    b"{}",
    b"7",
    b"\xff\xfe",
    b"[" * 100_000,
    b'{"id": [1], "method": "ping"}',
    b'{"id": 1e999, "method": "ping"}',
    b'{"id": 99999999999999999999999999, "method": "ping"}',
    b'{"id": "x", "method": {"a": 1}}',
    b'{"id": "x", "result": {}}',
    b'{"id": "\\ud800", "method": "ping"}',
    b'{"method": "future/notice"}',
    b'{"method": "notifications/cancelled", "params": {"requestId": {}}}',
    b'{"id": "x", "method": "tools/call", "params": []}',
    b'{"id": "x", "method": "tools/call", "params": {"name": "reply", "arguments": "text"}}',
    b'{"id": "x", "method": "tools/call", "params": {"name": "reply", "arguments": {"text": {"a": 1e999}}}}',
    b'{"id": "y", "method": "tools/call", "params": {"name": "get_messages", "arguments": {"offset": "far"}}}',
    b'{"id": "z", "method": "tools/call", "params": {"name": "reply", "arguments": {"text": %s}}}'
    % (b"[" * 900 + b"]" * 900),
    b'{"id": "x", "method": "initialize", "params": {"clientInfo": 7, "protocolVersion": []}}',
]


def assert_never_restarted(sandbox):
    assert (len(sandbox.events(type="daemon.started")), sandbox.events(type="agent.detached")) == (1, [])
    [log] = sandbox.state.glob("bridges/*/agentbridge.log")
    assert "Traceback" not in log.read_text()


def test_the_official_sdk_can_use_the_server(standin):
    from mcp import Client, StdioServerParameters  # Its import takes a second, which other tests are spared.

    standin.codex_script.on("你好", "再见")

    async def converse():
        server = StdioServerParameters(command=str(ABG), args=["mcp"], env=standin.env, cwd=standin.project)
        async with Client(server) as client:
            assert {"reply", "get_messages"} <= {tool.name for tool in (await client.list_tools()).tools}
            assert (await client.call_tool("reply", {"text": ""})).is_error
            assert not (await client.call_tool("reply", {"text": "你好"})).is_error
            await anyio.to_thread.run_sync(standin.wait_for, lambda: standin.history(from_="codex"))
            return (await client.call_tool("get_messages", {})).content[0].text

    assert "再见" in anyio.run(converse)


def test_noise_from_claude_ends_nothing(standin):
    claude = standin.standin_claude()
    for frame in NOISE:
        claude.mcp.write(frame + b"\n")
        assert claude.mcp.request("ping", {"future": 1}).result() == {}, frame
    with pytest.raises(McpError, match="Method not found"):
        claude.mcp.request("future/request", {}).result()
    assert claude.call("future_tool").is_error
    assert not claude.call("reply", text="still here", future=1).is_error
    claude.wait_for_push("still here")
    assert_never_restarted(standin)


def test_noise_in_hooks_and_the_transcript_ends_nothing(standin):
    claude = standin.standin_claude()
    standin.abg("send", "claude", "hello")
    letter, pair = claude.wait_for_push("hello").text, Path(standin.status()["log"]).parent
    rows = [
        {"type": "future", "content": 7},
        {"type": "assistant", "timestamp": "never", "message": []},
        {"type": "assistant", "message": {"id": "a", "usage": {"input_tokens": "many"}, "content": [7]}},
        {"type": "user", "future": 1, "message": {"content": [None, {"text": letter}]}},
    ]
    transcript = standin.root / "transcript.jsonl"
    transcript.write_bytes(b"\n".join([*NOISE, *(json.dumps(row).encode() for row in rows), b""]))
    known = {"session_id": "s", "transcript_path": str(transcript), "future": 1}
    hooks = [
        {"hook_event_name": ["Stop"], "session_id": {"a": 1}},
        {"hook_event_name": "Stop", "session_id": "other", "transcript_path": "\0"},
        known | {"hook_event_name": "Future"},
        known | {"hook_event_name": "UserPromptSubmit", "prompt": {"a": 1}, "prompt_id": 7},
        known | {"hook_event_name": "Stop", "last_assistant_message": [], "stop_hook_active": True},
    ]
    for given in ["not json", "[]", *map(json.dumps, hooks)]:
        assert standin.abg("hook", pair, input=given).stderr == ""
    assert standin.history(text="hello", state="delivered")
    assert standin.status()["claude"]["state"] == "idle"
    assert_never_restarted(standin)


def test_noise_from_codex_ends_nothing(sandbox):
    shim = sandbox.bin / "codex"
    shim.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, noisy_codex.__file__])} "$@"\n')
    shim.chmod(0o755)
    for text in ("one", "two"):
        assert sandbox.abg_json("send", "codex", text, "--wait")["answer"] == f"echo: {text}"
    assert sandbox.status()["attention"] == []
    assert_never_restarted(sandbox)
