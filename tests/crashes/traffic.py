"""Numbered messages in every direction, and a record of what each side really got."""

import contextlib
import re
import threading
import time
from collections import Counter

from bridge.standins.mcp_client import McpError

# Claude to Codex, the person to Codex, and the person to Claude.
TOKEN = re.compile(r"<(?:claude|human|note)-\d+>")
ANSWER = re.compile(r"<answer-\d+>")
BACKLOG = 2  # A sender stays this far ahead of its recipient, so that mail is always queued and order can break.
POLL_S = 0.02
FETCH_S = 0.5  # How often the stand-in Claude calls `get_messages`, its only receipt.
THINKING_S = 0.15  # The longest that the model thinks, so that faults also land in mid-turn.


class Model:
    """Answers whatever is open in its conversation, and keeps count of what Codex sent it."""

    def __init__(self, mock, random):
        self.mock, self.random = mock, random
        self.received = {}  # Tokens, in the order in which they first came.
        self.runs = []  # The token of each request whose new input was a message.
        self.repeated = set()  # Tokens that were put to it again after it had answered them.
        self.shown_twice = set()  # Tokens that stood twice in its conversation, answered or not.
        self.requests = 0
        self._lock = threading.Lock()
        mock.respond(self._answer)

    def _answer(self, request):
        inputs = [item["content"][0]["text"] for item in request.body["input"] if item.get("role") == "user"]
        asked = [token for text in inputs if not is_continuation(text) for token in TOKEN.findall(text)]
        told = [token for text in inputs for token in TOKEN.findall(text)]
        said = " ".join(item["content"][0]["text"] for item in request.body["input"] if item.get("role") == "assistant")
        answered = set(TOKEN.findall(said)) - set(told[-1:])
        with self._lock:
            self.mock.requests.clear()  # Each holds the whole conversation.
            self.requests += 1
            self.received |= dict.fromkeys(told)
            self.runs += [] if is_continuation(request.text) else TOKEN.findall(request.text)
            self.shown_twice |= {token for token, count in Counter(asked).items() if count > 1}
            self.repeated |= set(asked[-1:]) & set(TOKEN.findall(said)) if not is_continuation(request.text) else set()
            number, thinking = self.requests, self.random.uniform(0, THINKING_S)
        time.sleep(thinking)
        return [f"[IMPORTANT] <answer-{number}> to {' '.join(token for token in told if token not in answered)}"]


def is_continuation(text):
    return "message from AgentBridge" in text.partition("\n")[0]


class Claude:
    """A stand-in Claude that reconnects when its `abg mcp` dies, as the person is told to."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.texts = []
        self.client = self._connect()
        self._lock = threading.Lock()

    def _connect(self):
        client = self.sandbox.standin_claude()
        early, client.pushes = client.pushes, self.texts
        self.texts += early
        return client

    def call(self, tool, **arguments):
        """The result, or None if `abg mcp` died first."""
        client = self.client
        try:
            return client.call(tool, **arguments)
        except (McpError, ValueError):  # The second is a write to the pipe that the other thread has closed.
            with self._lock, contextlib.suppress(McpError):
                if self.client is client:
                    client.close()
                    self.client = self._connect()
        return None

    def fetch(self):
        if (result := self.call("get_messages")) and not result.is_error:
            self.texts.append(result)

    def seen(self, pattern):
        """In the order of first arrival, by push or by `get_messages`."""
        return list(dict.fromkeys(found for part in list(self.texts) for found in pattern.findall(part.text)))


class Traffic:
    """A sender repeats a message, under one key, until it is accepted."""

    def __init__(self, sandbox, model):
        self.sandbox, self.model, self.claude = sandbox, model, Claude(sandbox)
        self.accepted = {"claude": [], "human": [], "note": []}
        self.refusals = []
        self.sending, self.listening = True, True

    def send_all(self, sender):
        accepted = self.accepted[sender]
        while self.sending:
            arrived = self.claude.seen(TOKEN) if sender == "note" else self.model.received
            if len(accepted) >= BACKLOG and accepted[-BACKLOG] not in arrived:
                time.sleep(POLL_S * 5)
                continue
            self.send(sender)
            if sender != "claude":
                time.sleep(FETCH_S)  # Each is a process, and they must leave the others some CPU.

    def send(self, sender):
        token = f"<{sender}-{len(self.accepted[sender])}>"
        while not self._offer(sender, token) and self.listening:
            time.sleep(POLL_S)
        self.accepted[sender].append(token)

    def _offer(self, sender, token):
        if sender == "claude":
            result = self.claude.call("reply", text=token, idempotency_key=token)
            refusal = result.text if result and result.is_error else ""
        else:
            to = "codex" if sender == "human" else "claude"
            result = self.sandbox.abg("send", to, token, "--key", token, check=False)
            refusal = (result.stderr or f"exit status {result.returncode}") if result.returncode else ""
        self.refusals += [refusal] * bool(refusal)
        return result and not refusal

    def listen(self):
        while self.listening:
            self.claude.fetch()
            time.sleep(FETCH_S)
