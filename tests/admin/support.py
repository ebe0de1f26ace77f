"""Ways to bring a pair into the state that a test is about."""

import contextlib
import json
import os
import sqlite3
import subprocess
from pathlib import Path

import psutil

from store import rows
from tests.harness import ABG

DAY = 24 * 3600


def pair_dir(sandbox, *args):
    return Path(sandbox.status(*args)["log"]).parent


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def busy(sandbox, *args, **options):
    """Puts Codex in a turn that lasts until the returned gate opens."""
    gate = sandbox.gate()
    sandbox.codex_script.on("long job", gate, "Long job done.")
    sandbox.abg("send", "codex", "long job", *args, **options)
    sandbox.wait_for(gate.reached)
    return gate


def ran(sandbox):
    return [text.split("\n")[-1] for text in sandbox.codex_script.inputs()]


def said(sandbox, text):
    return sandbox.wait_for(lambda: [m for m in sandbox.history(from_="codex") if text in m["text"]], text)


def background(sandbox, *args):
    return sandbox.spawn(ABG, *args, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def refusal(result, status=1):
    """The one line that a failed command printed."""
    assert result.returncode == status, result
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    return result.stderr


def checks(sandbox, *args, **options):
    """The doctor's checks by name. Each problem must say what to type, and only a failure makes it exit 1."""
    result = sandbox.abg("doctor", "--json", *args, check=False, **options)
    assert result.stdout, result.stderr
    found = json.loads(result.stdout)["checks"]
    assert result.returncode == any(check["status"] == "fail" for check in found)
    assert all("`" in check["hint"] for check in found if check["status"] in ("warn", "fail")), found
    return {check["name"]: check for check in found}


def age(directory, seconds):
    """Moves a stopped pair's whole log into the past."""
    with contextlib.closing(sqlite3.connect(directory / "events.db")) as db, db:
        triggers = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        db.create_function("checksum", 3, rows.checksum)
        db.execute("UPDATE events SET at = at - ?1, crc = checksum(seq, at - ?1, CAST(body AS BLOB))", (seconds,))
        db.execute("DELETE FROM snapshots")
        for _, sql in triggers:
            db.execute(sql)


def spoil(directory, how):
    """Damages the log of a pair whose daemon is down, or marks it as a later release's. Returns its bytes."""
    log = directory / "events.db"
    with contextlib.closing(sqlite3.connect(log)) as db:
        db.execute("PRAGMA user_version = 999")
    if how == "corrupt":
        log.write_bytes(b"not a database" * 1000)
    return log.read_bytes()


def as_plain_user(sandbox, *args):
    """Runs abg so that file modes count, also for root."""
    drop = "-dac_override,-dac_read_search"
    prefix = ["setpriv", f"--bounding-set={drop}", f"--inh-caps={drop}"] if os.getuid() == 0 else []
    return sandbox.run(*prefix, ABG, *args, check=False)
