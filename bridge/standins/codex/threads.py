"""A thread and its history, folded from an append-only file so that it survives SIGKILL."""

import os
import time
import uuid
from typing import Self

import msgspec

from bridge.standins.mcp_client import Json
from store.files import write_atomically

VERSION = "0.169.0"  # The release that the contract tests hold the stand-in to.


class Thread:
    def __init__(self, home: str, thread_id: str) -> None:
        self.id = thread_id
        self.path = os.path.join(home, "standin-threads", f"{thread_id}.jsonl")
        self.status: Json = {"type": "notLoaded"}
        self.facts: Json = {}
        self.settings: Json = {}
        self.turns: dict[str, Json] = {}
        self.usage: Json | None = None  # The last token usage notification.
        self.on_disk = False

    @classmethod
    def create(cls, home: str, facts: Json, settings: Json) -> Self:
        thread = cls(home, str(uuid.uuid4()))
        thread.status = {"type": "idle"}
        thread.settings = settings
        thread.facts = {
            "forkedFromId": None,
            "parentThreadId": None,
            "threadSource": None,
            "ephemeral": False,
            "source": "vscode",
            "name": None,
            "createdAt": int(time.time()),
        } | facts
        return thread

    @classmethod
    def read(cls, home: str, thread_id: str) -> Self | None:
        thread = cls(home, thread_id)
        try:
            with open(thread.path, "rb+") as file:
                whole = file.read().rpartition(b"\n")[0]
                file.truncate(len(whole) + 1)  # A kill may have torn the last line.
        except FileNotFoundError:
            return None
        for record in msgspec.json.Decoder().decode_lines(whole):
            thread._fold(record)
        for turn in thread.turns.values():
            if turn["status"] == "inProgress":
                turn["status"] = "interrupted"
        thread.on_disk = True
        return thread

    @property
    def loaded(self) -> bool:
        return bool(self.status["type"] != "notLoaded")

    def materialize(self) -> None:
        """Until this a thread cannot be resumed or listed; an ephemeral one never can."""
        if self.on_disk or self.facts["ephemeral"]:
            return
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        head = msgspec.json.encode({"facts": self.facts, "settings": self.settings})
        write_atomically(self.path, head + b"\n", durable=False)
        self.on_disk = True

    def record(self, **record: object) -> None:
        self._fold(record)
        if self.on_disk:
            with open(self.path, "ab") as file:
                file.write(msgspec.json.encode(record) + b"\n")

    def inherit(self, parent: "Thread") -> None:
        for turn in parent.turns.values():
            status = "interrupted" if turn["status"] == "inProgress" else turn["status"]
            self.record(turn=turn | {"items": list(turn["items"]), "status": status})
        if parent.usage:
            self.record(usage=parent.usage | {"threadId": self.id})

    def view(self, with_turns: bool = False) -> Json:
        turns = [turn_view(turn, "full") for turn in self.turns.values()] if with_turns else []
        return {
            "id": self.id,
            **self.facts,
            "status": self.status,
            "path": self.path,
            "cliVersion": VERSION,
            "turns": turns,
        }

    def _fold(self, record: Json) -> None:
        self.facts |= record.get("facts", {})
        self.settings |= record.get("settings", {})
        self.usage = record.get("usage", self.usage)
        if turn := record.get("turn"):
            self.turns.setdefault(turn["id"], {"items": []}).update(turn)
        if item := record.get("item"):
            self.turns[record["turnId"]]["items"].append(item)


def turn_view(turn: Json, items_view: str) -> Json:
    items = turn["items"]
    if items_view != "full":
        summary = of_type(items, "userMessage")[:1] + of_type(items, "agentMessage")[-1:]
        items = summary if items_view == "summary" else []
    return turn | {"items": items, "itemsView": items_view}


def of_type(items: list[Json], kind: str) -> list[Json]:
    return [item for item in items if item["type"] == kind]
