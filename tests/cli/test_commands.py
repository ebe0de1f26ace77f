"""`init`, `logs`, `resume`, help, shell completion, and what all commands share."""

import json
import os
import re
import sys

from protocol import __version__
from tests.admin.support import background, checks, pair_dir, refusal


def test_init_keeps_every_other_byte_and_a_second_run_changes_nothing(standin):
    own = b"\xef\xbb\xbf# Mine\r\n\r\ncaf\xc3\xa9 \r\n"
    (notes := standin.project / "AGENTS.md").write_bytes(own)
    (link := standin.project / "CLAUDE.md").symlink_to("AGENTS.md")
    assert "Claude Code is not on PATH" in standin.abg("init").stderr
    written = notes.read_bytes()
    assert written.startswith(own) and link.is_symlink() and not re.search(rb"[^\r]\n", written)
    assert written.count(b"AgentBridge:start") == 1 and b"for Claude" in written and b"for Codex" in written
    config = standin.project / ".agentbridge/config.json"
    assert json.loads(config.read_text())["budget"]["pauseAt"] == 90
    assert checks(standin)["config.json"]["status"] == "ok"
    config.write_text("{}")
    assert {file["state"] for file in standin.abg_json("init")["files"]} == {"unchanged"}
    assert (notes.read_bytes(), config.read_text()) == (written, "{}")


def test_init_skips_a_file_with_a_lone_marker(sandbox):
    (notes := sandbox.project / "CLAUDE.md").write_text(own := "<!-- AgentBridge:end -->\n")
    assert "Skipped" in sandbox.abg("init").stderr
    assert notes.read_text() == own and (sandbox.project / "AGENTS.md").exists()


def test_logs_rotate_and_are_read_across_rotations(standin):
    assert "no log" in refusal(standin.abg("logs", check=False))
    limits = {"LOG_MAX_BYTES": "500", "LOG_ROTATE_KEEP": "2", "IDLE_SHUTDOWN_MS": "400"}
    standin.env |= {f"AGENTBRIDGE_{name}": value for name, value in limits.items()}
    standin.standin_claude().call("get_messages")
    log = pair_dir(standin) / "codex.log"
    log.write_text("\x1b[2mready\x1b[0m \x1b]0;title\x07\n")
    follower = background(standin, "logs", "--codex", "-f")
    assert follower.stdout.readline() == "ready \\x1b]0;title\\x07\n"
    for batch in "abc":
        lines = [f"{batch} {number:03} of this batch\n" for number in range(50)]
        with log.open("a") as file:
            file.writelines(lines)
        standin.wait_for(lambda: log.stat().st_size == 0 and not log.with_suffix(".log.next").exists())
        assert [follower.stdout.readline() for _ in lines] == lines
    assert sorted(path.name for path in log.parent.glob("codex.log*")) == ["codex.log", "codex.log.1", "codex.log.2"]
    assert standin.abg("logs", "--codex", "-n51").stdout == "".join(["b 049 of this batch\n", *lines])
    assert "started for" in standin.abg("logs", "--lines=100").stdout
    assert "--help" in refusal(standin.abg("logs", "-n", "many", check=False))


def test_resume_says_what_is_missing_and_finds_a_session_from_before(standin):
    nothing = standin.abg("resume", check=False)
    assert nothing.returncode == 1 and [line[0] for line in nothing.stdout.splitlines()] == ["#", "#"]
    assert "no Codex thread" in refusal(standin.abg("resume", "codex", check=False))
    assert "--help" in refusal(standin.abg("resume", "gemini", check=False))
    sessions = standin.claude_home / "projects" / re.sub(r"\W|_", "-", str(standin.project))
    sessions.mkdir(parents=True)
    older, newer = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "21")
    for at, name in enumerate((older, newer, "agent-notes")):
        (sessions / f"{name}.jsonl").touch()
        os.utime(sessions / f"{name}.jsonl", (at, at))
    assert standin.abg("resume").stdout.startswith(f"abg claude --resume {newer}\n#")
    standin.abg("start")
    assert "no Claude Code session" in refusal(standin.abg("resume", "claude", "--pair", "other", check=False))


def test_version_and_completion_in_bash(standin):
    assert standin.abg("-v").stdout == standin.abg("--version").stdout == f"agentbridge v{__version__}\n"
    standin.abg("start", "--pair", "review")
    shell = standin.terminal("bash", "--norc", env={"PS1": "ready> "})
    shell.send('eval "$(abg --show-completion)"; echo loaded$?\r')
    shell.wait_for("loaded0")
    shell.send("abg --pair rev\twatchd\t--dry\t")
    shell.wait_for("abg --pair review watchdog --dry-run")


def test_help_and_usage_errors_read_well(sandbox):
    shown = sandbox.abg("help", "logs").stdout
    assert "--follow" in shown and "<bool>" not in shown
    assert "claude|codex|NAME'. See `abg send --help`." in refusal(sandbox.abg("send", check=False))
    assert "Put `--` before" in refusal(sandbox.abg("send", "codex", "- first\n- second", check=False))
    assert "empty" in refusal(sandbox.abg("bind", "", check=False))


def test_closed_streams_and_a_narrow_encoding_give_no_traceback(standin):
    standin.abg("send", "claude", "--", "- caf\u00e9 \u2603")
    assert "- caf? ?" in standin.abg("history", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "empty" in refusal(standin.run("sh", "-c", "abg send codex - <&-", check=False))
    assert standin.run("sh", "-c", "abg status >&-").stderr == ""


def test_a_start_reports_a_broken_config_with_its_line(standin):
    (standin.project / ".agentbridge").mkdir()
    (standin.project / ".agentbridge/config.json").write_text('{\n"budget": oops}')
    assert "config.json: line 2" in standin.abg("start").stderr


def test_ctrl_c_during_the_imports_ends_quietly(sandbox):
    interrupt = "lambda event, about: event == 'import' and about[0] == 'msgspec' and signal.raise_signal(2)"
    start = f"import signal, sys, agentbridge_entry; sys.addaudithook({interrupt}); agentbridge_entry.main()"
    ended = sandbox.run(sys.executable, "-c", start, "status", check=False)
    assert (ended.returncode, ended.stderr) == (130, "")
