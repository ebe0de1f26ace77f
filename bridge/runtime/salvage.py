"""A new log from what can be read of a damaged one.

Events cite each other by seq, so each keeps its own, and a placeholder fills each hole. A hole may hide
the end of some business, so what was open across one is closed: above all, Codex must not run a message twice.
"""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterator

import msgspec

from bridge.core.evolve import evolve
from bridge.core.state import CODEX, State
from protocol.errors import Refused
from protocol.events import DECODERS
from protocol.events.base import Event, Record
from protocol.events.mail import MessageCancelled, MessageQueued, end_key
from protocol.events.process import LogCreated
from protocol.events.repairs import EventLost, LogSalvaged
from protocol.events.turns import AskSettled
from store import integrity, schema, trouble
from store.files import remove, sync_directory, take_lock
from store.pages import Pages
from store.pairs import Pair
from store.reader import Log
from store.writer import LogWriter

# More than a log's lost end can have held: ids skip this many, and a seq this far beyond the rest is itself damage.
UNKNOWN_EVENTS = 1_000_000
SIDE_FILES = ("-wal", "-shm")
DOUBT = "the log lost what became of it, and Codex must not run it twice"


class Hole(msgspec.Struct, rename="camel"):
    """`after` is the time of the event before it. `types` counts the lost events, as far as their types are known."""

    first: int
    last: int
    after: float
    types: dict[str, int] = {}


class Salvaged(msgspec.Struct, rename="camel"):
    kept: int = 0
    lost: int = 0
    holes: list[Hole] = []
    end_known: bool = True
    last_at: float = 0
    withdrawn: list[str] = []
    damaged: str | None = None


def salvage(pair: Pair, backup: str | None = None) -> Salvaged:
    """Put a log that replays in the place of the damaged one, which is kept beside it."""
    with daemon_shut_out(pair):
        end = readable_end(pair.log)
        if not backup and not integrity.verify(pair.log):
            trouble.record(pair.log, None)
            raise Refused("log_whole", f"The log {pair.log} is whole, so there is nothing to salvage.")
        pages = Pages(pair.log)
        records = decoded(pages)
        if backup:
            records |= from_backup(backup, records)
        draft = f"{pair.log}.new"
        discard(draft)
        try:
            with LogWriter(draft) as log:
                report = rebuild(log, pair, records, pages.indexed_types(), end)
            report.damaged = set_aside(pair.log)
            os.replace(draft, pair.log)
            sync_directory(pair.dir)
        finally:
            discard(draft)
        trouble.record(pair.log, None)
    return report


@contextlib.contextmanager
def daemon_shut_out(pair: Pair) -> Iterator[None]:
    if (lock := take_lock(pair.path("daemon.lock"))) is None:
        raise Refused("daemon_running", f"The daemon has the log open: run `{pair.command('kill')}` first.")
    try:
        yield
    finally:
        os.close(lock)


def readable_end(path: str) -> int | None:
    """The last seq, if SQLite can still tell it."""
    try:
        with Log(path) as log:
            return log.last_seq or None
    except schema.Damaged:
        return None


def decoded(pages: Pages) -> dict[int, Record]:
    records = {}
    for seq, at, kind, body in pages.rows():
        if seq not in records and 0 <= at < 1e11:
            with contextlib.suppress(KeyError, msgspec.DecodeError):
                records[seq] = Record(seq, at, DECODERS[kind](body))
    return records


def from_backup(path: str, records: dict[int, Record]) -> dict[int, Record]:
    if not os.path.isfile(path):
        raise Refused("no_backup", f"There is no file {path}: name one that `abg log backup` wrote.")
    saved = decoded(Pages(path))
    shared = saved.keys() & records.keys()
    if not saved or (shared and not any(saved[seq] == records[seq] for seq in shared)):
        raise Refused("no_backup", f"{path} is not a backup of this log: name one that `abg log backup` wrote here.")
    return saved


def rebuild(log: LogWriter, pair: Pair, records: dict[int, Record], types: dict[int, str], end: int | None) -> Salvaged:
    state, report = State(), Salvaged()
    known = [seq for seq in (*records, *types, end or 0) if seq <= len(records) + UNKNOWN_EVENTS]
    last = max(known, default=0)
    report.end_known = end == last
    for seq in range(1, last + 1):
        if (record := records.get(seq)) and fits(state, record):
            report.kept, report.last_at = report.kept + 1, record.at
            log.append(seq, record.at, record.event)
        else:
            state.seq = seq
            note_loss(report, seq, types.get(seq, ""))
            log.append(seq, report.last_at, EventLost(types.get(seq, "")))
    now = time.time()
    for event in mend(state, pair, records, report):
        evolve(state, event, now)
        log.append(state.seq, now, event)
    log.commit()
    log.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Closing would do it too, but keep quiet about a full disk.
    return report


def fits(state: State, record: Record) -> bool:
    """Damage can leave an event well formed, but naming an agent that there is not."""
    try:
        evolve(state, record.event, record.at)
    except LookupError:
        return False
    return True


def note_loss(report: Salvaged, seq: int, kind: str) -> None:
    if not report.holes or report.holes[-1].last != seq - 1:
        report.holes.append(Hole(seq, seq, report.last_at))
    hole, kind = report.holes[-1], kind or "unknown"
    hole.last, hole.types[kind] = seq, hole.types.get(kind, 0) + 1
    report.lost += 1


def mend(state: State, pair: Pair, records: dict[int, Record], report: Salvaged) -> Iterator[Event]:
    sure_from = state.seq + 1 if not report.end_known else report.holes[-1].last if report.holes else 0
    if not state.salt and (salt := salt_in(records)):
        yield LogCreated(pair.id, salt, secrets.token_hex(16))
    yield LogSalvaged(report.lost, report.lost if report.end_known else UNKNOWN_EVENTS)
    codex = state.agents[CODEX]
    for message in sorted((*codex.waiting.values(), *codex.unread.values()), key=lambda message: message.seq):
        if message.seq < sure_from:
            report.withdrawn.append(message.id)
            yield MessageCancelled(CODEX, message.id, DOUBT, end_key(message.id))
    for name, agent in state.agents.items():
        for ask in [ask for ask in agent.asks.values() if ask.seq < sure_from]:
            yield AskSettled(name, ask.id, "failed", "the log lost what became of it")


def salt_in(records: dict[int, Record]) -> str:
    """Receipts are recognised by the salt, which each message's id repeats."""
    ids = (record.event.id for record in records.values() if isinstance(record.event, MessageQueued))
    return next((found[1] for message_id in ids if (found := re.fullmatch(r"m\d+-(\w+)", message_id))), "")


def set_aside(path: str) -> str | None:
    """Give the damaged log a second name. It keeps the first until the new log takes it, so that a crash
    never leaves the pair with no log, which would pass for a new one."""
    directory = f"{os.path.dirname(path)}/damaged-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    kept = os.path.join(directory, os.path.basename(path))
    present = [suffix for suffix in ("", *SIDE_FILES) if os.path.exists(path + suffix)]
    if present:
        os.mkdir(directory, 0o700)
        for suffix in present:
            (os.rename if suffix else os.link)(path + suffix, kept + suffix)
        sync_directory(directory)
    return kept if present else None


def discard(draft: str) -> None:
    for suffix in ("", *SIDE_FILES):
        remove(draft + suffix)
