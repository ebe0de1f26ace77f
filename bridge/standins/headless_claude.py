"""A stand-in for `claude --print` in stream-json, scripted by the file that `ABG_STANDIN_CLAUDE_SCRIPT` names.

It has the hooks, the transcript and the MCP server of the real one, but no sandbox and no sub-agents.
"""

import argparse
import itertools
import os
import queue
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import Future
from datetime import UTC, datetime

import msgspec

from bridge.standins import script as steps
from bridge.standins import shims
from bridge.standins.mcp_client import Json, McpClient
from bridge.system.environment import config_dir
from protocol.framing import encode_line

SCRIPT_VARIABLE = "ABG_STANDIN_CLAUDE_SCRIPT"
VERSION = "2.1.358 (Claude Code, stand-in)"
ERRORS = {
    "overloaded": "overloaded",
    "server": "server_error",
    "unauthorized": "authentication_failed",
    "throttled": "rate_limit",
    "context": "invalid_request",
    "quota": "billing_error",
}


class Session:
    def __init__(self, session: str, server: Json) -> None:
        self.session, self.path = session, transcript_path(session)
        self.script = steps.Script(os.environ.get(SCRIPT_VARIABLE, ""))
        self.prompts: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.answers: dict[str, Future[Json]] = {}
        self.numbers = itertools.count(1)
        self.turn, self.usage, self.last_words = "", steps.Usage(), ""
        threading.Thread(target=self.listen, daemon=True).start()
        self.mcp = McpClient([server["command"], *server["args"]], os.environ, os.getcwd())
        self.mcp.initialize("standin-claude")

    def listen(self) -> None:
        for line in sys.stdin.buffer:
            match msgspec.json.decode(line):
                case {"type": "user", "message": {"content": text}}:
                    self.prompts.put(text)
                case {"type": "control_response", "response": {"request_id": request_id, "response": response}}:
                    self.answers.pop(request_id).set_result(response)
        self.prompts.put(None)

    def write(self, **frame: object) -> None:
        sys.stdout.buffer.write(encode_line(frame))
        sys.stdout.buffer.flush()

    def ask(self, **request: object) -> Json:
        request_id = f"request-{next(self.numbers)}"
        answer = self.answers[request_id] = Future()
        self.write(type="control_request", request_id=request_id, request=request)
        return answer.result()

    def hook(self, name: str, **fields: object) -> None:
        given = {"session_id": self.session, "transcript_path": self.path, "prompt_id": self.turn, **fields}
        self.ask(subtype="hook_callback", callback_id=name, input={"hook_event_name": name, **given})

    def record(self, kind: str, **message: object) -> None:
        with open(self.path, "ab") as file:
            file.write(encode_line({"type": kind, "timestamp": datetime.now(UTC), "message": message}))

    def respond(self, block: Json) -> None:
        """One response of the model."""
        usage, self.usage = self.usage, steps.Usage()
        tokens = {"input_tokens": usage.input, "cache_read_input_tokens": usage.cached, "output_tokens": usage.output}
        message = {"id": f"msg_{uuid.uuid4().hex}", "model": "stand-in", "content": [block], "usage": tokens}
        self.record("assistant", **message)
        self.write(type="assistant", message=message)

    def run(self) -> None:
        for text in iter(self.prompts.get, None):
            self.turn, self.last_words = str(uuid.uuid4()), ""
            self.hook("UserPromptSubmit", prompt=text)
            self.record("user", content=text)
            self.script.record_input(text)
            error = next(filter(None, map(self.play, self.script.steps_for(text) or [steps.Say("Noted.")])), "")
            if error:
                self.hook("StopFailure", error=error, last_assistant_message="scripted failure")
            else:
                self.hook("Stop", last_assistant_message=self.last_words)
            self.write(type="result", subtype="success", is_error=bool(error))

    def play(self, step: steps.Step) -> str:
        """Return the error that ends the turn, if any."""
        match step:
            case steps.Fail(kind):
                return ERRORS[kind]
            case steps.Limit(resets_at):
                self.report(steps.Window(100, resets_at) if resets_at else None, "five_hour", "rejected")
                return "rate_limit"
            case steps.RateLimits(primary, secondary):
                self.report(primary, "five_hour")
                self.report(secondary, "seven_day")
            case steps.Usage():
                self.usage = step
            case steps.Say(text):
                self.last_words = text
                self.respond({"type": "text", "text": text})
            case _:
                self.work(step)
        return ""

    def work(self, step: steps.Step) -> None:
        match step:
            case steps.Wait():
                step.arrive()
                while not step.is_open():
                    time.sleep(steps.GATE_POLL_S)
            case steps.WriteFile():
                step.write(os.getcwd())
            case steps.CallTool(tool, arguments, server):
                self.respond({"type": "tool_use", "name": f"mcp__{server}__{tool}"})
                self.mcp.request("tools/call", {"name": tool, "arguments": arguments}).future.result()
            case steps.Shell(command, asks):
                self.respond({"type": "tool_use", "name": "Bash"})
                answer = self.ask(subtype="can_use_tool", tool_name="Bash", input={"command": command}) if asks else {}
                if answer.get("behavior") != "deny":
                    subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            case _:
                raise NotImplementedError(f"The stand-in for Claude Code cannot play {step}.")

    def report(self, window: steps.Window | None, name: str, status: str = "allowed") -> None:
        if window:
            limits = {"rateLimitType": name, "utilization": window.used_percent / 100, "resetsAt": window.resets_at}
            self.write(type="rate_limit_event", rate_limit_info={"status": status, **limits})


def transcript_path(session: str) -> str:
    os.makedirs(directory := os.path.join(config_dir("claude"), "projects", "stand-in"), exist_ok=True)
    return os.path.join(directory, f"{session}.jsonl")


def write_shim(directory: str | os.PathLike[str]) -> str:
    return shims.write(directory, "claude", __name__)


def main() -> int:
    parser = argparse.ArgumentParser("claude", description="A scripted stand-in for Claude Code. It has no TUI.")
    parser.add_argument("--version", action="version", version=VERSION)
    parser.add_argument("--print", action="store_true", required=True)
    parser.add_argument("--mcp-config", required=True)
    parser.add_argument("--session-id", "--resume", required=True)
    arguments, _ = parser.parse_known_args()
    [server] = msgspec.json.decode(arguments.mcp_config)["mcpServers"].values()
    Session(arguments.session_id, server).run()
    return 0
