"""A mock of the Messages API, for the real Claude Code."""

import itertools
import json

from bridge.standins.script import CallTool, Limit, RateLimits, Say, Shell, SpawnAgent, Window

from .mock_model import MockModel, Request

FAILURES = {
    "overloaded": (529, "overloaded_error"),
    "server": (500, "api_error"),
    "unauthorized": (401, "authentication_error"),
    "throttled": (429, "rate_limit_error"),
    "context": (400, "invalid_request_error"),
    "invalid": (400, "invalid_request_error"),
    "quota": (400, "billing_error"),
}


class MockMessages(MockModel):
    """`text` is all that follows the last assistant message, Claude Code's own reminders included."""

    path = "/v1/messages"

    def parse(self, body, headers):
        new = itertools.takewhile(lambda message: message["role"] != "assistant", reversed(body["messages"]))
        blocks = [block for message in reversed(list(new)) for block in _blocks(message["content"])]
        results = [block for block in blocks if block["type"] == "tool_result"]
        return Request(
            body,
            headers,
            is_title=not body.get("tools"),
            text=_text(blocks),
            tool_results={block["tool_use_id"]: _text(_blocks(block.get("content", ""))) for block in results},
        )

    def continues(self, request):
        """Reminders ride along with tool results, so only a matching rule diverts the script."""
        return True

    def default(self, request):
        """Not an echo, which would put Claude Code's reminders on the screen."""
        return [Say("Noted.")]

    def begin(self, request, response):
        usage = response.usage
        tokens = {"input_tokens": usage.input, "cache_read_input_tokens": usage.cached, "output_tokens": 1}
        message = {"id": self.new_id("msg"), "type": "message", "role": "assistant", "content": []}
        response.event("message_start", message={**message, "model": request.body["model"], "usage": tokens})

    def say(self, response, step):
        _send_block(response, {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text})

    def call(self, response, call_id, step):
        match step:
            case CallTool(tool, arguments, server):
                name = f"mcp__{server}__{tool}" if server else tool
            case Shell(command):
                name, arguments = "Bash", {"command": command}
            case SpawnAgent(message):
                name, arguments = "Agent", {"description": "A scripted errand", "prompt": message}
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        _send_block(response, block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)})

    def finish(self, response, called):
        delta = {"stop_reason": "tool_use" if called else "end_turn"}
        response.event("message_delta", delta=delta, usage={"output_tokens": response.usage.output})
        response.event("message_stop")

    def fail(self, response, step):
        status, kind = FAILURES["throttled" if isinstance(step, Limit) else step.kind]
        if isinstance(step, Limit) and step.resets_at is not None:
            self.report_limits(response, RateLimits(Window(100, step.resets_at)))
            response.headers |= {
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-reset": step.resets_at,
            }
        error = {"type": kind, "message": "scripted failure"}
        if response.started:
            response.event("error", error=error)
        else:
            response.json(status, {"type": "error", "error": error})

    def report_limits(self, response, step):
        for name, window in {"5h": step.primary, "7d": step.secondary}.items():
            if window:
                response.headers |= {
                    f"anthropic-ratelimit-unified-{name}-utilization": window.used_percent / 100,
                    f"anthropic-ratelimit-unified-{name}-reset": window.resets_at,
                }


def _send_block(response, block, delta):
    response.event("content_block_start", index=response.items, content_block=block)
    response.event("content_block_delta", index=response.items, delta=delta)
    response.event("content_block_stop", index=response.items)
    response.items += 1


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(blocks):
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
