"""The stand-in Codex with a stopwatch. A burst is encoded beforehand, so that the stand-in is not what is measured."""

import asyncio
import os
import shlex
import sys
import time
import uuid

import msgspec
from websockets.frames import Frame, Opcode

from bridge.standins.codex import main, server
from bridge.standins.codex.hub import Client
from bridge.standins.codex.turn import Turn
from bridge.standins.mcp_client import Json
from bridge.standins.script import Step
from bridge.system.environment import ENTRY

BURST = 5000
ANSWER = "[IMPORTANT] ".ljust(200, "a")
# A model takes a while, so the frames of a turn's start are long past when its answer comes.
THINKING_SECONDS = 0.005


def stamp(what: str, at: float) -> None:
    """The monotonic clock is the same for every process."""
    with open(os.path.join(os.environ["HOME"], f"{what}.stamps"), "a") as file:
        file.write(f"{at}\n")


class TimedServer(server.Server):
    def _receive(self, client: Client, frame: Json) -> None:
        at = time.monotonic()
        super()._receive(client, frame)
        if frame.get("method") == "turn/start":
            stamp("arrived", at)


class TimedTurn(Turn):
    def _take_inputs(self) -> list[Step]:
        self.bursts = "burst" in str(self.inputs)
        return super()._take_inputs()

    async def _play(self, steps: list[Step]) -> None:
        await asyncio.sleep(THINKING_SECONDS)
        if self.bursts:
            self.burst()
        else:
            item = self._start("agentMessage", text="", phase="final_answer")
            self._tell("item/agentMessage/delta", **self._ids, itemId=item["id"], delta=ANSWER)
            await asyncio.sleep(THINKING_SECONDS)
            at = time.monotonic()
            self._tell("item/completed", **self._ids, item=item | {"text": ANSWER})
            await asyncio.sleep(THINKING_SECONDS)
            stamp("completed", at)
        await super()._play([])

    def burst(self) -> None:
        data = b"".join(frame for _ in range(BURST) for frame in self.message_frames())
        stamp("burst", time.monotonic())
        for client in self._hub.subscribers(self._thread):
            client._connection.transport.write(data)

    def message_frames(self) -> list[bytes]:
        item = {"type": "agentMessage", "id": str(uuid.uuid4()), "text": "", "phase": "final_answer"}
        notifications: dict[str, Json] = {
            "item/started": {"item": item},
            "item/agentMessage/delta": {"itemId": item["id"], "delta": ANSWER},
            "item/completed": {"item": item | {"text": ANSWER}},
        }
        bodies = ({"method": method, "params": self._ids | params} for method, params in notifications.items())
        return [Frame(Opcode.TEXT, msgspec.json.encode(body)).serialize(mask=False) for body in bodies]


def install(directory: str) -> str:
    command = shlex.join([sys.executable, "-m", __name__])
    with open(path := os.path.join(directory, "codex"), "w") as file:
        file.write(f'#!/bin/sh\nPYTHONPATH={shlex.quote(os.path.dirname(ENTRY))} exec {command} "$@"\n')
    return path


if __name__ == "__main__":
    vars(main)["Server"], vars(server)["Turn"] = TimedServer, TimedTurn
    sys.exit(main.main())
