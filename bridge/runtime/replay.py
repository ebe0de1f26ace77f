"""From the log to the state: the newest usable snapshot, then the events after it."""

import functools
import os
import zlib
from collections.abc import Iterable

import msgspec

from bridge.core.evolve import evolve
from bridge.core.state import State
from store import schema
from store.pairs import Pair
from store.reader import END, Log
from store.rows import BadRow, Row, event_in

ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
# The code that gives a snapshot its meaning.
FOLDING_PACKAGES = ("bridge/core", "protocol")
# How a fold fails on an event that is well formed, but does not fit those before it.
MISFITS = (LookupError, ArithmeticError, AttributeError, TypeError, ValueError)


def folding_paths() -> list[str]:
    walks = (step for package in FOLDING_PACKAGES for step in os.walk(f"{ROOT}/{package}"))
    return sorted(f"{directory}/{name}" for directory, _, names in walks for name in names if name.endswith(".py"))


@functools.cache
def code_mark() -> int:
    """Changes whenever the folding code does, so that nobody has to remember to raise a number."""
    mark = schema.FORMAT_VERSION
    for path in folding_paths():
        with open(path, "rb", buffering=0) as file:
            mark = zlib.crc32(file.read(), mark)
    return mark


def encode_snapshot(state: State) -> bytes:
    return msgspec.msgpack.encode(state)


def decode_snapshot(snapshot: bytes) -> State:
    return msgspec.msgpack.decode(snapshot, type=State)


def nearest_snapshot(log: Log, through: int = END, until: float = float("inf")) -> State:
    return first_usable(log.snapshots(code_mark(), min(through, log.last_seq), until))


def first_usable(snapshots: Iterable[bytes]) -> State:
    for snapshot in snapshots:
        try:
            return decode_snapshot(snapshot)
        except msgspec.DecodeError:
            continue
    return State()


def replay(log: Log, through: int = END, until: float = float("inf")) -> State:
    """The state after event `through`, or just before the first event later than the time `until`."""
    return catch_up(nearest_snapshot(log, through, until), log, through, until)


def state_of(pair: Pair) -> State:
    with Log(pair.log) as log:
        return replay(log)


def catch_up(state: State, log: Log, through: int = END, until: float = float("inf")) -> State:
    return fold_rows(state, log.rows(state.seq, through), log.path, until)


def fold_rows(state: State, rows: Iterable[Row], path: str, until: float = float("inf")) -> State:
    for row in rows:
        seq, at = row[0], row[1]
        if seq != state.seq + 1:
            raise schema.Damaged(path, f"event {state.seq + 1} is missing")
        try:
            event = event_in(row)
            if at > until:
                break
            evolve(state, event, at)
        except BadRow as fault:
            raise schema.Damaged(path, fault) from None
        except MISFITS as error:
            raise schema.Damaged(path, f"event {seq} does not fit those before it: {error!r}") from None
    return state
