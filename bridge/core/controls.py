"""The person's controls: each acts once, however often it is sent, and the log says who sent it."""

import zlib
from typing import Any

import msgspec
from msgspec.structs import replace

from bridge.core import revisions
from bridge.core.commands import Confirm
from bridge.core.state import State
from bridge.core.steps import Steps
from protocol import control
from protocol.errors import Refused
from protocol.events.attention import ControlTaken
from protocol.events.base import Event
from protocol.events.tasks import TaskAdded


class Relay(msgspec.Struct, frozen=True):
    """A control that the daemon has had to turn into another command."""

    request: control.Keyed
    command: object

    @property
    def key(self) -> str:
        return getattr(self.command, "key", self.request.key)


def confirm(state: State, command: Confirm, now: float) -> Steps:
    yield from ()
    return command.answer


def recorded(state: State, request: control.Keyed, steps: Steps) -> Steps:
    """A refusal is not recorded, so its key may be tried again."""
    if isinstance(request, control.Control) and request.shown:
        revisions.check(state, request.shown)
    before = state.seq
    answer = yield from steps
    taken = ControlTaken(op=str(request.__struct_config__.tag), by=request.by, caused=state.seq - before)
    if isinstance(request, control.Control) and request.key:
        taken = replace(taken, key=request.key, digest=digest(request), answer=msgspec.to_builtins(answer))
    yield taken
    return answer


def repeat(request: control.Keyed, first: Event) -> Any:
    """The answer that it got the first time."""
    if isinstance(first, ControlTaken) and first.digest == digest(request):
        return first.answer
    if isinstance(first, TaskAdded) and isinstance(request, control.AddTask):
        return first
    raise Refused("duplicate_key", "That key was used for another request: give each request its own key.")


def digest(request: control.Keyed) -> int:
    return zlib.crc32(msgspec.json.encode(replace(request, by="")))
