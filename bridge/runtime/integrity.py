"""Checking a log and copying it. Neither writes to it, so both are safe beside a running daemon."""

import os
import sqlite3

from bridge.core.state import State
from bridge.runtime.replay import catch_up
from protocol.errors import Refused
from store import schema
from store.files import open_private, remove
from store.reader import Log


def verify(path: str) -> list[str]:
    """What is wrong with the log, one sentence each: nothing if it is whole."""
    try:
        with Log(path) as log:
            check_events(log)
            if fault := cache_fault(log):
                return [
                    f"A cache in the log {path} is damaged ({fault}), but every event is whole: "
                    f"`{schema.salvage_command(path)}` rebuilds it, with nothing lost."
                ]
    except Refused as refusal:
        return [str(refusal)]
    return []


def check_events(log: Log) -> None:
    """Replay every event, trusting no snapshot. `Damaged` says what is wrong with the first that is not whole."""
    state = State()
    try:
        catch_up(state, log)
    except sqlite3.Error as error:
        if not schema.is_damage(error):
            raise
        raise schema.Damaged(log.path, f"the events after {state.seq} cannot be read: {error}") from None


def cache_fault(log: Log) -> str | None:
    """SQLite's own check of the whole file. Where the events are whole, whatever it finds is in the caches."""
    try:
        found = str(log.db.execute("PRAGMA integrity_check(1)").fetchone()[0])
    except sqlite3.Error as error:
        if not schema.is_damage(error):
            raise
        found = str(error)
    return None if found == "ok" else found.splitlines()[-1]


def backup(path: str, target: str) -> int:
    """Copy the log as of one commit into a new private file. Return how many events it has."""
    with Log(path) as log:
        check_events(log)
        try:
            os.close(open_private(target, os.O_WRONLY | os.O_EXCL))
        except FileExistsError:
            raise Refused("file_exists", f"{target} exists, and a backup replaces nothing: name a new file.") from None
        copy = sqlite3.connect(os.path.abspath(target))
        try:
            log.db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # One file, with none beside it when it is read.
            count: int = copy.execute("SELECT count(*) FROM events NOT INDEXED").fetchone()[0]
        except sqlite3.Error as error:
            remove(target)
            raise Refused("backup_failed", f"Cannot write {target} ({error}): choose a place with room.") from None
        finally:
            copy.close()
    return count
