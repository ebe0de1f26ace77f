"""What each machine has built. Each has a log of its own, so home keeps a note of every server's."""

import glob
import os
import shlex
from collections.abc import Iterable
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from bridge.core.admission.facts import HISTORY_EVENTS, History, Known, history_of
from bridge.runtime.replay import replay
from bridge.worktree import disk
from protocol.errors import Refused
from store.files import write_atomically
from store.pairs import all_pairs, base_dir
from store.reader import Log


class Ledger(msgspec.Struct):
    """This machine's has no `destination`. A task with no commit is under way, as far as we have heard."""

    destination: str
    tasks: History = {}

    @property
    def where(self) -> str:
        return f"on {self.destination}" if self.destination else "on your own machine"

    @property
    def abg(self) -> str:
        return f"abg --on {shlex.quote(self.destination)}" if self.destination else "abg"


def watch_of(label: str) -> str:
    """In a ledger, this name stands for the issues that will get the label."""
    return f"--watch {label}"


def tasks_in(top: str) -> History:
    """Those of a work tree's pairs that are built or under way."""
    tasks: History = {}
    for pair in (pair for pair in all_pairs(base_dir()) if disk.within(pair.cwd, [top])):
        with Log(pair.log) as log:
            state = replay(log)
            history = history_of(log.select(*HISTORY_EVENTS, through=state.seq))
        for known in history.values():
            if known.id in state.tasks and state.tasks[known.id].run in state.runs:
                tasks[f"{pair.id} {known.id}"] = replace(known, end=None, is_carried=False)
            elif known.commit:
                tasks[f"{pair.id} {known.id}"] = replace(known, is_carried=False)
        for order in (watch.order for watch in state.watches):
            if order.endless and order.label:
                tasks[watch_of(order.label)] = Known("", watch_of(order.label), "", (), "")
    return tasks


def path_of(notes: str, destination: str) -> str:
    return os.path.join(notes, f"tasks-{quote(destination, safe='')}.json")


def save(notes: str, ledger: Ledger) -> None:
    write_atomically(path_of(notes, ledger.destination), msgspec.json.encode(ledger))


def of_servers(notes: str) -> Iterable[Ledger]:
    for path in sorted(glob.glob(os.path.join(glob.escape(notes), "tasks-*.json"))):
        try:
            yield msgspec.json.decode(disk.read(path), type=Ledger)
        except msgspec.DecodeError:
            raise Refused("bad_note", f"{path} is damaged. Delete it: `report` with --on writes it anew.") from None
