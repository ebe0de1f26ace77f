"""A backlog that a release left half done when its machine went down, with stand-ins for both agents.

The archive has the project and the state directory. It has none of the agents' own files, so every session starts anew.
"""

import contextlib
import io
import os
import sqlite3
import tarfile
import time

import psutil

from bridge.standins.script import CallTool, Shell
from store.pairs import digest
from store.rows import checksum
from tests.harness.project import done, make_repository

BRANCH = "night"
# Each task's state when the machine went down, and what had parked it.
LEFT = {
    "t1": ("approved", None),
    "t2": ("building", None),
    "t3": ("checking", None),
    "t4": ("reviewing", None),
    "t5": ("merging", None),  # Its candidate is being checked.
    "t6": ("merging", None),  # It waits for its turn.
    "t7": ("building", "round_limit"),
    "t8": ("queued", None),
}
AFTER = {"t5": "t1", "t8": "t2"}
# It hangs while the directory `holds` names its tree and a part that is in it.
CHECK = """\
for part in *.part; do while [ -e "../../../../../holds/${PWD##*/}-$part" ]; do sleep 1; done; done
test -e ready.tmp && ! grep -s BUG *.part
"""
RUN = ("run", "specs", "--into", BRANCH)
TERMS = ("--setup", "touch ready.tmp", "--check", "parts:sh check.sh", "--to", "codex", "--rounds", "1", "--jobs", "8")
NIGHT_SECONDS = 8 * 3600


def build(task, text):
    return Shell(f"echo {text} > {task}.part"), done(task), "Built."


def verdict(task, passed=True):
    word = "approved" if passed else "changes_requested"
    arguments = {"task_id": task, "verdict": word, "results": [{"id": "AC-001", "passed": passed}]}
    return CallTool("give_verdict", arguments), "Reviewed."


def states(sandbox):
    return {task["id"]: (task["state"], task["parked"] or None) for task in sandbox.abg_json("task", "list")["tasks"]}


def write_project(sandbox):
    (specs := sandbox.project / "specs").mkdir()
    for task in LEFT:
        order = f"---\nafter: [part-{AFTER[task]}]\n---\n" if task in AFTER else ""
        (specs / f"part-{task}.md").write_text(f"{order}# Part {task}\n\n## Acceptance criteria\n\n- It is there\n")
    (sandbox.project / "check.sh").write_text(CHECK)
    (sandbox.project / ".gitignore").write_text("*.tmp\n")
    make_repository(sandbox)
    (holds := sandbox.root / "holds").mkdir()
    for name in ("t3-t3.part", "merge-t5.part"):
        (holds / name).touch()
    return holds


def leave(sandbox):
    """Bring each task to its place in `LEFT`, and kill every process. Few checks run at once, so they hang last."""
    holds = write_project(sandbox)
    gates = {task: sandbox.gate() for task in ("t2", "t3", "t4", "t5", "t6")}
    sandbox.codex_script.on("Build task t2", Shell("echo evening > t2.draft"), gates["t2"])
    sandbox.codex_script.on("Build task t3", gates["t3"], *build("t3", "evening"))
    for task in LEFT:
        sandbox.codex_script.on(f"Build task {task}", *build(task, "evening"))
        waits = [gates[task]] if task in ("t4", "t5", "t6") else []
        sandbox.claude_script.on(f"Review task {task}", *waits, *verdict(task, passed=task != "t7"))
    sandbox.abg(*RUN, *TERMS, "--writable", holds, "--detach")
    sandbox.wait_for(lambda: all(gate.reached() for gate in gates.values()) and sandbox.events(type="task.parked"))
    gates["t5"].open()
    sandbox.wait_for(lambda: sandbox.events(type="check.started", task="t5", purpose="merge", label="parts"))
    gates["t6"].open()
    gates["t3"].open()
    sandbox.wait_for(lambda: states(sandbox) == LEFT and sandbox.events(type="task.snapshot", task="t3"))
    time.sleep(2)  # For the check of t3 to begin.
    processes = sandbox.processes()
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)


def pack(sandbox, path):
    def kept(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if member.name.endswith((".sample", ".log", "-shm", ".sock", "/processes")) else member

    with contextlib.closing(sqlite3.connect(sandbox.status()["log"])) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(path, "w:xz") as archive:
        for directory in (sandbox.project, sandbox.state):
            archive.add(directory, directory.name, filter=kept)
        root, entry = os.fsencode(sandbox.root), tarfile.TarInfo("root")
        entry.size = len(root)
        archive.addfile(entry, io.BytesIO(root))


def unpack(sandbox, path):
    """As if it had all been written in this sandbox, last night."""
    with tarfile.open(path) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # Python has it from 3.11.4.
        archive.extractall(sandbox.root)
    old, new = (sandbox.root / "root").read_text(), str(sandbox.root)
    [pair] = sandbox.state.glob("bridges/*")
    # The name of a worktree's record has a digest of the pair's directory.
    words = {old: new, f"abg-{digest(str(pair).replace(new, old))[:8]}-": f"abg-{digest(str(pair))[:8]}-"}

    def moved(text):
        for before, after in words.items():
            text = text.replace(before, after)
        return text

    for record in list(sandbox.project.glob(".git/worktrees/*")):
        record.rename(record.with_name(moved(record.name)))
    for file in (*sandbox.project.rglob("*"), *sandbox.state.rglob("*")):
        with contextlib.suppress(IsADirectoryError, UnicodeError):
            if (text := file.read_bytes().decode()) != moved(text):
                file.write_text(moved(text))
    move_log(pair / "events.db", moved)
    (sandbox.root / "holds").mkdir()


def move_log(path, moved):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        [(guard,)] = db.execute("SELECT sql FROM sqlite_master WHERE name = 'events_stay'").fetchall()
        db.execute("DROP TRIGGER events_stay")
        rows = db.execute("SELECT seq, at, body FROM events").fetchall()
        shift = time.time() - NIGHT_SECONDS - rows[-1][1]
        for seq, at, body in ((seq, at + shift, moved(body)) for seq, at, body in rows):
            row = (at, body, checksum(seq, at, body.encode()), seq)
            db.execute("UPDATE events SET at = ?, body = ?, crc = ? WHERE seq = ?", row)
        db.execute(guard)
