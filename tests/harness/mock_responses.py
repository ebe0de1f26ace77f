"""A mock of the Responses API, for the real Codex."""

import itertools
import json

from bridge.standins.script import CallTool, Limit, RateLimits, Shell, SpawnAgent, Window

from .mock_model import MockModel, Request

LONGEST_YIELD_MS = 30_000  # Codex's maximum; after it a running command is handed back to the model.
# A failure's HTTP status (None if it only comes inside a stream) and its error code.
FAILURES = {
    "overloaded": (503, "server_is_overloaded"),
    "server": (500, "server_error"),
    "unauthorized": (401, "invalid_api_key"),
    "throttled": (429, "rate_limit_exceeded"),
    "invalid": (400, "invalid_request_error"),
    "context": (None, "context_length_exceeded"),
    "quota": (None, "insufficient_quota"),
}


class MockResponses(MockModel):
    path = "/v1/responses"

    def parse(self, body, headers):
        new = list(itertools.takewhile(_is_input, reversed(body["input"])))
        said = next((item for item in new if item.get("role") == "user"), {"content": []})
        metadata = json.loads(headers.get("x-codex-turn-metadata", "{}"))
        return Request(
            body,
            headers,
            is_title=metadata.get("thread_source") == "thread_title",
            text=_text(said["content"]),
            tool_results={item["call_id"]: _text(item["output"]) for item in new if "call_id" in item},
        )

    def begin(self, request, response):
        response.event("response.created", response={"id": self.new_id("resp")})

    def say(self, response, step):
        item = {"type": "message", "role": "assistant", "id": self.new_id("msg"), "phase": step.phase}
        response.event("response.output_item.added", item={**item, "content": []})
        response.event("response.output_text.delta", delta=step.text)
        content = [{"type": "output_text", "text": step.text}]
        response.event("response.output_item.done", item={**item, "content": content})

    def call(self, response, call_id, step):
        match step:
            case CallTool(tool, arguments, server):
                target = {"namespace": f"mcp__{server}", "name": tool} if server else {"name": tool}
            case SpawnAgent(message):
                target, arguments = (
                    {"namespace": "multi_agent_v1", "name": "spawn_agent"},
                    {"message": message},
                )
            case Shell(command, ask_approval):
                target = {"name": "exec_command"}
                arguments = {"cmd": command, "login": False, "yield_time_ms": LONGEST_YIELD_MS}
                if ask_approval:
                    arguments |= {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        item = {"type": "function_call", "call_id": call_id, "arguments": json.dumps(arguments), **target}
        response.event("response.output_item.done", item=item)

    def finish(self, response, called):
        usage = response.usage
        tokens = {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        }
        response.event("response.completed", response={"id": self.new_id("resp"), "usage": tokens})

    def fail(self, response, step):
        if isinstance(step, Limit):
            status, code = 429, "insufficient_quota"
            error = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": step.resets_at}
            if step.resets_at is not None:
                self.report_limits(response, RateLimits(Window(100, step.resets_at)))
        else:
            status, code = FAILURES[step.kind]
            error = {"code": code, "message": f"scripted failure: {step.kind}"}
        if status and not response.started:
            response.json(status, {"error": error})
        else:
            error = {"code": code, "message": "scripted failure"}
            response.event("response.failed", response={"id": self.new_id("resp"), "error": error})

    def report_limits(self, response, step):
        for name, window in {"primary": step.primary, "secondary": step.secondary}.items():
            if window:
                response.headers |= {
                    f"x-codex-{name}-used-percent": window.used_percent,
                    f"x-codex-{name}-window-minutes": window.minutes,
                    f"x-codex-{name}-reset-at": window.resets_at,
                }


def _is_input(item):
    return item.get("role") in ("user", "developer") or item.get("type") == "function_call_output"


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
