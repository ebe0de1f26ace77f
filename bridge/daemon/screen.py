"""Keeps the secrets that we know out of the log, and so out of all that is sent.

Whatever is logged comes to the engine as a command, and agents and alerts are sent only what the log holds. So this
stands at that one door. Only a check's output and a patch can pass it by, and those are masked where they are made.
"""

import functools
import logging
from typing import Any

import anyio.to_thread
import msgspec

from bridge.runtime.engine import Engine
from bridge.sandbox import masking, passwords
from bridge.system import environment
from bridge.worktree import known_secrets
from bridge.worktree.snapshots import Snapshots
from protocol import control
from protocol.events.agents import Access
from protocol.events.tasks import Check
from store.pairs import Pair

# The fields that hold free text. The others hold ids, names and paths, which must stay as they are.
PROSE = """
    text answer summary note checkpoint background spec title body reason error cause detail problem warnings output
    hint command diff news commit_message subjects description log grant trouble
"""
# A result is taken only for the very job that is due.
UNTOUCHED = "job"


class Screen:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.mask = pair, known_secrets.mask_of(pair)

    def __call__(self, value: Any, is_prose: bool = False) -> Any:
        """The value with its prose masked. It learns the secrets that the value's checks and rights bring along."""
        if isinstance(value, str):
            return self.mask.text(value) if is_prose else value
        if type(value) is tuple:
            items = tuple([self(item, is_prose) for item in value])
            return value if items == value else items
        if isinstance(value, Check):  # Its passwords are sealed and not masked, since it must still run.
            return msgspec.structs.replace(value, command=passwords.sealed(self.pair, value.command, self.mask))
        if isinstance(value, Access) and value.env:
            self.mask.learn(masking.in_environment(environment.of_tasks(), value.env))
        changed = {}
        for name, holds_prose in fields_of(value.__class__):
            if (old := getattr(value, name)) and (new := self(old, holds_prose)) is not old:
                changed[name] = new
        return msgspec.structs.replace(value, **changed) if changed else value


@functools.cache
def fields_of(kind: type) -> list[tuple[str, bool]]:
    """Those that can hold prose, so that a message pays for little but its text. What can teach secrets comes first."""
    if not issubclass(kind, msgspec.Struct):
        return []
    prose = PROSE.split()
    fields = (field for field in msgspec.structs.fields(kind) if field.name != UNTOUCHED)
    names = (field.name for field in fields if field.name in prose or field.type not in (str, bool, int, float))
    return sorted(((name, name in prose) for name in names), key=lambda field: field[1])


async def recall(engine: Engine) -> None:
    """Before the agents of open tasks speak again, learn what the last daemon knew: it could store no value."""
    for check in list(engine.state.checks.values()):
        if engine.screen(check) != check:  # Release 2 registered it with its password.
            engine.tell(control.AddCheck(check))
    for task in engine.state.tasks.values():
        engine.screen((task.terms.access, *task.checks))
    if engine.state.tasks:
        await learn_from_files(engine.pair)


async def learn_from_files(pair: Pair) -> None:
    """Every check and diff does this again."""
    await anyio.to_thread.run_sync(lambda: Snapshots(pair).mask, abandon_on_cancel=True)


class MaskingFormatter(logging.Formatter):
    """For the daemon's own log."""

    def __init__(self, form: str, pair: Pair) -> None:
        super().__init__(form)
        self.mask = known_secrets.mask_of(pair)

    def format(self, record: logging.LogRecord) -> str:
        return self.mask.text(super().format(record))
