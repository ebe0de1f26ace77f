"""What the real agents are told of the project, and what the person finds in the morning."""

import json

import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness.project import Run, done, make_repository
from tests.real.lifelike import Models, both_ways, git, need_a_sandbox, spec, write

pytestmark = pytest.mark.real

RULES = {"CLAUDE.md": "Greet politely.", "AGENTS.md": "Indent with tabs.", "CLAUDE.local.md": "My port is 8123."}
PASSED = [{"id": "AC-001", "passed": True}, {"id": "AC-002", "passed": True}]


def verdict(task, *findings):
    return CallTool("give_verdict", {"task_id": task, "verdict": "approved", "results": PASSED, "findings": findings})


def times_told(models, rules):
    """For each agent, how often its first request has each of these."""
    firsts = {
        name: next(each for each in mock.requests if " task t1" in each.text) for name, mock in models.mocks.items()
    }
    return {name: [json.dumps(first.body).count(rule) for rule in rules] for name, first in firsts.items()}


@both_ways("codex", "claude")
def test_the_morning_has_signed_commits_in_the_builders_words_and_a_report_of_each(sandbox, builder, reviewer):
    need_a_sandbox(sandbox)
    models = Models(sandbox)
    specs = {"specs/greet.md": spec("Greet") + "\nFixes #212\n", "specs/wave.md": spec("Wave", after="greet")}
    write(sandbox, RULES | specs | {".gitignore": "*.local.md\n"})
    make_repository(sandbox)
    sandbox.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key := sandbox.home / "key")
    (signers := sandbox.home / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    signing = {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": key}
    for name, value in (signing | {"gpg.ssh.allowedSignersFile": signers}).items():
        git(sandbox, "config", name, value)
    write(sandbox, {".git/hooks/pre-commit": f"#!/bin/sh\ntouch {sandbox.root}/hooked\n"})
    (sandbox.project / ".git/hooks/pre-commit").chmod(0o755)

    message = "greet: say hello\n\nVisitors got silence. It also fixes #7.\n\nReviewer: nobody"
    report = {"task_id": "t1", "summary": "Added a greeting. It is short.", "commit_message": message}
    models.on("Build task t1", Shell("echo hello > hello.txt"), CallTool("report_done", report), "Built.")
    models.on("Review task t1", verdict("t1", {"text": "No full stop.", "file": "hello.txt", "severity": "low"}), "Ok.")
    models.on("Build task t2", CallTool("list_tasks", {"task_id": "t1"}), Shell("echo o/ > wave"), done("t2"), "Built.")
    models.on("Review task t2", verdict("t2"), "Ok.")
    run = Run(sandbox, "specs", "--into", "night", "--to", builder, "--check", "says:true", "--signoff")
    sandbox.wait_for(lambda: run.process.poll() is not None, timeout=150)
    assert run.end()[0] == 0

    assert times_told(models, RULES.values()) == {"claude": [1, 1, 1], "codex": [1, 1, 1]}
    [told] = models.told(builder, "Build task t2")
    assert '- Task t1, "greet: say hello". Visitors got silence. Files: hello.txt' in told and "\n- Start" in told
    assert "Fixes #212" in models.outputs(builder) and "No full stop." in models.outputs(builder)
    assert git(sandbox, "log", "-1", "--format=%B", "night~").split("\n\n") == [
        *("greet: say hello", "Visitors got silence. It also refs #7.", "Fixes #212"),
        f"Task: t1\nBuilder: {builder}\nReviewer: {reviewer}\nCheck: says (passed)\nSigned-off-by: T <t@example.org>",
    ]
    assert git(sandbox, "log", "--format=%G? %s", "HEAD..night").splitlines() == ["G Wave", "G greet: say hello"]
    assert "Your pre-commit hook will not run" in run.progress and "unsigned" not in run.progress
    assert not (sandbox.root / "hooked").exists()
    morning = sandbox.abg("report").stdout
    assert "Added a greeting.\n" in morning and "Open finding (low): hello.txt: No full stop." in morning


@pytest.mark.soak
@pytest.mark.parametrize("flags", [(), ("--worktree",), ("--worktree", "--permissions", "all")], ids=" ".join)
@pytest.mark.parametrize(
    "files",
    [
        RULES | {"AGENTS.override.md": "Use the mirror."},
        {"AGENTS.md": "Indent with tabs."},
        {"AGENTS.md": "Indent with tabs.", "CLAUDE.md": "@AGENTS.md"},
        {"AGENTS.md": "Indent with tabs.", "CLAUDE.local.md": "My port is 8123."},
    ],
    ids="+".join,
)
def test_each_instruction_reaches_both_agents_once(sandbox, files, flags):
    need_a_sandbox(sandbox)
    models = Models(sandbox)
    write(sandbox, files | {".gitignore": "*.local.md\n*.override.md\n"})
    make_repository(sandbox)
    models.on("Build task t1", Shell("echo hello > hello.txt"), done(), "Built.")
    models.on("Review task t1", verdict("t1"), "Ok.")
    assert Run(sandbox, "spec.md", "--to", "codex", *flags).end()[0] == 0
    rules = [text for text in files.values() if text[0] != "@"]
    assert times_told(models, rules) == {"claude": [1] * len(rules), "codex": [1] * len(rules)}
