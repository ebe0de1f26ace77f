"""Codex's permission prompts: showing them to the person, and turning them off while a launcher says so."""

import hashlib
from typing import Any

from bridge.agents.codex.rpc import Rpc, RpcError, decode
from bridge.agents.codex.threads import Threads
from bridge.core.commands import Note
from bridge.core.state import CODEX
from bridge.runtime.engine import Engine
from protocol import codex, control
from protocol import codex_requests as requests
from protocol.events.process import UnattendedBegan, UnattendedEnded

UNATTENDED = {"approvalPolicy": "never", "sandboxPolicy": {"type": "dangerFullAccess"}}
CAUTIOUS = {"approvalPolicy": "on-request", "sandboxPolicy": {"type": "readOnly"}}


class Approvals:
    """Every subscriber gets a request and the first answer wins, so we stay silent until the person speaks."""

    def __init__(self, engine: Engine, rpc: Rpc) -> None:
        self.engine, self.rpc = engine, rpc
        self.open: dict[str, codex.Frame] = {}

    def receive(self, frame: codex.Frame) -> None:
        if frame.method not in codex.APPROVALS:
            return
        params = decode(frame.params, dict[str, Any])
        # Request ids start again with each server, so the subject also covers what is asked.
        subject = f"{frame.id}:{hashlib.blake2s(bytes(frame.params), digest_size=6).hexdigest()}"
        self.open[subject] = frame
        details = (params.get(key) for key in codex.APPROVAL_DETAILS)
        what = "; ".join(str(detail) for detail in details if detail) or str(frame.method).split("/")[1]
        answerable = codex.APPROVALS[frame.method] is not None
        text = f"Codex asks permission: {what}" if answerable else "Codex asks a question in its terminal."
        self.engine.tell(control.Raise("permission", text, CODEX, subject if answerable else ""))

    def resolve(self, request_id: int | str) -> None:
        self.open = {subject: frame for subject, frame in self.open.items() if frame.id != request_id}
        self.clear_settled()

    def clear_settled(self) -> None:
        for concern in list(self.engine.state.attention.values()):
            still_open = concern.subject in self.open if concern.subject else self.open
            if (concern.kind, concern.agent) == ("permission", CODEX) and not still_open:
                self.engine.tell(control.Clear("permission", CODEX, concern.subject))

    async def answer(self, subject: str, allow: bool) -> None:
        frame = self.open.pop(subject, None)
        if frame and (answers := codex.APPROVALS[str(frame.method)]):
            result = answers[0] if allow else answers[1]
            if allow and "permissions" in result:
                result = {"permissions": decode(frame.params, dict[str, Any]).get("permissions") or {}}
            await self.rpc.send({"id": frame.id, "result": result})


async def set_unattended(threads: Threads, wanted: bool) -> None:
    """Thread settings stick, so what they were is logged before they change, and put back afterwards."""
    engine, rpc, thread = threads.engine, threads.rpc, threads.agent.thread
    if wanted and thread:
        if thread not in threads.agent.unattended_threads:
            await engine.ask(Note(UnattendedBegan(CODEX, thread, await attended_settings(threads, thread))))
        await rpc.call(update(thread, UNATTENDED))
    elif not wanted:
        for thread, settings in list(threads.agent.unattended_threads.items()):
            try:
                await threads.subscribe(thread)
                await rpc.call(update(thread, settings))
            except RpcError as error:
                text = f"Permission prompts may still be off in thread {thread} ({error}): check /permissions there."
                engine.tell(control.Raise("failed", text, CODEX, thread))
            await engine.ask(Note(UnattendedEnded(CODEX, thread)))


def update(thread: str, settings: dict[str, Any]) -> requests.UpdateSettings:
    return requests.UpdateSettings(thread, settings["approvalPolicy"], settings["sandboxPolicy"])


async def attended_settings(threads: Threads, thread: str) -> dict[str, Any]:
    if (current := settings_of(threads.subscribed.get(thread))) and current != UNATTENDED:
        return current
    # The thread was born unattended. It goes back to what a new one gets, which only Codex can work out.
    try:
        sample = await threads.rpc.call(requests.StartThread(threads.engine.pair.cwd, ephemeral=True))
        await threads.rpc.call(requests.Unsubscribe(sample.thread.id))
    except RpcError:
        return CAUTIOUS
    return settings_of(sample) or CAUTIOUS


def settings_of(opened: codex.ThreadResult | None) -> dict[str, Any] | None:
    if opened and opened.approval_policy and opened.sandbox:
        return {"approvalPolicy": opened.approval_policy, "sandboxPolicy": opened.sandbox}
    return None
