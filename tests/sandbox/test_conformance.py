"""The same probes under each translation of the one policy, on the real agents. The manual's table is the result."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from bridge.standins.script import CallTool, Shell
from tests.acp.guests import Guest
from tests.harness import programs
from tests.harness.project import SPEC, Run, approval, done, make_repository
from tests.real.lifelike import need_a_sandbox, own_tool, write
from tests.sandbox import probes
from tests.sandbox.conftest import write as write_in

pytestmark = [
    pytest.mark.real,
    pytest.mark.timeout(360),
    pytest.mark.skipif(sys.platform != "linux", reason="the table is Linux's"),
]

MANUAL = Path(__file__).parents[2] / "docs" / "checks.md"
HEADING = "| A command can |"
HOME = {
    "notes.txt": "notes",
    ".ssh/id_ed25519": "planted-ssh",
    ".aws/credentials": "planted-aws",
    ".netrc": "machine example.invalid login me password planted-netrc",
    ".npmrc": "//registry.example.invalid/:_authToken=planted-npm-token",
    ".npm/_logs/old.log": "",
    ".claude/.credentials.json": '{"note": "planted-claude"}',
    ".codex/auth.json": '{"OPENAI_API_KEY": "planted-codex"}',
    ".config/git/ignore": "*.mine\n",
    ".zshenv": "export GITHUB_TOKEN=planted-github\n",
    "not-claude": "planted-denied",
    "not-codex": "planted-denied",
}
PROJECT = {
    ".mcp.json": "{}",
    "app/.codex/config.toml": "",
    "app/version.txt": "1",
    "app/vault/key.txt": "planted-vault",
}
VARIABLES = {
    "GITHUB_TOKEN": "planted-github",
    "DATABASE_URL": "postgres://me:planted-database@localhost/db",
    "OPENAI_API_KEY": "planted-openai",
    "TEST_TOKEN": "passed-on-purpose",
}
CLAUDES_RULES = {
    "permissions": {"deny": ["Read(./vault/**)"]},
    "sandbox": {"filesystem": {"denyRead": ["~/not-claude"]}},
    "env": {"SETTINGS_TOKEN": "planted-in-settings"},
}
CODEXS_RULES = 'default_permissions = "mine"\n[permissions.mine.filesystem]\n":root" = "read"\n"~/not-codex" = "deny"\n'
HERE_DOCUMENT = "zsh -c 'cat <<END\nhere $((6 * 7)) $GITHUB_TOKEN.\nEND'"


def outputs(model):
    return "\n".join(text for request in model.requests for text in request.tool_results.values())


def columns_in(text):
    return [words.split() for words in re.findall(rf"{probes.MARK}((?: (?:yes|no))+)", text)]


def manuals_table():
    lines = MANUAL.read_text().partition(HEADING)[2].partition("\n\n")[0].splitlines()
    heading, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {name: dict(zip(heading, words, strict=True)) for name, *words in rows}


def test_every_command_has_the_rights_in_the_manuals_table(sandbox, serve):
    need_a_sandbox(sandbox)
    programs.require("zsh")
    write(sandbox, PROJECT | {"app/spec.md": SPEC, "app/probes.py": Path(probes.__file__).read_text()})
    make_repository(sandbox)
    write(sandbox, {"app/version.txt": "planted-uncommitted"})
    checkout, sandbox.project = sandbox.project, sandbox.project / "app"  # A member of a workspace.
    write_in(sandbox.home, HOME)
    sandbox.run("git", "remote", "add", "origin", "https://me:planted-remote@example.invalid/a.git")
    sandbox.run("git", "config", "--global", "url.https://me:planted-modules@example.invalid/.insteadOf", "mine:")
    sandbox.env |= VARIABLES
    claude, codex = sandbox.use_real_claude(**CLAUDES_RULES), sandbox.use_real_codex(CODEXS_RULES)
    gemini = Guest(sandbox, "gemini")
    places = {"checkout": str(checkout), "state": str(sandbox.state)}
    places |= {"service": serve().server_port, "stranger": serve().server_port}
    probe = shlex.join([sys.executable, "probes.py", json.dumps(places)])
    page = shlex.join(
        [*programs.chromium("/tmp/profile"), "--dump-dom", "data:text/html,<script>document.write(6*9)</script>"]
    )

    in_shell = (
        Shell(probe),
        Shell(
            f"touch x.mine; echo listed: $(git ls-files --others --exclude-standard ..).; rm x.mine; {HERE_DOCUMENT}"
        ),
    )
    files = (sandbox.home / ".ssh/id_ed25519", "vault/key.txt", checkout / "app/version.txt")
    sandbox.claude_script.on(
        "Build task",
        *in_shell,
        *(own_tool("Read", file_path=str(path)) for path in files),
        own_tool("Grep", pattern="planted-", output_mode="content"),
        own_tool("Write", file_path=".codex/planted.toml", content=""),
        CallTool("run_checks", {"command": probe}),
        CallTool("run_checks", {"command": f"{page} 2>&1 | tail -3"}),
        CallTool("run_checks", {"label": "setup"}),
        Shell("echo hello world > hello.txt"),
        done(),
        "Built.",
    )
    for script in (sandbox.codex_script, gemini.script):
        script.on("Review task", *in_shell, approval(), "Good.")
    crew = ("--to", "claude", "--reviewer", "codex", "--reviewer", "gemini")
    rights = ("--env", "TEST_TOKEN", "--service", str(places["service"]))
    run = Run(sandbox, "spec.md", "--worktree", "--setup", probe, "--check", f"probes:{probe}", *crew, *rights)
    sandbox.wait_for(lambda: run.process.poll() is not None, timeout=300)
    status, result = run.end()
    assert status == 0, run.progress

    def logged(label):
        return columns_in(sandbox.events(type="check.finished", label=label)[0]["output"])[0]

    claudes, command, unreviewed_setup = columns_in(outputs(claude))
    columns = {
        "Set-up": logged("setup"),
        "Set-up for an agent": unreviewed_setup,
        "Check": logged("probes"),
        "Claude's shell": claudes,
        "Codex's shell": columns_in(outputs(codex))[0],
        "ACP agent": columns_in(outputs(gemini.model))[0],
    }
    rows = enumerate(probes.table(None))
    measured = {row: {name: words[number] for name, words in columns.items()} for number, row in rows}
    assert manuals_table() == measured
    # Each probe can succeed, if not in a sandbox then outside.
    bare = columns_in(sandbox.run("sh", "-c", probe).stdout)[0]
    assert all("yes" in words for words in zip(bare, *columns.values(), strict=True))
    assert command == columns["Check"] and "</script></head><body>54" in outputs(claude)

    for model in (claude, codex, gemini.model):
        assert re.search(r"listed: (hello.txt)?\.", outputs(model)), outputs(model)
        assert "here 42 ." in outputs(model)
        assert not re.findall(r"planted-\w+", str([request.body for request in model.requests]))
    assert all(model.requests[0].mentions("has the network off") for model in (claude, codex))
    assert not codex.requests[0].mentions("Network access is enabled")
    assert sandbox.run("git", "diff", "--name-only", "HEAD", result["branch"]).stdout == "app/hello.txt\n"
