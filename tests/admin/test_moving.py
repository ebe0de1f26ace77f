"""A project that is renamed: its pair is named, and the command that we advise brings it along."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from bridge.standins.script import Shell
from tests.admin.support import alive, checks, pair_dir, refusal
from tests.harness import CLAUDE_READY


def rename(sandbox, name="renamed"):
    old, sandbox.project = sandbox.project, sandbox.project.rename(sandbox.root / name)
    return old


def follow_advice(sandbox, text, **options):
    return sandbox.run(*re.search(r"`(abg pairs move [^`]+)`", text)[1].split(), **options)


def rows(directory):
    with closing(sqlite3.connect(f"file:{directory}/events.db?mode=ro", uri=True)) as db:
        return db.execute("SELECT * FROM events ORDER BY seq").fetchall()


@pytest.mark.real
def test_both_real_agents_go_on_in_the_renamed_project(sandbox):
    codex, claude = sandbox.use_real_codex(), sandbox.use_real_claude()
    sandbox.abg("send", "codex", "remember the walrus", "--wait")
    terminal = sandbox.terminal("abg", "claude")
    terminal.wait_for(CLAUDE_READY)
    sandbox.abg("send", "claude", "remember the otter")
    terminal.wait_for("Noted.")
    terminal.type_line("/exit")
    terminal.wait_exit()
    terminal = sandbox.terminal("abg", "codex")  # It keeps the old daemon alive.
    terminal.wait_for("walrus")
    before, directory, server = sandbox.status(), pair_dir(sandbox), sandbox.app_server()
    logged, old = rows(directory), rename(sandbox)
    for path in (sandbox.claude_home / ".claude.json", sandbox.codex_home / "config.toml"):
        path.write_text(path.read_text().replace(str(old), str(sandbox.project)))  # The person trusts the new path.

    server.kill()
    sandbox.wait_for(lambda: f"abg pairs move {directory.name}" in (directory / "agentbridge.log").read_text())
    told = sandbox.abg("history").stderr
    assert str(old) in told and alive(before["daemon"]["pid"])
    follow_advice(sandbox, told)
    assert not alive(before["daemon"]["pid"]) and rows(directory)[: len(logged)] == logged

    sandbox.codex_script.on("where are you", Shell("pwd"), "There.")
    assert sandbox.abg("send", "codex", "where are you", "--wait").stderr == ""
    assert sandbox.status()["codex"]["threadId"] == before["codex"]["threadId"]
    assert codex.saw(f"{sandbox.project}\n")
    sandbox.terminal("abg", "codex").wait_for("There.")
    terminal = sandbox.terminal("abg", "resume", "claude")
    terminal.wait_for("otter")
    sandbox.abg("send", "claude", "and the seal")
    sandbox.wait_for(lambda: sandbox.history(to="claude", text="and the seal", state="delivered"))
    sandbox.wait_for(lambda: claude.saw("and the seal"))


def test_a_move_keeps_the_worktrees_and_a_pair_that_was_made_meanwhile(standin):
    standin.run("sh", "-c", "git init -q && git -c user.name=A -c user.email=a@b commit -q --allow-empty -m first")
    standin.abg("send", "claude", "before")
    worktree = (directory := pair_dir(standin)) / "worktrees/t1"
    standin.run("git", "worktree", "add", "--detach", worktree)
    assert "still there" in refusal(standin.abg("pairs", "move", directory.name, cwd=standin.home, check=False))
    assert "abg pairs" in refusal(standin.abg("pairs", "move", "main", check=False))
    old = rename(standin)
    old.mkdir()  # Another project takes the path.
    assert directory.name in standin.abg("send", "claude", "meanwhile").stderr
    (inside := standin.project / "src").mkdir()

    moved = follow_advice(standin, checks(standin)["pair registration"]["hint"], cwd=inside)
    assert "main-2" in moved.stderr and not (directory / "killed").exists()
    assert [message["text"] for message in standin.history()] == ["before"]
    assert [message["text"] for message in standin.history("--pair", "main-2")] == ["meanwhile"]
    standin.run("git", "status", cwd=worktree)
    assert standin.abg_json("pairs", "move", directory.name)["renamed"] is None
    assert standin.abg_json("start", cwd=old)["pairId"] != directory.name
    assert standin.abg_json("history", cwd=old) == []
    standin.abg("pairs", "move", directory.name, "--force", cwd=standin.home)
    assert standin.abg_json("history", cwd=standin.home)[0]["text"] == "before"


def test_a_pair_of_release_1_or_from_another_disk_is_found_by_its_path(standin):
    standin.abg("send", "claude", "before")
    record = pair_dir(standin) / "pair.json"
    standin.abg("kill")
    record.write_text(json.dumps({"name": "main", "cwd": str(standin.project)}))
    rename(standin)
    assert standin.abg("status", cwd=standin.codex_home).stderr == ""
    follow_advice(standin, standin.abg("kill").stderr)

    old, standin.project = standin.project, shutil.copytree(standin.project, standin.home / "renamed")
    shutil.rmtree(old)
    follow_advice(standin, standin.abg("status").stderr)
    assert standin.history()[0]["text"] == "before" and standin.abg_json("pairs")[0]["stopped"]
