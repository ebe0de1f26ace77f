"""Codex's requests for permission: putting them to the person, and carrying the answer back."""

import contextlib
import hashlib
import os
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

from bridge.agents.codex.rpc import Rpc, RpcError, decode
from bridge.agents.codex.worker import Worker
from bridge.agents.port import Port
from bridge.core import grants
from bridge.core.state import title
from protocol import codex, control
from protocol import codex_requests as requests


class Approvals:
    """Every subscriber gets a request and the first answer wins, so we stay silent until the person speaks."""

    def __init__(self, port: Port, rpc: Rpc, worker: Worker) -> None:
        self.port, self.rpc, self.worker = port, rpc, worker
        self.open: dict[str, codex.Frame] = {}

    def receive(self, frame: codex.Frame) -> None:
        if frame.method not in codex.APPROVALS:
            return
        params = decode(frame.params, dict[str, Any])
        # Request ids start again with each server, so the subject also covers what is asked.
        subject = f"{frame.id}:{hashlib.blake2s(bytes(frame.params), digest_size=6).hexdigest()}"
        if subject in self.open:
            return  # Each resume repeats what is open.
        self.open[subject] = frame
        if codex.APPROVALS[frame.method] is None:
            text = f"{title(self.port.name)} asks a question in its terminal."
            self.port.tell(control.Raise("permission", text, self.port.name))
        elif frame.method == codex.EDIT_APPROVAL:
            self.worker.later(partial(self.ask_for_edit, subject, params))
        else:
            self.ask(subject, as_request(str(frame.method), params, self.port.relative))

    def ask(self, subject: str, request: grants.Request) -> None:
        if subject not in self.open:
            return
        # The pair's own Codex may be asking the person at its terminal.
        if self.port.agent.profile.task and (answer := grants.answer_unasked(self.port.access, request)):
            self.worker.later(partial(self.answer, subject, answer.allowed, ""))
        else:
            self.port.tell(grants.for_the_person(self.port.name, subject, request))

    async def ask_for_edit(self, subject: str, params: dict[str, Any]) -> None:
        changes = await self.changes(str(params.get("threadId")), params.get("itemId"))
        paths = [path for change in changes for path in (change.path, change.kind.move_path) if path]
        heading = "; ".join(filter(None, [f"edit {', '.join(map(self.shown, paths)) or 'files'}", details(params)]))
        text = "\n".join([heading, *map(self.as_diff, changes)])
        # With `grantRoot` it asks for a whole directory.
        edited = () if params.get("grantRoot") else tuple(map(self.port.relative, paths))
        self.ask(subject, grants.Request(kind="edit", text=text, paths=edited))

    async def changes(self, thread: str, item_id: object) -> list[codex.FileChange]:
        """The request only names its item, and only a resume shows an item that has yet to complete."""
        resume = requests.ResumeThread(thread, exclude_turns=True, initial_turns_page=requests.FirstPage(1, "full"))
        with contextlib.suppress(RpcError):
            resumed = await self.rpc.call(resume)
            turns = resumed.initial_turns_page.data if resumed.initial_turns_page else []
            return next((item.changes for turn in turns for item in turn.items if item.id == item_id), [])
        return []

    def shown(self, path: str) -> str:
        """Absolute only if it is outside the agent's directory."""
        return os.path.realpath(os.path.join(self.port.cwd, path)).removeprefix(os.path.join(self.port.cwd, ""))

    def as_diff(self, change: codex.FileChange) -> str:
        """For a file that is added or deleted, Codex gives its bare text."""
        path, lines = self.shown(change.path), change.diff.removesuffix("\n").split("\n")
        if change.kind.type == "add":
            return "\n".join(["--- /dev/null", f"+++ {path}", *(f"+{line}" for line in lines)])
        if change.kind.type == "delete":
            return "\n".join([f"--- {path}", "+++ /dev/null", *(f"-{line}" for line in lines)])
        return "\n".join([f"--- {path}", f"+++ {self.shown(change.kind.move_path or change.path)}", *lines])

    def resolve(self, request_id: int | str) -> None:
        self.open = {subject: frame for subject, frame in self.open.items() if frame.id != request_id}
        self.clear_settled()

    def clear_settled(self) -> None:
        for entry in self.port.entries("permission"):
            if not (entry.subject in self.open if entry.subject else self.open):
                self.port.tell(control.Clear("permission", self.port.name, entry.subject))

    async def answer(self, subject: str, allow: bool, reason: str) -> None:
        frame = self.open.get(subject)
        if not (frame and (answers := codex.APPROVALS[str(frame.method)])):
            return
        params, result = decode(frame.params, dict[str, Any]), answers[0] if allow else answers[1]
        if allow and "permissions" in result:
            result = {"permissions": params.get("permissions") or {}}
        if reason and not allow:
            # An answer has no room for it. A note that is sent first reaches the model right after the refusal.
            with contextlib.suppress(RpcError):
                note = f"[abg: the person refused that request, and says:]\n{reason}"
                await self.rpc.call(requests.note(str(params.get("threadId")), note))
        await self.rpc.send({"id": frame.id, "result": result})


def as_request(method: str, params: dict[str, Any], relative: Callable[[str], str]) -> grants.Request:
    """Codex asks only for what its sandbox would not hold. In another directory, the same line is another command."""
    command = str(params.get("command") or "")
    if command and (place := relative(str(params.get("cwd") or "."))) != ".":
        command = f"cd {shlex.quote(place)} && {command}"
    text = details(params | {"command": command}) or method.split("/")[1]
    return grants.Request(kind="command" if command else "other", text=text, command=command)


def details(params: dict[str, Any]) -> str:
    return "; ".join(str(params[key]) for key in codex.APPROVAL_DETAILS if params.get(key))
