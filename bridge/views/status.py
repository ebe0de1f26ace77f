"""Who is doing what, and what waits for the person."""

import os
from collections.abc import Iterator
from typing import Any

from bridge.core.state import CLAUDE, CODEX, Agent, Concern, State
from bridge.system import processes
from protocol.errors import Refused
from protocol.framing import decode_frame
from store import spool, trouble
from store.files import lock_holder
from store.pairs import Pair

# What the person types to settle each kind of entry. Anything else is lifted or dismissed by its id.
REMEDIES = {
    "question": "answer {id} TEXT",
    "absent": "{agent}",
    "task_silent": "{agent}",
    "server": "doctor",
    "config": "doctor",
    "unread": "doctor",
    "resume_unacknowledged": "resume claude",
    "review_wait": "budget",
    "restarts": "start",
    "tree_busy": "pairs",
}


def remedy(pair: Pair, concern: Concern) -> str:
    words = REMEDIES.get(concern.kind, "continue {id}")
    if concern.kind == "permission":
        words = "approve {id}" if concern.subject else "{agent}"
    elif concern.kind == "restarts" and concern.agent:  # A run's own Claude, not the daemon.
        words = "continue {id}"
    return pair.command(words.format(id=concern.id, agent=concern.agent))


def attention(pair: Pair, state: State) -> list[dict[str, Any]]:
    """Holds and everything else that waits for the person, oldest first."""
    entries = [
        {
            "id": c.id,
            "kind": c.kind,
            "since": c.since,
            "text": c.text,
            "agent": c.agent or None,
            "command": remedy(pair, c),
        }
        for c in sorted((*state.holds.values(), *state.attention.values()), key=lambda concern: concern.since)
    ]
    return [*beyond_the_log(pair), *entries]


def beyond_the_log(pair: Pair) -> Iterator[dict[str, Any]]:
    """What no daemon could record: that the log cannot be written, or that the watchdog has given up."""

    def entry(kind: str, since: float, text: str, words: str) -> dict[str, Any]:
        return {"id": kind, "kind": kind, "since": since, "text": text, "agent": None, "command": pair.command(words)}

    if fault := trouble.read(pair.log):
        yield entry("log", fault.since, fault.text, "log salvage" if fault.code == "damaged_log" else "doctor")
    try:
        for path, data in spool.waiting(pair):
            if data.startswith(b'{"op":"raise"'):
                request = decode_frame(data)
                yield entry(request["kind"], os.path.getmtime(path), request["text"], "start")
    except (OSError, Refused):
        return  # A daemon is taking them in.


def activity(state: State, name: str, attached: bool) -> str:
    """One word for what an agent is doing."""
    agent = state.agents[name]
    if not attached:
        return "away" if name == CLAUDE else "down"
    if any(concern.kind == "permission" and concern.agent == name for concern in state.attention.values()):
        return "waiting"
    if agent.turns:
        return "busy"
    if agent.pause or any(hold.kind == "pause" and hold.agent == name for hold in state.holds.values()):
        return "paused"
    return "idle"


def live_pid(agent: Agent) -> int | None:
    process = agent.process
    return process.pid if process and processes.is_alive(process.pid, process.birth) else None


def status(pair: Pair, state: State) -> dict[str, Any]:
    """The log's account, checked against the processes that really run."""
    pid = lock_holder(pair.path("daemon.lock"))
    claude, codex = state.agents[CLAUDE], state.agents[CODEX]
    attached, codex_pid = bool(pid and claude.attached), live_pid(codex)
    task = state.task
    return {
        "ok": True,
        "pairId": pair.id,
        "cwd": pair.cwd,
        "log": pair.log,
        "daemon": {"running": pid is not None, "pid": pid},
        "claude": {
            "attached": attached,
            "state": activity(state, CLAUDE, attached),
            "route": claude.route if attached else None,
            "sessionId": claude.thread or None,
            "unattended": attached and claude.unattended,
        },
        "codex": {
            "pid": codex_pid,
            "socket": pair.socket(CODEX),
            "threadId": codex.thread or None,
            "state": activity(state, CODEX, bool(pid and codex_pid and codex.attached)),
            "unattended": bool(codex.unattended_threads),
        },
        "queued": {name: len(agent.waiting) + len(agent.unread) for name, agent in state.agents.items()},
        "task": task and {"id": task.id, "title": task.title, "step": task.step, "builder": task.builder},
        "attention": attention(pair, state),
    }


def glance(pair: Pair, state: State) -> str:
    """The pair in one line, for Claude Code's status bar."""
    claude, codex = state.agents[CLAUDE], state.agents[CODEX]
    counts = {
        "queued": len(codex.waiting),
        "unread": len(claude.waiting) + len(claude.unread),
        "for you (abg inbox)": len(state.holds) + len(state.attention),
    }
    parts = [f"abg {pair.name}", f"Codex {activity(state, CODEX, codex.attached)}"]
    return " · ".join(parts + [f"{count} {what}" for what, count in counts.items() if count])
