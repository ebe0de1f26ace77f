"""Who is connected, who is subscribed, and the server's own requests to them."""

import asyncio
import itertools
import time

import msgspec
from websockets.asyncio.server import ServerConnection, broadcast

from bridge.standins.codex.threads import Thread
from bridge.standins.mcp_client import Json


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Client:
    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection
        self.capabilities: Json | None = None  # None until it has initialized.
        self.subscriptions: set[str] = set()

    def send(self, frame: Json) -> None:
        """Never waits, so that a frozen client holds up neither the turn nor the others."""
        broadcast([self._connection], msgspec.json.encode(frame).decode())

    def notify(self, method: str, params: Json) -> None:
        if self.capabilities is not None and method not in (self.capabilities.get("optOutNotificationMethods") or ()):
            self.send({"method": method, "params": params, "emittedAtMs": now_ms()})


class ClientHub:
    def __init__(self) -> None:
        self.clients: list[Client] = []
        self._request_ids = itertools.count()
        self._open: dict[int, tuple[Json, asyncio.Future[Json]]] = {}

    def subscribers(self, thread: Thread) -> list[Client]:
        return [client for client in self.clients if thread.id in client.subscriptions]

    def tell_all(self, method: str, params: Json) -> None:
        for client in self.clients:
            client.notify(method, params)

    def tell(self, thread: Thread, method: str, params: Json) -> None:
        for client in self.subscribers(thread):
            client.notify(method, params)

    def set_status(self, thread: Thread, status: Json) -> None:
        thread.status = status
        self.tell_all("thread/status/changed", {"threadId": thread.id, "status": status})

    async def ask(self, thread: Thread, method: str, params: Json) -> Json:
        """Asks every subscriber. The first response wins, an error too."""
        request_id, answer = next(self._request_ids), asyncio.Future[Json]()
        request = {"id": request_id, "method": method, "params": params}
        self._open[request_id] = request, answer
        for client in self.subscribers(thread):
            client.send(request)
        try:
            return await answer
        finally:
            del self._open[request_id]
            self.tell(thread, "serverRequest/resolved", {"threadId": thread.id, "requestId": request_id})

    def receive_response(self, response: Json) -> None:
        for request, answer in self._open.values():
            if request["id"] == response.get("id") and not answer.done():
                answer.set_result(response)

    def replay_requests(self, client: Client, thread: Thread) -> None:
        for request, _ in self._open.values():
            if request["params"]["threadId"] == thread.id:
                client.send(request)
