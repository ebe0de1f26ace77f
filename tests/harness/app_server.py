"""A synchronous client of Codex's app-server, with which a test plays the person's TUI."""

import contextlib
import itertools
import json
import os
import threading
import uuid

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import unix_connect

from .waiting import wait_for


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code, self.data = error["code"], error.get("data")


class AppServerClient:
    def __init__(self, socket_path, name="codex-tui", **capabilities):
        """Connects, once the server listens, and initializes. `name=None` skips the handshake."""
        self.frames = []  # Notifications and server requests, in order.
        self._responses = {}
        self._ids = itertools.count(1)
        self._stack = contextlib.ExitStack()
        self.socket = wait_for(lambda: self._connect(socket_path), f"an app-server at {socket_path}")
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        if name:
            info, capabilities = {"name": name, "version": "0"}, {"experimentalApi": True, **capabilities}
            self.server_info = self.call("initialize", clientInfo=info, capabilities=capabilities)
            self.send({"method": "initialized"})

    def close(self):
        self._stack.close()
        self._reader.join()

    def send(self, frame):
        self.socket.send(json.dumps(frame))

    def call(self, method, **params):
        __tracebackhide__ = True
        return self.request({"method": method, "params": params})

    def request(self, frame):
        __tracebackhide__ = True
        id = next(self._ids)
        self.send({"id": id, **frame})
        response = wait_for(lambda: self._responses.pop(id, None), f"the answer to {frame['method']}")
        if "error" in response:
            raise RpcError(response["error"])
        return response["result"]

    def seen(self, method, **fields):
        """The params of each such notification so far, whose fields hold those given, at any depth."""
        return [frame["params"] for frame in self._matching(method, fields)]

    def wait(self, method, **fields):
        __tracebackhide__ = True
        return self.wait_frame(method, **fields)["params"]

    def wait_frame(self, method, **fields):
        __tracebackhide__ = True
        return wait_for(lambda: self._matching(method, fields), f"{method} {fields}", context=self._recent)[0]

    def answer(self, request, decision):
        """Answers an approval, as returned by `wait_frame`: "accept", "decline" or "cancel"."""
        self.send({"id": request["id"], "result": {"decision": decision}})

    def start_thread(self, **params):
        """As the TUI does at its start and on `/new`. Returns the thread's id."""
        return self.call("thread/start", **{"threadSource": "user", **params})["thread"]["id"]

    def fork_thread(self, thread, **params):
        """As `/fork` does; with `ephemeral=True, excludeTurns=True`, as `/side` does."""
        return self.call("thread/fork", threadId=thread, threadSource="user", **params)["thread"]["id"]

    def resume(self, thread):
        return self.call("thread/resume", threadId=thread, excludeTurns=True)["thread"]

    def start_turn(self, thread, text, client_id=None):
        """As the person's Enter does. Returns the turn's id."""
        message = {
            "input": [{"type": "text", "text": text}],
            "clientUserMessageId": client_id or str(uuid.uuid4()),
        }
        return self.call("turn/start", threadId=thread, **message)["turn"]["id"]

    def wait_turn(self, turn):
        __tracebackhide__ = True
        return self.wait("turn/completed", turn={"id": turn})["turn"]

    def run_turn(self, thread, text, client_id=None):
        __tracebackhide__ = True
        return self.wait_turn(self.start_turn(thread, text, client_id))

    def interrupt(self, thread, turn):
        """As the person's Esc does."""
        return self.call("turn/interrupt", threadId=thread, turnId=turn)

    def items(self, kind, **fields):
        """The completed items of one type that came live."""
        return [params["item"] for params in self.seen("item/completed", item={"type": kind}, **fields)]

    def turns(self, thread):
        """The thread's whole history, oldest first."""
        turns, cursor = [], None
        while True:
            page = self.call("thread/turns/list", threadId=thread, itemsView="full", sortDirection="asc", cursor=cursor)
            turns += page["data"]
            if not (cursor := page["nextCursor"]):
                return turns

    def _connect(self, path):
        try:
            return self._stack.enter_context(
                unix_connect(os.path.realpath(path, strict=True), max_size=None, compression=None)
            )
        except (FileNotFoundError, ConnectionRefusedError):
            return None

    def _read(self):
        with contextlib.suppress(ConnectionClosed):
            for text in self.socket:
                frame = json.loads(text)
                if "method" in frame:
                    self.frames.append(frame)
                else:
                    self._responses[frame["id"]] = frame

    def _matching(self, method, fields):
        return [frame for frame in self.frames if frame["method"] == method and _holds(frame["params"], fields)]

    def _recent(self):
        return "\n".join(json.dumps(frame)[:300] for frame in self.frames[-20:])


def _holds(value, wanted):
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_holds(value.get(key), part) for key, part in wanted.items())
    return value == wanted
