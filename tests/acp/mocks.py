"""Mocks of the Gemini and Chat Completions APIs, for the ACP agents. A `Shell` or `CallTool` finds its tool by name."""

import itertools
import json

from bridge.standins.script import CallTool, Limit, Shell
from tests.harness.mock_model import MockModel, Request

GEMINI_MODEL = "gemini-2.5-pro"
SHELLS = ("run_shell_command", "bash")
STATUSES = {"unauthorized": 401, "context": 400, "server": 500, "overloaded": 503, "throttled": 429, "quota": 429}
# Google's word for a daily quota, which Gemini CLI does not try again.
DAILY_QUOTA = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
}


class Guest(MockModel):
    def begin(self, request, response):
        response.tools = self.tool_names(request.body)

    def target(self, response, step):
        match step:
            case CallTool(tool, arguments, server) if "tool_call" in response.tools:  # Qwen Code defers MCP tools.
                return "tool_call", {"name": f"mcp__{server}__{tool}", "arguments": arguments}
            case CallTool(tool, arguments, server):
                return next(
                    (name for name in response.tools if server in name and name.endswith(tool)), tool
                ), arguments
            case Shell(command):
                return next(name for name in response.tools if name in SHELLS), {
                    "command": command,
                    "description": "A step",
                }

    def fail(self, response, step):
        if isinstance(step, Limit):
            error = {"code": 429, "message": "You exceeded your current quota.", "details": [DAILY_QUOTA]}
        else:
            error = {"code": STATUSES[step.kind], "message": f"scripted failure: {step.kind}"}
        response.json(error["code"], {"error": error})


class MockGemini(Guest):
    path = f"/v1beta/models/{GEMINI_MODEL}:streamGenerateContent"

    def parse(self, body, headers):
        parts = body["contents"][-1]["parts"]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        text = next((part["text"] for part in reversed(parts) if "text" in part), "")
        # Gemini CLI puts the tool's name before our id.
        outputs = {result["id"].rpartition("__")[2]: json.dumps(result["response"]) for result in results}
        return Request(body, headers, not self.tool_names(body), text, outputs)

    def tool_names(self, body):
        return [tool["name"] for group in body.get("tools", ()) for tool in group.get("functionDeclarations", ())]

    def say(self, response, step):
        response.data({"candidates": [{"content": {"role": "model", "parts": [{"text": step.text}]}}]})

    def call(self, response, call_id, step):
        name, arguments = self.target(response, step)
        part = {"functionCall": {"id": call_id, "name": name, "args": arguments}}
        response.data({"candidates": [{"content": {"role": "model", "parts": [part]}}]})

    def finish(self, response, called):
        usage = response.usage
        tokens = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output,
            "totalTokenCount": usage.input + usage.output,
        }
        last = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}
        response.data({"candidates": [last], "usageMetadata": tokens})


class MockChat(Guest):
    path = "/v1/chat/completions"

    def parse(self, body, headers):
        new = list(itertools.takewhile(lambda one: one["role"] in ("user", "tool"), reversed(body["messages"])))
        texts = [text for one in new if one["role"] == "user" for text in reversed(_texts(one["content"]))]
        results = {one["tool_call_id"]: "".join(_texts(one["content"])) for one in new if one["role"] == "tool"}
        # An agent adds reminders of its own, and keeps a prompt that was never answered.
        text = next((text for text in texts if "[abg:" in text), "")
        return Request(body, headers, not body.get("tools"), text, results)

    def tool_names(self, body):
        return [tool["function"]["name"] for tool in body.get("tools", ())]

    def say(self, response, step):
        response.data({"choices": [{"index": 0, "delta": {"role": "assistant", "content": step.text}}]})

    def call(self, response, call_id, step):
        name, arguments = self.target(response, step)
        call = {
            "index": 0,
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        response.data({"choices": [{"index": 0, "delta": {"role": "assistant", "tool_calls": [call]}}]})

    def finish(self, response, called):
        usage = response.usage
        tokens = {
            "prompt_tokens": usage.input,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
        }
        last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if called else "stop"}
        response.data({"choices": [last], "usage": tokens})


def _texts(content):
    return [content] if isinstance(content, str) else [part.get("text", "") for part in content]
