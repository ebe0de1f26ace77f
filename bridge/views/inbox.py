"""All that waits for the person, across pairs."""

import os
import shlex
import time
from collections.abc import Iterator
from typing import Any

from bridge.core.attention import find
from bridge.core.state import State, title
from bridge.runtime.replay import replay
from bridge.system import client
from bridge.views import status
from protocol.errors import Refused
from store.pairs import Pair
from store.reader import Log


def inbox(pairs: list[Pair], here: str) -> list[dict[str, Any]]:
    """Oldest first. Each entry's command works when it is typed in the directory `here`."""
    entries = [
        {**entry, "pairId": pair.id, "pair": pair.name, "cwd": pair.cwd, "command": typed_in(here, pair, entry)}
        for pair in pairs
        if os.path.isdir(pair.cwd)  # Nothing can be settled for a project that is gone.
        for entry in waiting_in(pair)
    ]
    return sorted(entries, key=lambda entry: entry["since"])


def waiting_in(pair: Pair) -> list[dict[str, Any]]:
    try:
        with Log(pair.log) as log:
            state = replay(log)
    except (Refused, OSError) as error:
        broken = {"id": None, "kind": "broken", "since": time.time(), "text": str(error), "agent": None}
        return [broken | {"command": pair.command("doctor")}]
    # A request dies with the agent that made it, even if no daemon was there to see that.
    entries = [
        entry
        for entry in status.attention(pair, state)
        if entry["kind"] != "permission" or status.live_pid(state.agents[entry["agent"]])
    ]
    return entries if client.daemon_pid(pair) else [*entries, *stranded_mail(pair, state)]


def stranded_mail(pair: Pair, state: State) -> Iterator[dict[str, Any]]:
    """An idle daemon leaves before it would remark on mail for an agent that is away."""
    for name, agent in state.agents.items():
        times = [m.at for m in (*agent.unread.values(), *agent.waiting.values()) if m.waking and not m.hold]
        if times and not find(state.attention, "absent", name):
            text = f"Mail waits for {title(name)}, and the pair is not running."
            words = f"run {state.task.id}" if state.task else name
            entry = {"id": None, "kind": "absent", "since": min(times), "text": text, "agent": name}
            yield entry | {"command": pair.command(words)}


def typed_in(here: str, pair: Pair, entry: dict[str, Any]) -> str:
    return str(entry["command"]) if here == pair.cwd else f"cd {shlex.quote(pair.cwd)} && {entry['command']}"
