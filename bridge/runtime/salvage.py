"""A new log from what can be read of a damaged one.

Events cite each other by seq, so each keeps its own, and a placeholder fills each hole. A hole may hide
the end of some business, so what was open across one is closed: above all, no message may be run twice.
"""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterator

import msgspec

from bridge.core.decide import decide
from bridge.core.evolve import evolve
from bridge.core.state import State
from bridge.runtime import integrity, replay
from protocol import control
from protocol.errors import Refused
from protocol.events.base import Event, Record
from protocol.events.mail import MessageCancelled, MessageQueued, end_key
from protocol.events.process import LogCreated
from protocol.events.repairs import EventLost, LogSalvaged
from protocol.events.tasks import TaskEnded, TaskReported, TaskStarted
from protocol.events.turns import AskSettled
from store import schema, trouble
from store.files import lock_if_free, remove, sync
from store.pages import Pages
from store.pairs import Pair
from store.reader import Log
from store.rows import BadRow, event_in
from store.writer import LogWriter

# More than a log's lost end can have held: ids skip this many, and a seq this far beyond the rest is itself damage.
UNKNOWN_EVENTS = 1_000_000
SIDE_FILES = ("-wal", "-shm")
DOUBT = "the log lost what became of it, and it must not run twice"
# How far back the state is folded again after an event that did not fit.
REFOLDED_EVENTS = 1000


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
    cancelled_tasks: list[str] = []
    damaged: str | None = None


class Draft:
    """The new log, and the state that it replays to."""

    def __init__(self, log: LogWriter) -> None:
        self.log, self.state = log, State()
        self.saved = replay.encode_snapshot(self.state)

    def append(self, event: Event, at: float) -> None:
        evolve(self.state, event, at)
        self.log.append(self.state.seq, at, event)
        if self.state.seq % REFOLDED_EVENTS == 0:
            self.saved = replay.encode_snapshot(self.state)

    def decide(self, command: object, at: float) -> None:
        decide(self.state, command, at, lambda event: self.log.append(self.state.seq, at, event))

    def try_append(self, event: Event, at: float) -> bool:
        """An event may be whole and still not fit, as when the one that introduced its agent is lost."""
        try:
            self.append(event, at)
        except replay.MISFITS:
            # The fold may have failed half way through its changes.
            self.state = replay.catch_up(replay.decode_snapshot(self.saved), self.log)
            self.saved = replay.encode_snapshot(self.state)
            return False
        return True


def salvage(pair: Pair, backup: str | None = None) -> Salvaged:
    """Put a log that replays in the place of the damaged one, which is kept beside it."""
    with lock_if_free(pair.path("daemon.lock")) as is_ours:
        if not is_ours:
            raise Refused("daemon_running", f"The daemon has the log open: run `{pair.command('kill')}` first.")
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
            sync(pair.dir)
        finally:
            discard(draft)
        trouble.record(pair.log, None)
    return report


def readable_end(path: str) -> int | None:
    """The last seq, if SQLite can still tell it."""
    try:
        with Log(path) as log:
            return log.last_seq or None
    except schema.Damaged:
        return None


def decoded(pages: Pages) -> dict[int, Record]:
    records = {}
    for row in pages.rows():
        if (seq := row[0]) not in records:
            with contextlib.suppress(BadRow):
                records[seq] = Record(seq, row[1], event_in(row))
    return records


def from_backup(path: str, records: dict[int, Record]) -> dict[int, Record]:
    if not os.path.isfile(path):
        raise Refused("no_backup", f"There is no file {path}: name one that `abg log backup` wrote.")
    saved = decoded(Pages(path))
    shared = saved.keys() & records.keys()
    if not saved or (shared and not any(saved[seq] == records[seq] for seq in shared)):
        raise Refused("no_backup", f"{path} is not a backup of this log: name one that `abg log backup` wrote here.")
    return saved


def tasks_without_start(state: State, records: dict[int, Record]) -> list[str]:
    """Those that have not begun by the log, though somebody has worked on them since they last ended."""
    worked_on: set[str] = set()
    for event in (records[seq].event for seq in sorted(records)):
        if isinstance(event, MessageQueued | TaskReported | TaskStarted):
            worked_on.add(event.task)
        elif isinstance(event, TaskEnded):
            worked_on.discard(event.task)
    return [task.id for task in state.tasks.values() if task.id in worked_on and not task.has_begun]


def rebuild(log: LogWriter, pair: Pair, records: dict[int, Record], types: dict[int, str], end: int | None) -> Salvaged:
    draft, report = Draft(log), Salvaged()
    known = [seq for seq in (*records, *types, end or 0) if seq <= len(records) + UNKNOWN_EVENTS]
    last = max(known, default=0)
    report.end_known = end == last
    for seq in range(1, last + 1):
        if (record := records.get(seq)) and draft.try_append(record.event, record.at):
            report.kept, report.last_at = report.kept + 1, record.at
        else:
            note_loss(report, seq, types.get(seq, ""))
            draft.append(EventLost(types.get(seq, "")), report.last_at)
    now = time.time()
    for event in mend(draft.state, pair, records, report):
        draft.append(event, now)
    # A task's start names its reviewers. With that lost, it would be built again from nothing.
    report.cancelled_tasks = tasks_without_start(draft.state, records)
    for task in report.cancelled_tasks:
        draft.decide(control.CancelTask(task), now)
    log.commit()
    log.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Closing would do it too, but keep quiet about a full disk.
    return report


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
    for name, agent in state.agents.items():
        if agent.profile.traits.delivery == "turns":
            for message in sorted(
                (*agent.mail.waiting.values(), *agent.mail.unread.values()), key=lambda message: message.seq
            ):
                if message.seq < sure_from:
                    report.withdrawn.append(message.id)
                    yield MessageCancelled(name, message.id, DOUBT, end_key(message.id))
        for ask in [ask for ask in agent.work.asks.values() if ask.seq < sure_from]:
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
        sync(directory)
    return kept if present else None


def discard(draft: str) -> None:
    for suffix in ("", *SIDE_FILES):
        remove(draft + suffix)
