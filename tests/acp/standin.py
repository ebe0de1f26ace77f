"""A stand-in ACP agent: `python standin.py URL [FAULT...]`. It asks a model, runs tools and keeps sessions.

no-history    it cannot load a session
banner        it prints text that is not ACP, before and between its messages
deaf          it ignores `session/cancel`
bad-usage     it reports nonsense for its tokens
flood         it answers a prompt with words that never end

It opens no session while there is a file `down` among its sessions.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import uuid
from pathlib import Path

URL, FAULTS = sys.argv[1], sys.argv[2:]
SESSIONS = Path.home() / ".standin"
OPTIONS = [{"optionId": word, "name": word, "kind": f"{word}_once"} for word in ("allow", "reject")]


class Refusal(Exception):
    pass


class Tools:
    def __init__(self, server):
        self.process = subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True)
        self.call("initialize", {})
        self.names = [f"{server['name']}_{tool['name']}" for tool in self.call("tools/list", {})["tools"]]

    def call(self, method, params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            file=self.process.stdin,
            flush=True,
        )
        return json.loads(self.process.stdout.readline())["result"]


class Agent:
    def __init__(self):
        self.lock, self.ids, self.answers = threading.Lock(), itertools.count(), {}
        self.session, self.messages, self.running = "", [], None

    def send(self, **frame):
        with self.lock:
            if "banner" in FAULTS:
                print("Warning: a newer version is out!\n[1, 2]")
            print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)

    def update(self, kind, /, **fields):
        self.send(
            method="session/update", params={"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        )

    def serve(self):
        for frame in map(json.loads, sys.stdin):
            if "method" not in frame:
                self.answers[frame["id"]].put(frame["result"])
            elif frame["method"] != "session/cancel":
                threading.Thread(target=self.answer, args=[frame], daemon=True).start()
            elif self.running and "deaf" not in FAULTS:
                cancelled, self.running = self.running, None
                self.send(id=cancelled, result={"stopReason": "cancelled"})

    def answer(self, frame):
        try:
            result = getattr(self, frame["method"].removeprefix("session/"))(frame["id"], **frame["params"])
            if result is not None:
                self.send(id=frame["id"], result=result)
        except Refusal as refusal:
            self.send(id=frame["id"], error={"code": refusal.args[0], "message": refusal.args[1]})

    def initialize(self, request, **params):
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": "no-history" not in FAULTS}}

    def new(self, request, cwd, mcpServers):
        if not os.environ.get("STANDIN_KEY"):
            raise Refusal(-32000, "Authentication required")
        if (SESSIONS / "down").exists():
            raise Refusal(-32603, "503 Service Unavailable")
        self.session, self.tools = uuid.uuid4().hex, Tools(mcpServers[0])
        return {"sessionId": self.session}

    def load(self, request, sessionId, **params):
        self.new(request, **params)
        if not (SESSIONS / sessionId).exists():
            raise Refusal(-32002, "No such session")
        self.session, self.messages = sessionId, json.loads((SESSIONS / sessionId).read_text())
        for message in self.messages:
            for text in (message["content"][:20], message["content"][20:]) if message["role"] == "user" else ():
                self.update("user_message_chunk", content={"type": "text", "text": text})
        return {}

    def remember(self, **message):
        self.messages.append(message)
        SESSIONS.mkdir(exist_ok=True)
        (SESSIONS / "draft").with_suffix(f".{self.session}").write_text(json.dumps(self.messages))
        (SESSIONS / "draft").with_suffix(f".{self.session}").replace(SESSIONS / self.session)

    def prompt(self, request, sessionId, prompt):
        self.running, usage = request, {"inputTokens": 0, "outputTokens": 0}
        self.remember(role="user", content=prompt[0]["text"])
        while "flood" in FAULTS:
            self.update("agent_message_chunk", content={"type": "text", "text": "more " * 1000})
        while True:
            events = self.ask_model()
            if self.running != request:
                return None
            usage["inputTokens"] += events[-1]["usage"]["prompt_tokens"]
            usage["outputTokens"] += events[-1]["usage"]["completion_tokens"]
            if not self.act([event["choices"][0]["delta"] for event in events]):
                return {"stopReason": "end_turn", "usage": {"inputTokens": -1} if "bad-usage" in FAULTS else usage}

    def ask_model(self):
        tools = [{"function": {"name": name}} for name in ("bash", *self.tools.names)]
        body = json.dumps({"messages": self.messages, "tools": tools}).encode()
        try:
            with urllib.request.urlopen(f"{URL}/v1/chat/completions", body) as response:
                return [json.loads(line[6:]) for line in response if line.startswith(b"data: ")]
        except urllib.error.HTTPError as error:
            raise Refusal(-32603, f"Internal error: {error}") from None

    def act(self, deltas):
        """Returns whether it called a tool."""
        words = "".join(delta.get("content", "") for delta in deltas)
        self.remember(role="assistant", content=words)
        for text in (words[:3], words[3:]):
            self.update("agent_message_chunk", content={"type": "text", "text": text})
        calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
        for call in calls:
            output = self.run(call["function"]["name"], json.loads(call["function"]["arguments"]))
            self.remember(role="tool", tool_call_id=call["id"], content=output)
        return bool(calls)

    def run(self, name, arguments):
        call = (
            {"title": arguments["command"], "kind": "execute"} if name == "bash" else {"title": name, "kind": "other"}
        )
        self.update("tool_call", **call)
        answer = self.answers[number := next(self.ids)] = queue.Queue()
        self.send(id=number, method="session/request_permission", params={"toolCall": call, "options": OPTIONS})
        if answer.get()["outcome"].get("optionId") != "allow":
            return "Refused."
        if name == "bash":
            return subprocess.run(
                arguments["command"], shell=True, stdin=subprocess.DEVNULL, stdout=-1, stderr=-2, text=True
            ).stdout
        return json.dumps(self.tools.call("tools/call", {"name": name.partition("_")[2], "arguments": arguments}))


if __name__ == "__main__":
    Agent().serve()
