"""`abg up`, on a tmux server of the test's own. The agents are stand-in scripts."""

import pytest

from bridge.standins.codex import write_shim
from tests.harness.programs import require

# Each of these means something to tmux or to a shell.
AWKWARD = "it's #(touch owned) $(touch owned);"


@pytest.fixture
def tmux(sandbox):
    program = require("tmux")
    (sandbox.bin / "tmux").symlink_to(program)
    yield lambda *words, **options: sandbox.run(program, *words, **options).stdout
    sandbox.run(program, "kill-server", check=False)  # TMUX_TMPDIR makes it this sandbox's.


def test_up_opens_three_panes_once_and_attaches(sandbox, tmux):
    (project := sandbox.project / AWKWARD).mkdir()
    write_shim(shims := sandbox._dir("shims"))
    scripts = {
        "claude": 'case "$1" in --version) echo "99.0.0 (Claude Code)"; exit;; esac; env > claude.env; exec cat',
        "codex": f'case "$1" in --remote|resume) echo "Codex is open"; exec cat;; esac; exec {shims}/codex "$@"',
    }
    for name, script in scripts.items():
        (sandbox.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (sandbox.bin / name).chmod(0o755)
    # A server that runs already has an environment of its own.
    stale = {"AGENTBRIDGE_STATE_DIR": sandbox.root / "elsewhere", "AGENTBRIDGE_UNATTENDED": "1"}
    tmux("new-session", "-d", "-s", "mine", "cat", env=stale)
    options = tmux("show-options", "-g", "update-environment")

    def up():
        return sandbox.abg_json("up", "--pair", "a.b", cwd=project, env={"ANTHROPIC_API_KEY": "dummy"})

    opened = up()
    assert opened["opened"] == ["claude", "codex", "watch"]
    terminal = sandbox.terminal("abg", "up", "--pair", "a.b", cwd=project, columns=240)
    terminal.wait_for("Codex is open")
    terminal.wait_for("● live")
    environment = sandbox.wait_for(lambda: (file := project / "claude.env").exists() and file.read_text())
    assert "ANTHROPIC_API_KEY=dummy" in environment and "AGENTBRIDGE_UNATTENDED" not in environment
    assert tmux("show-options", "-g", "update-environment") == options
    assert not list(sandbox.root.rglob("owned"))

    panes = tmux("list-panes", "-t", opened["session"], "-F", "#{pane_id} #{pane_top}").split()
    assert panes[1::2] == ["0"] * 3, "side by side"
    tmux("kill-pane", "-t", panes[4])
    assert up()["opened"] == ["watch"]


def test_without_tmux_it_prints_the_commands(sandbox):
    result = sandbox.abg("up", "--pair", "docs", env={"PATH": sandbox.bin})
    assert result.stdout == "abg --pair=docs claude\nabg --pair=docs codex\nabg --pair=docs watch\n"
    assert "tmux is not installed" in result.stderr
