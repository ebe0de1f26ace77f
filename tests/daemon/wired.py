"""Helpers for the tests that run the installed command."""

import contextlib
import json
import sqlite3
import time
from pathlib import Path

from tests.core.budget.driver import HOUR


def ahead(seconds=HOUR):
    return int(time.time()) + seconds


class Running:
    """A started pair. Its log is read directly, since these tests look at it often."""

    def __init__(self, sandbox, *arguments):
        self.sandbox = sandbox
        sandbox.abg("start", *arguments)
        self.log = Path(sandbox.status(*arguments)["log"])

    def events(self, kind=None, **fields):
        with contextlib.closing(sqlite3.connect(f"file:{self.log}?mode=ro", uri=True)) as db:
            rows = db.execute("SELECT seq, at, type, body FROM events ORDER BY seq").fetchall()
        found = ({"seq": seq, "at": at, "type": name, **json.loads(body)} for seq, at, name, body in rows)
        return [event for event in found if kind in (None, event["type"]) and fields.items() <= event.items()]

    def wait(self, kind, count=1, **fields):
        """The `count`th such event."""
        __tracebackhide__ = True
        return self.sandbox.wait_for(lambda: self.events(kind, **fields)[count - 1 :], f"{kind} {fields}")[0]

    def status_line(self, payload, **options):
        text = payload if isinstance(payload, str) else json.dumps(payload)
        return self.sandbox.abg("statusline", self.log.parent, input=text, **options)

    def claude_reads(self, used, reset):
        """A fixture in the documented shape: a dummy key is given no subscription figures."""
        limits = {"five_hour": {"used_percentage": used, "resets_at": reset}}
        return self.status_line({"session_id": "s", "cost": {"total_cost_usd": time.time()}, "rate_limits": limits})

    def hook(self, name, **fields):
        given = {"hook_event_name": name, "session_id": "s", **fields}
        return self.sandbox.abg("hook", self.log.parent, input=json.dumps(given)).stdout


def install_probe(sandbox, body):
    """A stand-in for agent-quota-guard's shell probe, in its usual place. `$2` is the agent."""
    path = sandbox.home / ".budget-guard" / "bin" / "budget-probe"
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)


def write_whole(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    path.with_suffix(".new").replace(path)
