"""The records that agent-quota-guard leaves when it stops an agent. They are only ever read."""

import glob
import json
import os
import time
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from bridge.agents.quota.account import CLAIM_SECONDS
from bridge.system.environment import home_dir
from protocol.quota import number

MAX_RECORD_BYTES = 1 << 16  # a real one is a line


class Pending(NamedTuple):
    identity: str  # the same for every pair and every reading of this record
    session_id: str
    reset_epoch: float  # 0: unknown
    path: str


def pending_record(agent: str, project_dir: str, environ: Mapping[str, str]) -> Pending | None:
    """The guard never deletes its records, so of several for this project the newest is the one."""
    guard_dir = environ.get("BUDGET_STATE_DIR") or os.path.join(home_dir(environ), ".budget-guard")
    scoped = glob.glob(os.path.join(glob.escape(guard_dir), "pending", f"{agent}_*.json"))
    for path in [*sorted(scoped, key=_age), os.path.join(guard_dir, f"pending_{agent}.json")]:
        # Past the life of its claim, a record could be resumed a second time.
        if os.path.isfile(path) and _age(path) < CLAIM_SECONDS and (found := _match(path, agent, project_dir)):
            return found
    return None


def _age(path: str) -> float:
    try:
        return time.time() - os.path.getmtime(path)
    except OSError:
        return float("inf")


def _match(path: str, agent: str, project_dir: str) -> Pending | None:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_RECORD_BYTES).strip()
        match record := json.loads(data):
            case {"status": "paused", "agent": str(owner), "session_id": str(session), "cwd": str(cwd)}:
                real_cwd = os.path.realpath(cwd)
                parts = "\0".join((agent, session, real_cwd, sha256(data).hexdigest())).encode()
            case _:
                return None
    except (OSError, ValueError, RecursionError):
        return None
    ours = owner == agent and os.path.isabs(cwd) and real_cwd == os.path.realpath(project_dir)
    if not ours or not session or number(record.get("util")) is None:
        return None
    reset = number(record.get("reset_epoch")) or number(record.get("reset")) or 0
    return Pending(sha256(parts).hexdigest(), session, reset, path)
