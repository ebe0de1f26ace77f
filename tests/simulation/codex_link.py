"""The daemon's socket to the modelled app-server: the requests, in Codex's words, and the faults of the wire."""

from collections import deque

import msgspec

from tests.simulation.world import Pipe

SENDS = ("turn/start", "turn/steer", "turn/interrupt")


class ServerError(Exception):
    pass


class Socket:
    def __init__(self, codex, life):
        self.codex, self.life, self.world = codex, life, codex.world
        self.inward, self.outward = Pipe(self.world), Pipe(self.world)
        self.subscribed, self.frames = set(), deque()
        self.transport, self.waiter, self.closed = self, None, False
        life.links.append(self)

    # The daemon's end, which is that of a WebSocket.

    async def send(self, data, text):
        request = msgspec.json.decode(data)
        sends = request.get("method") in SENDS
        if self.closed or (sends and not self.life.may_crash("crash before a send")):
            raise ConnectionResetError
        if sends and (message_id := request["params"].get("clientUserMessageId")):
            self.world.watch.wrote(message_id)
        if "id" in request:
            self.inward.put(self.serve, request, self.world.chance(0.5), delay=self.frozen_seconds)
        if sends:
            self.life.may_crash("crash after a send")

    async def recv(self, decode):
        while not self.frames:
            self.waiter = self.life.loop.create_future()
            await self.waiter
        if (frame := self.frames.popleft()) is None:
            raise ConnectionResetError
        return frame

    def arrive(self, frame):
        self.frames.append(frame)
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)

    def close(self):
        if not self.closed:
            self.closed, self.closed_at = True, self.world.now
            self.outward.put(self.arrive, None)

    abort = close

    # The server's end.

    @property
    def frozen_seconds(self):
        return max(0, self.codex.thaws_at - self.world.now)

    def write(self, frame, delay=0.0):
        if not self.closed:
            self.outward.put(self.arrive, msgspec.json.encode(frame), delay=max(delay, self.frozen_seconds))

    def notify(self, method, params):
        world, frame = self.world, {"method": method, "params": params, "emittedAtMs": 1000 * self.world.time()}
        if self.closed or (method == "turn/completed" and world.strikes("lost turn/completed")):
            return
        if not params.get("item", {}).get("clientId", "typed").startswith("typed"):
            if world.strikes("lost receipt"):
                return
            if world.strikes("reordered receipt"):
                world.after(world.between(0.05, 10), self.write, frame)
                return
            if world.strikes("late receipt"):
                self.write(frame, world.between(0.2, 15))
                return
            if world.strikes("doubled receipt"):
                world.after(world.between(0.001, 10), self.write, frame)
        self.write(frame)

    def serve(self, request, read_in_time):
        """A request whose sender has gone runs only if the server had read it by then."""
        if self.closed and not (read_in_time and self.codex.pid and self.world.now - self.closed_at < 0.01):
            return
        method, params, world = request["method"], request["params"] or {}, self.world
        try:
            reply = {"result": getattr(self, method.replace("/", "_"))(params)}
        except ServerError as error:
            reply = {"error": {"code": -32600, "message": str(error)}}
        if method in SENDS:
            world.say(self.codex.name, f"{method} {params.get('clientUserMessageId', '')}: {reply}")
        if method in SENDS and world.strikes("lost reply"):
            world.after(world.between(0.002, 3), self.close)  # A socket loses a reply only by breaking.
        elif method in (*SENDS, "mcpServerStatus/list") and world.strikes("late reply"):
            world.after(world.between(0.05, 15), self.write, {"id": request["id"], **reply})
        else:
            self.write({"id": request["id"], **reply})

    def thread(self, params, complaint, loaded=False):
        thread = self.codex.threads.get(params["threadId"])
        if thread is None or (loaded and thread.status == "notLoaded"):
            raise ServerError(f"{complaint}: {params['threadId']}")
        return thread

    def initialize(self, params):
        return {"userAgent": "model"}

    def thread_start(self, params):
        thread = self.codex.new_thread()
        self.subscribed.add(thread.id)
        return thread.wire()

    thread_fork = thread_start

    def thread_settings_update(self, params):
        self.thread(params, "thread not found", loaded=True)

    def thread_read(self, params):
        return self.thread(params, "thread not loaded").wire()

    def thread_resume(self, params):
        if not (thread := self.thread(params, "no rollout found")).on_disk:
            raise ServerError("no rollout found")
        self.codex.load(thread)
        self.subscribed.add(thread.id)
        return thread.wire()

    def thread_section_move(self, params):
        self.thread(params, "thread not found").on_disk = True

    thread_inject_items = thread_section_move

    def thread_unsubscribe(self, params):
        self.subscribed.discard(params["threadId"])

    def thread_loaded_list(self, params):
        return {"data": [thread.id for thread in self.codex.threads.values() if thread.status != "notLoaded"]}

    def thread_turns_list(self, params):
        turns = [turn for turn in self.thread(params, "thread not loaded").turns if turn.saved]
        end = params.get("cursor") or len(turns)
        start = max(0, end - params["limit"])
        loads = params["itemsView"] != "notLoaded"
        page = [turn.wire(turn.items if loads else ()) for turn in reversed(turns[start:end])]
        return {"data": page, "nextCursor": start or None}

    def thread_items_list(self, params):
        turns = self.thread(params, "thread not loaded").turns
        items = [item for turn in turns if turn.id == params["turnId"] for item in turn.items]
        end = (start := params.get("cursor") or 0) + params["limit"]
        return {"data": [{"item": item} for item in items[start:end]], "nextCursor": end if items[end:] else None}

    def mcpServerStatus_list(self, params):
        return {"data": [{"runtimeStatus": "connected" if self.codex.has_tools else "failed"}]}

    def config_mcpServer_reload(self, params):
        self.codex.has_tools = True

    def turn_start(self, params):
        thread = self.thread(params, "thread not found", loaded=True)
        is_theirs = self.codex is self.world.codex and thread.id == self.world.person.thread
        if is_theirs and self.world.strikes("person types just before a send"):
            self.world.person.type_in_codex()
        delay = self.world.between(0.2, 4) if self.world.strikes("accepted turn begins late") else 0
        turn = self.codex.submit(thread, params["input"][0]["text"], params["clientUserMessageId"], delay)
        return {"turn": turn.wire()}

    def turn_steer(self, params):
        thread = self.thread(params, "thread not found", loaded=True)
        if thread.running and not thread.running.inputs and self.world.strikes("turn ends just before a steer"):
            self.codex.end(thread, "completed")
        self.expect(thread, params["expectedTurnId"], "steer")
        return {"turnId": self.codex.submit(thread, params["input"][0]["text"], params["clientUserMessageId"]).id}

    def turn_interrupt(self, params):
        thread = self.thread(params, "thread not found", loaded=True)
        self.expect(thread, params["turnId"], "interrupt")
        self.codex.end(thread, "interrupted")
        return {}

    def expect(self, thread, turn_id, verb):
        if not thread.running:
            raise ServerError(f"no active turn to {verb}")
        if thread.running.id != turn_id:
            raise ServerError(f"expected active turn id {turn_id} but found {thread.running.id}")
