"""The app-server's methods. Error texts are Codex's own, since clients can tell errors apart by no other."""

import asyncio
import contextlib
import os
from collections.abc import Callable

import msgspec
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from bridge.standins.codex.config import Config
from bridge.standins.codex.hub import Client, ClientHub
from bridge.standins.codex.threads import VERSION, Thread, turn_view
from bridge.standins.codex.turn import Turn
from bridge.standins.mcp_client import Json

MAX_INPUT_CHARS = 1 << 20  # Codex's own limit.
DEFAULT_PAGE, LARGEST_PAGE = 25, 100  # Codex's page sizes for history.
SANDBOXES = {
    "read-only": "readOnly",
    "workspace-write": "workspaceWrite",
    "danger-full-access": "dangerFullAccess",
}


class Refusal(Exception):
    def __init__(self, message: str, code: int = -32600, **extra: object) -> None:
        self.error = {"code": code, "message": message, **extra}


class Server:
    def __init__(self, config: Config, tasks: asyncio.TaskGroup) -> None:
        self._config, self._tasks, self._hub = config, tasks, ClientHub()
        self._threads: dict[str, Thread] = {}
        self._turns: dict[str, Turn] = {}  # The latest of each thread.
        self._after_reply = asyncio.get_running_loop().call_soon
        self._methods: dict[str, Callable[[Client, Json], Json]] = {
            "initialize": self._initialize,
            "account/read": lambda *_: {"account": None, "requiresOpenaiAuth": False},
            "thread/start": self._start_thread,
            "thread/resume": self._resume,
            "thread/fork": self._fork,
            "thread/read": self._read_thread,
            "thread/unsubscribe": self._unsubscribe,
            "thread/loaded/list": self._list_loaded,
            "thread/turns/list": self._list_turns,
            "thread/items/list": self._list_items,
            "thread/settings/update": self._update_settings,
            "thread/name/set": self._set_name,
            "thread/section/move": self._materialize,
            "thread/inject_items": self._materialize,
            "turn/start": self._start_turn,
            "turn/steer": self._steer,
            "turn/interrupt": self._interrupt,
        }

    def is_busy(self) -> bool:
        return any(not turn.task.done() for turn in self._turns.values())

    async def serve(self, connection: ServerConnection) -> None:
        client = Client(connection)
        self._hub.clients.append(client)
        try:
            with contextlib.suppress(ConnectionClosed):
                async for text in connection:
                    with contextlib.suppress(msgspec.DecodeError):
                        self._receive(client, msgspec.json.decode(text, type=Json))
                    await asyncio.sleep(0)  # What follows a reply happens before the next request.
        finally:
            self._hub.clients.remove(client)

    def _receive(self, client: Client, frame: Json) -> None:
        if "method" not in frame:
            self._hub.receive_response(frame)
        elif "id" in frame:
            try:
                client.send({"id": frame["id"], "result": self._dispatch(client, frame["method"], frame)})
            except Refusal as refusal:
                client.send({"id": frame["id"], "error": refusal.error})

    def _dispatch(self, client: Client, method: str, frame: Json) -> Json:
        if client.capabilities is None and method != "initialize":
            raise Refusal("Not initialized")
        if method == "account/rateLimits/read":
            raise Refusal("codex account authentication required to read rate limits")
        if method not in self._methods:
            raise Refusal(f"Invalid request: unknown variant `{method}`, expected one that the stand-in has")
        try:
            return self._methods[method](client, frame["params"])
        except KeyError as error:
            raise Refusal(f"Invalid request: missing field `{error.args[0]}`") from error
        except (TypeError, AttributeError, ValueError) as error:
            raise Refusal(f"Invalid request: {error}") from error

    def _initialize(self, client: Client, params: Json) -> Json:
        if client.capabilities is not None:
            raise Refusal("Already initialized")
        agent = f"{params['clientInfo']['name']}/{VERSION} (stand-in)"
        client.capabilities = params.get("capabilities") or {}
        return {"userAgent": agent, "codexHome": self._config.home, "platformFamily": "unix"}

    # Threads

    def _start_thread(self, client: Client, params: Json) -> Json:
        policy = params.get("approvalPolicy") or self._config.values().get("approval_policy", "on-request")
        settings = {
            "approvalPolicy": policy,
            "sandbox": {"type": SANDBOXES[params.get("sandbox") or "workspace-write"]},
        }
        thread = self._create(_facts(params, os.getcwd()), settings)
        self._after_reply(self._hub.tell_all, "thread/started", {"thread": thread.view()})
        return self._join(client, thread, with_turns=False)

    def _resume(self, client: Client, params: Json) -> Json:
        thread, with_turns = self._stored(params), not params.get("excludeTurns")
        if thread.usage and (with_turns or not thread.loaded):
            self._after_reply(client.notify, "thread/tokenUsage/updated", thread.usage)
        if not thread.loaded:
            self._hub.set_status(thread, {"type": "idle"})
        self._after_reply(self._hub.tell_all, "thread/goal/cleared", {"threadId": thread.id})
        self._after_reply(self._hub.replay_requests, client, thread)
        return self._join(client, thread, with_turns)

    def _fork(self, client: Client, params: Json) -> Json:
        parent, with_turns = self._stored(params), not params.get("excludeTurns")
        if params.get("ephemeral") and with_turns:
            raise Refusal("ephemeral paginated thread/fork requires `excludeTurns: true`")
        thread = self._create(_facts(params, parent.facts["cwd"]) | {"forkedFromId": parent.id}, parent.settings)
        thread.materialize()
        thread.inherit(parent)
        if thread.usage and with_turns:
            self._after_reply(client.notify, "thread/tokenUsage/updated", thread.usage)
        self._after_reply(self._hub.tell_all, "thread/started", {"thread": thread.view()})
        return self._join(client, thread, with_turns)

    def _spawn_agent(self, parent: Thread, message: str) -> str:
        source = {"subAgent": {"thread_spawn": {"parent_thread_id": parent.id, "depth": 1}}}
        facts = {"cwd": parent.facts["cwd"], "threadSource": "subagent", "parentThreadId": parent.id}
        thread = self._create(facts | {"source": source}, parent.settings)
        for client in self._hub.subscribers(parent):
            client.subscriptions.add(thread.id)
        self._submit(thread, {"input": [{"type": "text", "text": message}]})
        return thread.id

    def _read_thread(self, _: Client, params: Json) -> Json:
        thread = self._known(params)
        if params.get("includeTurns") and not thread.on_disk:
            raise Refusal("list_turns is not supported yet", -32601)
        return {"thread": thread.view(bool(params.get("includeTurns")))}

    def _unsubscribe(self, client: Client, params: Json) -> Json:
        thread = self._find(params)
        if not thread or not thread.loaded:
            return {"status": "notLoaded"}
        status = "unsubscribed" if thread.id in client.subscriptions else "notSubscribed"
        client.subscriptions.discard(thread.id)
        return {"status": status}

    def _list_loaded(self, _: Client, params: Json) -> Json:
        return {"data": [thread.id for thread in self._threads.values() if thread.loaded], "nextCursor": None}

    def _list_turns(self, _: Client, params: Json) -> Json:
        page = _page(self._history(params, "thread/turns/list"), params, "desc")
        return page | {"data": [turn_view(turn, params.get("itemsView") or "summary") for turn in page["data"]]}

    def _list_items(self, _: Client, params: Json) -> Json:
        turns = [t for t in self._history(params, "thread/items/list") if params.get("turnId") in (None, t["id"])]
        return _page([{"turnId": t["id"], "item": item} for t in turns for item in t["items"]], params, "asc")

    def _update_settings(self, client: Client, params: Json) -> Json:
        if not (client.capabilities or {}).get("experimentalApi"):
            raise Refusal("thread/settings/update requires experimentalApi capability")
        thread = self._loaded(params)
        policy = params.get("approvalPolicy") or thread.settings["approvalPolicy"]
        sandbox = params.get("sandboxPolicy") or thread.settings["sandbox"]
        thread.record(settings={"approvalPolicy": policy, "sandbox": sandbox})
        update = {
            "threadId": thread.id,
            "threadSettings": {"approvalPolicy": policy, "sandboxPolicy": sandbox},
        }
        self._after_reply(self._hub.tell, thread, "thread/settings/updated", update)
        return {}

    def _set_name(self, client: Client, params: Json) -> Json:
        thread = self._known(params)
        thread.record(facts={"name": params["name"]})
        update = {"threadId": thread.id, "threadName": params["name"]}
        self._after_reply(self._hub.tell_all, "thread/name/updated", update)
        return self._materialize(client, params)

    def _materialize(self, _: Client, params: Json) -> Json:
        self._known(params).materialize()
        return {}

    # Turns

    def _start_turn(self, _: Client, params: Json) -> Json:
        return {"turn": self._submit(self._loaded(params), params).view()}

    def _steer(self, _: Client, params: Json) -> Json:
        thread, expected = self._loaded(params), params["expectedTurnId"]
        if not (turn := self._active(thread)):
            raise Refusal("no active turn to steer")
        if turn.id != expected:
            raise Refusal(f"expected active turn id `{expected}` but found `{turn.id}`")
        return {"turnId": self._submit(thread, params).id}

    def _interrupt(self, _: Client, params: Json) -> Json:
        thread, expected = self._loaded(params), params["turnId"]
        if not (turn := self._active(thread)):
            raise Refusal("no active turn to interrupt")
        if turn.id != expected:
            raise Refusal(f"expected active turn id {expected} but found {turn.id}")
        turn.task.cancel()
        return {}

    def _submit(self, thread: Thread, params: Json) -> Turn:
        """Input for a busy thread steers its turn."""
        if sum(len(part.get("text", "")) for part in params["input"]) > MAX_INPUT_CHARS:
            message = f"Input exceeds the maximum length of {MAX_INPUT_CHARS} characters."
            raise Refusal(message, -32602, data={"input_error_code": "input_too_large"})
        turn = self._active(thread) or Turn(thread, self._hub, self._config, self._tasks, self._spawn_agent)
        self._turns[thread.id] = turn
        turn.inputs.append(params)
        return turn

    def _active(self, thread: Thread) -> Turn | None:
        turn = self._turns.get(thread.id)
        return turn if turn and not turn.task.done() else None

    # Finding threads

    def _create(self, facts: Json, settings: Json) -> Thread:
        thread = Thread.create(self._config.home, facts, dict(settings))
        self._threads[thread.id] = thread
        return thread

    def _join(self, client: Client, thread: Thread, with_turns: bool) -> Json:
        client.subscriptions.add(thread.id)
        return {
            "thread": thread.view(with_turns),
            "model": "stand-in",
            "cwd": thread.facts["cwd"],
            **thread.settings,
        }

    def _find(self, params: Json) -> Thread | None:
        thread_id = params["threadId"]
        if not thread_id.replace("-", "").isalnum():
            raise Refusal(f"invalid thread id: {thread_id}")
        if thread_id not in self._threads and (thread := Thread.read(self._config.home, thread_id)):
            self._threads[thread_id] = thread
        return self._threads.get(thread_id)

    def _known(self, params: Json) -> Thread:
        if thread := self._find(params):
            return thread
        raise Refusal(f"thread not loaded: {params['threadId']}")

    def _loaded(self, params: Json) -> Thread:
        if (thread := self._find(params)) and thread.loaded:
            return thread
        raise Refusal(f"thread not found: {params['threadId']}")

    def _stored(self, params: Json) -> Thread:
        if (thread := self._find(params)) and thread.on_disk:
            return thread
        raise Refusal(f"no rollout found for thread id {params['threadId']}")

    def _history(self, params: Json, method: str) -> list[Json]:
        thread = self._known(params)
        if thread.facts["ephemeral"]:
            raise Refusal(f"ephemeral threads do not support {method}")
        if not thread.on_disk:
            raise Refusal(f"thread {thread.id} is not materialized yet; {method} is unavailable")
        return list(thread.turns.values())


def _facts(params: Json, cwd: str) -> Json:
    ephemeral = bool(params.get("ephemeral"))
    return {
        "cwd": params.get("cwd") or cwd,
        "threadSource": params.get("threadSource"),
        "ephemeral": ephemeral,
    }


def _page(rows: list[Json], params: Json, default_direction: str) -> Json:
    """A cursor counts from the oldest row, so that it stays right while the history grows."""
    ascending = (params.get("sortDirection") or default_direction) == "asc"
    start = int(params.get("cursor") or (0 if ascending else len(rows) - 1))
    positions = range(start, len(rows)) if ascending else range(start, -1, -1)
    limit = min(params.get("limit") or DEFAULT_PAGE, LARGEST_PAGE)
    cursor = str(positions[limit]) if len(positions) > limit else None
    return {"data": [rows[position] for position in positions[:limit]], "nextCursor": cursor}
