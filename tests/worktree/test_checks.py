import os
import shutil
import signal
import sys
import tempfile

import anyio
import pytest

from bridge.worktree.checks import run_check
from tests.harness import wait_for

# `set -m` or `timeout` would do the same: a child in a process group of its own.
LEAVER = "import os, time; os.setpgid(0, 0); open('up', 'w'); time.sleep(600)"
FORKS = f'sleep 600 & "{sys.executable}" -c "{LEAVER}" &'
UNTIL_UP = "until [ -e up ]; do sleep 0.01; done"


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.real)], ids=["plain", "sandboxed"])
def sandboxed(request, sandbox):
    if request.param:
        request.getfixturevalue("codex")
    return request.param


@pytest.fixture
def codex(sandbox):
    sandbox.use_real_codex()
    probe = sandbox.run("codex", "sandbox", "--", "true", check=False)
    if probe.returncode and "bwrap" in probe.stderr:
        pytest.skip(f"this system does not let Codex's sandbox work: {probe.stderr}")


def check(sandbox, command, sandboxed=False, **options):
    defaults = {"timeout_seconds": 60, "environ": sandbox.env}
    return run_check(command, str(sandbox.project), sandboxed=sandboxed, **(defaults | options))


def run(*args, **options):
    return anyio.run(lambda: check(*args, **options))


def all_ended(sandbox):
    """And Codex's sandbox left none of its mount points in the tree."""
    return wait_for(lambda: not sandbox.processes()) and os.listdir(sandbox.project) == ["up"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo \"it's\" $SHELL; cat; printf '\\377' >&2", ("passed", 0, "it's /bin/sh\n\ufffd")),
        ("echo 'bwrap: no namespace'; exit 1", ("failed", 1, "bwrap: no namespace\n")),
        ("kill -9 $$", ("failed", 137, "")),
    ],
)
def test_outcomes(sandbox, sandboxed, command, expected):
    assert run(sandbox, command, sandboxed)[:3] == expected


def test_a_check_gets_only_the_given_environment(sandbox, monkeypatch):
    monkeypatch.setenv("SECRET", "x")
    assert run(sandbox, "echo ${SECRET-none} $HOME").output == f"none {sandbox.home}\n"


def test_long_output_keeps_both_ends_and_counts_the_rest(sandbox):
    output = run(sandbox, "echo first; yes | head -c 20000000; echo last").output
    assert output.startswith("first\ny\n") and output.endswith("y\nlast\n")
    assert len(output) < 33_000 and f"{20_000_011 - 32 * 1024} bytes of output cut" in output


@pytest.mark.parametrize("command", ["sleep 600", "yes"])
def test_a_check_that_hangs_or_floods_times_out(sandbox, command):
    result = run(sandbox, command, timeout_seconds=0.2)
    assert result[:2] == ("timeout", None) and result.output.endswith("stopped after 0.2 seconds.]")
    assert len(result.output) < 33_000 and not sandbox.processes()


def test_what_a_check_forked_ends_with_it(sandbox, sandboxed):
    assert run(sandbox, f"{FORKS} {UNTIL_UP}", sandboxed).outcome == "passed"
    assert all_ended(sandbox)


def test_a_child_that_ignores_sigterm_is_killed(sandbox):
    assert run(sandbox, "trap '' TERM; sleep 600 &").outcome == "passed"
    assert not sandbox.processes()


def test_cancelling_ends_the_check(sandbox, sandboxed):
    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(check, sandbox, f"{FORKS} wait", sandboxed)
            await anyio.to_thread.run_sync(wait_for, (sandbox.project / "up").exists)
            group.cancel_scope.cancel()

    anyio.run(main)
    assert all_ended(sandbox)


def test_the_check_ends_when_its_caller_is_killed(sandbox, sandboxed):
    script = (
        "import anyio, os, sys; from bridge.worktree.checks import run_check; anyio.run(lambda: run_check("
        f"sys.argv[1], '.', timeout_seconds=600, sandboxed={sandboxed}, environ=os.environ))"
    )
    caller = sandbox.spawn(sys.executable, "-c", script, f"{FORKS} wait")
    wait_for((sandbox.project / "up").exists)
    caller.kill()
    assert all_ended(sandbox)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_its_supervisor_ends_the_check(sandbox, number):
    assert run(sandbox, f"{FORKS} {UNTIL_UP}; kill -{number:d} $PPID; wait").outcome == "failed"
    assert all_ended(sandbox)


def test_a_stopped_check_has_not_passed_though_it_exits_cleanly(sandbox):
    result = run(sandbox, "trap 'exit 0' TERM; kill $PPID; while :; do sleep 0.01; done")
    assert result[:2] == ("failed", 128 + signal.SIGTERM)


@pytest.mark.real
@pytest.mark.usefixtures("codex")
def test_the_sandbox_allows_writes_only_in_the_tree_whatever_the_project_configures(sandbox):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:  # /tmp is writable in the sandbox.
        (sandbox.project / ".codex").mkdir()
        widened = f'[sandbox_workspace_write]\nwritable_roots = ["{outside}"]\n'
        (sandbox.project / ".codex/config.toml").write_text(widened)
        command = f"touch inside && touch {outside}/x"
        assert run(sandbox, command, sandboxed=True).outcome == "failed"
        assert (sandbox.project / "inside").exists() and os.listdir(outside) == []
        assert run(sandbox, command, sandboxed=False).outcome == "passed"


@pytest.mark.real
@pytest.mark.usefixtures("codex")
@pytest.mark.skipif(not shutil.which("unshare"), reason="needs Linux namespaces")
def test_a_system_that_forbids_namespaces_makes_the_sandbox_unavailable(sandbox):
    (sandbox.bin / "codex").rename(sandbox.bin / "real-codex")
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec real-codex "$@"'  # In a private namespace.
    (sandbox.bin / "codex").write_text(f"#!/bin/sh\nexec unshare -r sh -c '{forbid}' - \"$@\"\n")
    (sandbox.bin / "codex").chmod(0o755)
    result = run(sandbox, "touch ran", sandboxed=True)
    assert result[:2] == ("unavailable", None) and not (sandbox.project / "ran").exists()
    assert "bwrap" in result.output and "--unsandboxed" in result.output


def test_without_codex_the_sandbox_is_unavailable(sandbox):
    result = run(sandbox, "true", sandboxed=True)
    assert result.outcome == "unavailable" and "not on PATH" in result.output and "--unsandboxed" in result.output


def test_a_missing_directory_is_no_failing_check(sandbox):
    sandbox.project.rmdir()
    result = run(sandbox, "true")
    assert result.outcome == "unavailable" and str(sandbox.project) in result.output
