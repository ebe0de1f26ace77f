"""All that waits for the person, across pairs."""

import os
import shlex
import time

from bridge.runtime.replay import replay
from bridge.views.attention import Entry, attention, entry
from protocol.errors import Refused
from store.pairs import Pair
from store.reader import Log


def inbox(pairs: list[Pair], here: str) -> list[Entry]:
    """Oldest first. Each entry's commands work when they are typed in the directory `here`."""
    entries = [
        {**found, "pairId": pair.id, "pair": pair.name, "cwd": pair.cwd, **typed_in(here, pair, found)}
        for pair in pairs
        if os.path.isdir(pair.cwd)  # Nothing can be settled for a project that is gone.
        for found in waiting_in(pair)
    ]
    return sorted(entries, key=lambda found: found["since"])


def waiting_in(pair: Pair) -> list[Entry]:
    try:
        with Log(pair.log) as log:
            return attention(pair, replay(log))
    except (Refused, OSError) as error:
        return [entry(pair, "broken", time.time(), str(error), "doctor")]


def typed_in(here: str, pair: Pair, found: Entry) -> Entry:
    lead = "" if here == pair.cwd else f"cd {shlex.quote(pair.cwd)} && "
    return {"command": lead + found["command"], "otherCommands": [lead + other for other in found["otherCommands"]]}
