"""The pairs on this machine: listing them, and deleting one."""

import os
import time
from typing import Any

from bridge.admin import lifecycle, maintenance
from bridge.core.pair import CODEX
from bridge.runtime.replay import replay, state_of
from bridge.system import client, roster
from bridge.views.phrases import counted
from bridge.worktree import disk, left_overs
from bridge.worktree.refs import KEPT_REFS
from bridge.worktree.trees import Trees
from protocol.errors import Refused
from protocol.events.mail import MessageQueued
from store.pairs import Pair, work_dir
from store.reader import Log

# A project that is missing for less than this may only be on a disk that is not mounted yet.
PRUNE_SECONDS = 24 * 3600


def describe(pair: Pair) -> dict[str, Any]:
    """Never raises: `problem` says what could not be read."""
    row: dict[str, Any] = {
        "pairId": pair.id,
        "name": pair.name or "-",
        "cwd": pair.cwd or "-",
        "running": False,
        "stopped": pair.killed,
        "directoryGone": pair.project_gone,
        **dict.fromkeys(("pid", "threadId", "queued", "problem")),
    }
    try:
        pid = client.daemon_pid(pair)
        row |= {"running": pid is not None, "pid": pid}
        agents = state_of(pair).agents
        row["queued"] = sum(agent.mail.count for agent in agents.values())
        row["threadId"] = agents[CODEX].conversation.thread or None
    except Refused as refusal:
        row["problem"] = str(refusal)
    except OSError as error:
        row["problem"] = f"Cannot read {pair.dir} ({error.strerror}): fix its permissions."
    if not pair.cwd and not row["problem"]:
        row["problem"] = (
            f"{pair.path('pair.json')} cannot be read: `abg start` in the pair's project writes it again, "
            f"and `abg pairs rm {pair.id}` deletes the pair."
        )
    return row


def contents(pair: Pair) -> str:
    """What deleting the pair would lose."""
    try:
        with Log(pair.log) as log:
            state, messages = replay(log), sum(1 for _ in log.select(MessageQueued))
    except Refused:
        return "a log that cannot be read, with whatever history it holds"
    undelivered = sum(agent.mail.count for agent in state.agents.values())
    return (
        f"{counted(messages, 'message')} ({undelivered} not yet delivered) "
        f"and {counted(state.counts.tasks, 'task')} ({len(state.tasks)} open){worktrees(pair)}"
    )


def worktrees(pair: Pair) -> str:
    if not (names := Trees(pair).names()):
        return ""
    fate = "is lost" if pair.project_gone else f"is kept under {KEPT_REFS}/"
    return f", with {counted(len(names), 'worktree')}, whose unmerged work {fate}"


def is_abandoned(pair: Pair) -> bool:
    """In any doubt, no."""
    try:
        if client.daemon_pid(pair) is not None or roster.living(pair, "launcher", "tui"):
            return False
        if not pair.cwd:
            return not any(name.startswith(("events.db", "damaged-")) for name in os.listdir(pair.dir))
        used_at = max(os.path.getmtime(path) for path in (pair.path("pair.json"), pair.log) if os.path.exists(path))
    except (OSError, ValueError):
        return False
    return pair.project_gone and time.time() - used_at >= PRUNE_SECONDS


def delete(pair: Pair, only_if_abandoned: bool = False) -> bool:
    with maintenance.exclusive(pair):
        if only_if_abandoned and not is_abandoned(pair):
            return False
        lifecycle.kill(pair)
        keep_unmerged_work(pair)
        if (outside := work_dir(pair)) != pair.dir:
            disk.delete(outside)
        # In one step, so that nobody sees a pair that has lost its `killed` file but not yet its record.
        os.rename(pair.dir, doomed := os.path.join(os.path.dirname(pair.dir), f".{pair.id}.{os.getpid()}"))
    disk.delete(doomed)
    return True


def keep_unmerged_work(pair: Pair) -> None:
    """With its project gone, there is no repository to keep it in."""
    if pair.cwd and not pair.project_gone:
        for removal in left_overs.remove_all(Trees(pair)):
            if removal.error:
                raise Refused("unkept_work", f"{pair.id} was stopped, but not deleted. {removal.error}")
