"""The MCP loop. It holds no state that matters: the daemon checks every call and words every answer."""

import os
import select
import signal
import sys
import time
from typing import Any

from bridge.agents import instructions
from bridge.agents.claude import readiness
from bridge.agents.claude.readiness import launch_modes
from bridge.agents.mcp import routes
from bridge.agents.mcp.link import Link
from bridge.system import client, environment
from protocol import __version__, mcp, tools
from protocol.errors import Refused
from protocol.framing import LineReader, encode_line
from store.files import remove
from store.pairs import Pair, register

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
# Mistakes in a call itself are worded without a code.
PLAIN_CODES = ("empty", "too_large", "bad_arguments", "unknown_tool", "stopped", "daemon_unreachable")
# How long the last receipts may take once the agent has gone.
PARTING_SECONDS = 1
# Each check has its own time limit, which the daemon keeps.
CHECKS_SECONDS = 24 * 3600
INBOX_GONE = (
    "Claude Code's inbox socket was deleted, so mail reaches it only with your next prompt. "
    "Leave it with `/exit`, and go on with `abg claude --continue`."
)


class Server:
    def __init__(self, pair: Pair, agent: str, role: tools.Role, pushes: bool) -> None:
        self.agent, self.role, self.pushes = agent, role, pushes
        # Whoever holds a seat is told of them by the daemon.
        self.guests = added_agents() if role == "pair" and not pushes else []
        self.link = Link(pair, self.push)
        self.instance = os.urandom(8).hex()
        self.route, self.client_name = "channel", ""
        self.inbox = routes.Inbox()
        self.pushed_through = 0
        self.calls = 0
        self.open_calls: set[object] = set()

    def run(self) -> None:
        lines = LineReader()
        while True:
            daemon = self.link.descriptor()
            readable, _, _ = select.select([0] if daemon is None else [0, daemon], [], [], self.link.timeout())
            # The agent is heard first, so that a cancellation is known before its call's result is written.
            if 0 in readable:
                if not (data := os.read(0, 1 << 18)):
                    return
                for frame in lines.feed(data):
                    self.receive(frame)
            if daemon in readable and daemon == self.link.descriptor():
                self.link.read()
            self.link.step()

    def part(self) -> None:
        """Let calls that are under way reach the daemon."""
        self.link.dormant, deadline = True, time.monotonic() + PARTING_SECONDS
        while self.link.pending and (left := deadline - time.monotonic()) > 0:
            self.link.step()
            daemon = self.link.descriptor()
            if select.select([] if daemon is None else [daemon], [], [], min(left, 0.05))[0]:
                self.link.read()

    def write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def answer(self, request_id: object, result: object) -> None:
        self.write(encode_line({"jsonrpc": "2.0", "id": request_id, "result": result}))

    def reject(self, request_id: object, code: int, message: str) -> None:
        self.write(encode_line({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}))

    def receive(self, frame: dict[str, Any] | Refused) -> None:
        if isinstance(frame, Refused):
            self.reject(None, PARSE_ERROR, str(frame))
            return
        method, request_id, params = frame.get("method"), frame.get("id"), frame.get("params")
        params = params if isinstance(params, dict) else {}
        if request_id is None:
            self.notice(method, params)
        elif not isinstance(request_id, str | int | float):
            self.reject(None, INVALID_REQUEST, "An id must be a string or a number.")
        elif method == "initialize":
            self.initialize(request_id, params)
        elif method == "tools/list":
            offered = tools.offered(self.role, self.pushes)
            self.answer(request_id, {"tools": [mcp.describe(name, self.guests) for name in offered]})
            readiness.announce(self.link.pair)
        elif method == "tools/call":
            self.call(request_id, params)
        elif method == "ping":
            self.answer(request_id, {})
        elif method is not None:  # `server/discover` too: accepting it would cost us the channel.
            self.reject(request_id, METHOD_NOT_FOUND, "Method not found")

    def notice(self, method: object, params: dict[str, Any]) -> None:
        if method == "notifications/initialized":
            self.take_seat()
        elif method == "notifications/cancelled" and isinstance(
            cancelled := params.get("requestId"), str | int | float
        ):
            self.open_calls.discard(cancelled)

    def initialize(self, request_id: object, params: dict[str, Any]) -> None:
        info, asked = params.get("clientInfo"), params.get("protocolVersion")
        self.client_name = str(info.get("name")) if isinstance(info, dict) else ""
        self.route = routes.choose(self.client_name)
        pushes: dict[str, Any] = {"experimental": {"claude/channel": {}}} if self.pushes else {}
        told = {} if "briefed" in launch_modes() else {"instructions": instructions.for_server(self.role, self.pushes)}
        self.answer(
            request_id,
            {
                "protocolVersion": asked if asked in mcp.PROTOCOL_VERSIONS else mcp.PROTOCOL_VERSIONS[0],
                "serverInfo": {"name": mcp.SERVER_NAME, "version": __version__},
                "capabilities": {"tools": {"listChanged": True}, **pushes},
                **told,
            },
        )

    def take_seat(self) -> None:
        if self.pushes:
            self.link.greeting = self.greeting

    def greeting(self) -> dict[str, Any]:
        mode = launch_modes()
        return {
            "op": "attach",
            "agent": self.agent,
            "instance": self.instance,
            "route": self.route,
            "pid": os.getppid(),
            "pushed_through": self.pushed_through,
            "launch": os.environ.get("AGENTBRIDGE_LAUNCH", ""),
            "headless": "headless" in mode,
            "unattended": "unattended" in mode,
            "config_dir": os.path.abspath(environment.config_dir("claude")),
        }

    def call(self, request_id: object, params: dict[str, Any]) -> None:
        name, arguments = params.get("name"), params.get("arguments") or {}
        if not isinstance(name, str) or not isinstance(arguments, dict):
            self.reject(request_id, INVALID_PARAMS, "A tool call needs a name, and an object of arguments.")
            return

        def done(page: Any, refusal: Refused | None) -> None:
            if request_id not in self.open_calls:
                return  # Cancelled: whatever the page held stays unread.
            self.open_calls.remove(request_id)
            if refusal:
                text = f"Error: {refusal}" if refusal.code in PLAIN_CODES else f"Error [{refusal.code}]: {refusal}"
                self.answer(request_id, {"content": [{"type": "text", "text": text}], "isError": True})
                return
            self.answer(request_id, {"content": [{"type": "text", "text": page["text"]}]})
            if page["read"]:
                receipt = {"op": "read", "ids": page["read"], "receipt": name, "agent": self.agent}
                self.link.request(receipt, lambda *_: None)

        self.take_seat()
        self.calls += 1
        self.open_calls.add(request_id)
        key = f"call:{self.instance}:{self.calls}"
        request = {"op": "tool", "agent": self.agent, "name": name, "arguments": arguments, "key": key}
        self.link.request(request, done, CHECKS_SECONDS if name == "run_checks" else client.ANSWER_SECONDS)

    def push(self, push: dict[str, Any]) -> None:
        if push.get("guests", self.guests) != self.guests:
            self.guests = push["guests"]
            self.write(encode_line({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
        if "letters" not in push:
            return  # From a later daemon, and not for us.
        # A reminder means that the channel may be dead, so it takes the socket where there is one.
        reminds = push["push"] == "reminder" and self.client_name == "claude-code" and routes.has_inbox()
        if self.route == "socket" or reminds:
            self.post(push)
        else:
            routes.by_channel(push, self.write)
        self.pushed_through = push.get("seq", self.pushed_through)

    def post(self, push: dict[str, Any]) -> None:
        try:
            self.inbox.post(push)
        except FileNotFoundError:
            request = {"op": "raise", "kind": "reconnect", "text": INBOX_GONE, "agent": self.agent}
            self.link.request(request, lambda *_: None)
        except OSError as error:
            print(f"abg mcp: the inbox took no push ({error}); the mail stays unread", file=sys.stderr)


def added_agents() -> list[str]:
    from bridge.config import agents  # Off the path of Claude's server.

    try:
        return list(agents.load())
    except Refused:
        return []  # The daemon reports it.


def serve(pair: Pair, agent: str, role: tools.Role, pushes: bool) -> int:
    if pushes and "headless" not in launch_modes():  # Starting Claude is the person's way to start a stopped pair.
        register(pair)
        remove(pair.path("killed"))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    server = Server(pair, agent, role, pushes)
    try:
        server.run()
        server.part()
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    os._exit(0)  # With standard output gone, Python's own exit would complain of it.
