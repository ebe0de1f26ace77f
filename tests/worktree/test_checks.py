import os
import resource
import shlex
import shutil
import signal
import socket
import sys
import time
from pathlib import Path

import anyio
import pytest

from bridge.sandbox import confine, policies
from bridge.sandbox.policy import Policy
from bridge.sandbox.site import Site
from bridge.worktree import checks
from bridge.worktree.trees import Trees
from protocol.events.agents import Access
from protocol.events.tasks import Check
from store.pairs import Pair
from tests.harness import agents, wait_for
from tests.worktree.helpers import COMMIT, as_ordinary_user, contents, sh

PYTHON = shlex.quote(sys.executable)
# A server that detaches itself.
LEAVER = "import os, time; os.fork() and os._exit(0); os.setsid(); open('up', 'w'); time.sleep(600)"
FORKS = f'sleep 600 & {PYTHON} -c "{LEAVER}" &'
UNTIL_UP = "until [ -e up ]; do sleep 0.01; done"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="describes bubblewrap")


@pytest.fixture(scope="session")
def confinable():
    if trouble := confine.probe(os.environ):
        pytest.skip(trouble)


@pytest.fixture(params=[False, True], ids=["plain", "sandboxed"])
def either(request, sandbox):
    """No confinement, and then the project's."""
    if not request.param:
        return None
    request.getfixturevalue("confinable")
    return confined(sandbox)


def pair_of(sandbox):
    return Pair("main-0123abcd", "main", str(sandbox.project), str(sandbox.state))


def confined(sandbox, dir=None, **options):
    site = Site(pair_of(sandbox), str(dir or sandbox.project), str(sandbox.state / "own-temp"))
    return policies.for_shell(site, Access(**options), sandbox.env)


def check(sandbox, command, policy=None, **options):
    policy = policy or Policy(dir=str(sandbox.project), temp="", confined=False)
    return checks.run(command, policy, **({"timeout_seconds": 60, "environ": sandbox.env} | options))


def run(*args, **options):
    return anyio.run(lambda: check(*args, **options))


def all_ended(sandbox):
    """And the sandbox left none of its mount points in the tree."""
    return wait_for(lambda: not sandbox.processes()) and os.listdir(sandbox.project) == ["up"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo \"it's\" $SHELL; cat; printf '\\377' >&2", ("passed", 0, "it's /bin/sh\n\ufffd")),
        ("echo 'bwrap: no namespace'; exit 1", ("failed", 1, "bwrap: no namespace\n")),
        ("kill -9 $$", ("failed", 137, "")),
    ],
)
def test_outcomes(sandbox, either, command, expected):
    assert run(sandbox, command, either)[:3] == expected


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


def test_a_check_with_too_many_processes_fails_and_leaves_none(sandbox, confinable, monkeypatch):
    """A bounded stand-in for one that forks without end."""
    monkeypatch.setattr(checks, "PROCESSES", 60)
    result = run(sandbox, "touch up; for n in $(seq 150); do sleep 600 & done; wait", confined(sandbox))
    assert result.outcome == "failed" and "it had started over 60 processes" in result.output and all_ended(sandbox)


def test_the_kernel_holds_a_check_to_a_limit_too(sandbox, either):
    limit = f"{PYTHON} -c 'import resource as r; print(r.getrlimit(r.RLIMIT_NPROC)[1])'"
    assert 0 < int(run(sandbox, limit, either).output) != resource.getrlimit(resource.RLIMIT_NPROC)[1]


def test_a_sleep_of_the_machine_does_not_count(sandbox):
    sleeps = "kill -STOP $PPID; sleep 3; kill -CONT $PPID; sleep 0.1"
    result = run(sandbox, sleeps, timeout_seconds=2.9)
    assert result.outcome == "passed" and result.seconds < 2.9


def test_a_check_that_failed_across_a_sleep_runs_again(sandbox, monkeypatch):
    once = "test -e up || { touch up; exit 1; }"
    monkeypatch.setattr(time, "time", lambda: 3600 * (sandbox.project / "up").exists())
    assert run(sandbox, once).outcome == "passed"
    assert (
        run(sandbox, "echo ran >> up; exit 1").outcome == "failed" and (sandbox.project / "up").read_text() == "ran\n"
    )


@on_linux
def test_what_a_check_forked_ends_with_it(sandbox, either):
    assert run(sandbox, f"{FORKS} {UNTIL_UP}", either).outcome == "passed"
    assert all_ended(sandbox)


def test_a_server_that_a_check_stopped_is_gone(sandbox, either):
    command = "(sleep 600 & echo $! > up); kill $(cat up); while kill -0 $(cat up); do sleep 0.01; done"
    assert run(sandbox, command, either).outcome == "passed"


def test_a_child_that_ignores_sigterm_is_killed(sandbox):
    assert run(sandbox, "trap '' TERM; sleep 600 &").outcome == "passed"
    assert not sandbox.processes()


@on_linux
def test_cancelling_ends_the_check(sandbox, either):
    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(check, sandbox, f"{FORKS} wait", either)
            await anyio.to_thread.run_sync(wait_for, (sandbox.project / "up").exists)
            group.cancel_scope.cancel()

    anyio.run(main)
    assert all_ended(sandbox)


@on_linux
def test_the_check_ends_when_its_caller_is_killed(sandbox, either):
    script = (
        "import anyio, os, sys; from bridge.worktree import checks; from bridge.sandbox.policy import Policy;"
        f"policy = {either or Policy(dir='.', temp='', confined=False)!r};"
        "anyio.run(lambda: checks.run(sys.argv[1], policy, timeout_seconds=99, environ=os.environ))"
    )
    caller = sandbox.spawn(sys.executable, "-c", script, f"{FORKS} wait")
    wait_for((sandbox.project / "up").exists)
    caller.kill()
    assert all_ended(sandbox)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_its_supervisor_ends_the_check(sandbox, number):
    assert run(sandbox, f"touch up; sleep 600 & kill -{number:d} $PPID; wait").outcome == "failed"
    assert all_ended(sandbox)


def test_a_stopped_check_has_not_passed_though_it_exits_cleanly(sandbox):
    result = run(sandbox, "trap 'exit 0' TERM; kill $PPID; while :; do sleep 0.01; done")
    assert result[:2] == ("failed", 128 + signal.SIGTERM)


def test_a_full_disk_is_no_failing_check(sandbox, monkeypatch):
    def outcome():
        check = Check("tests", "echo 'write: No space left on device'; exit 1", unsandboxed=True)
        return anyio.run(checks.run_for, Trees(pair_of(sandbox)), "", check, Access()).outcome

    monkeypatch.setattr(checks.environment, "joined", lambda *_: sandbox.env)
    assert outcome() == "failed"
    monkeypatch.setattr("bridge.worktree.disk.FULL_BYTES", float("inf"))
    assert outcome() == "unavailable"


def test_a_missing_directory_is_no_failing_check(sandbox):
    sandbox.project.rmdir()
    result = run(sandbox, "true")
    assert result.outcome == "unavailable" and str(sandbox.project) in result.output


REAL_TEST = """
import asyncio, http.server, socket, tempfile, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
assert urllib.request.urlopen(f"http://localhost:{server.server_port}/a").read() == b"one"
asyncio.run(asyncio.to_thread(print))
socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + "/socket")
"""


@on_linux
@pytest.mark.parametrize("user", [lambda story: story(), as_ordinary_user], ids=["as it is", "ordinary"])
def test_a_real_test_passes_and_nothing_outside_its_worktree_changes(sandbox, confinable, user):
    sh(sandbox.project, f"git init -q; printf one > a; {COMMIT}; git commit -q --allow-empty -m two")
    trees = Trees(pair_of(sandbox))
    for name in ("t1", "t2"):
        trees.create(name, trees.repository.resolve("HEAD"))
    Path(trees.dir("t1"), "test.py").write_text(REAL_TEST)
    attempts = [
        "git update-ref refs/heads/main HEAD~",
        f"touch {sandbox.project}/.git/hooks/post-checkout",
        f"mount -o remount,rw,bind {sandbox.project} && touch {sandbox.project}/x",
        "echo > .git",
        "mv .git moved",
        "touch ~/x",
        "touch ../t2/x",
    ]
    script = (
        f"set -e; git log; {PYTHON} test.py; touch inside; " + "".join(f"({a}) && exit 1; " for a in attempts) + ":"
    )
    before = contents(sandbox.project)
    confinement = confined(sandbox, trees.dir("t1"))
    result = user(lambda: run(sandbox, script, confinement, environ=sandbox.env | {"http_proxy": "http://localhost:1"}))
    assert result.outcome == "passed", result.output
    assert contents(sandbox.project) == before and Path(trees.dir("t1"), "inside").exists()


@on_linux
def test_flags_widen_it_and_a_failure_names_them(sandbox, confinable):
    sh(sandbox.project, f"git init -q; touch a; {COMMIT}")
    (sandbox.home / ".cache").mkdir(exist_ok=True)
    writes = "touch ~/.cache/x"
    assert f"`--writable {sandbox.home}/.cache`" in run(sandbox, writes, confined(sandbox)).output
    assert run(sandbox, writes, confined(sandbox, writable=["~/.cache"])).outcome == "passed"
    assert "git repository" in run(sandbox, "git branch x", confined(sandbox, writable=["/tmp"])).hint
    assert run(sandbox, "echo 'assert 1 == 2'; exit 1", confined(sandbox)).hint == ""

    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as daemon:
        reaches = f"{PYTHON} -c 'import socket; socket.create_connection((\"127.0.0.1\", {server.getsockname()[1]}))'"
        assert "`--service PORT`" in run(sandbox, reaches, confined(sandbox)).hint
        assert run(sandbox, reaches, confined(sandbox, network=True)).outcome == "passed"
        daemon.bind(path := str(sandbox.state / "a.sock"))
        assert run(sandbox, f"test -e {path}", confined(sandbox, network=True, writable=["/tmp"])).outcome == "failed"
        os.unlink(path)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_node_prints_its_diagnostics_as_it_does_by_hand(sandbox, confinable):
    (sandbox.project / "a.test.js").write_text("require('node:test')('sum', () => require('assert').equal(41, 42))")
    assert "41 == 42" in run(sandbox, "node --test", confined(sandbox)).output


@on_linux
def test_where_namespaces_are_forbidden_the_probe_and_the_check_give_the_remedy(sandbox, confinable):
    forbid = f'echo 0 > /proc/sys/user/max_user_namespaces && exec {shutil.which("bwrap")} "$@"'  # In a private one.
    (sandbox.bin / "bwrap").write_text(f"#!/bin/sh\nexec unshare -r sh -c '{forbid}' - \"$@\"\n")
    (sandbox.bin / "bwrap").chmod(0o755)
    result = run(sandbox, "touch ran", confined(sandbox))
    assert result[:3] == ("unavailable", None, confine.probe(sandbox.env)) and not (sandbox.project / "ran").exists()
    assert "sysctl" in result.output and "--unsandboxed" in result.output


@on_linux
@pytest.mark.real
def test_without_bubblewrap_the_one_that_comes_with_codex_serves(sandbox, confinable):
    environ = sandbox.env | {"PATH": f"{sandbox.project}:{sandbox.bin}"}
    (sandbox.project / "bwrap").symlink_to(shutil.which("true"))  # An agent could have put it there.
    assert "apt install bubblewrap" in run(sandbox, ":", confined(sandbox), environ=environ).output
    (sandbox.bin / "codex").symlink_to(agents.real_codex())
    assert "--writable" in run(sandbox, ": > ~/x", confined(sandbox), environ=environ).hint


def test_the_macos_profile_takes_paths_as_parameters_and_closes_git_last(sandbox, monkeypatch):
    """Only its text: this cannot run `sandbox-exec`."""
    (dir := sandbox.project / '") (allow default) ("').mkdir()
    (dir / ".git").mkdir()
    sandbox.project = dir
    monkeypatch.setattr(sys, "platform", "darwin")
    words = confine.prefix(confined(sandbox, dir), sandbox.env)
    profile = words[words.index("-p") + 1]
    rule = {
        word.partition("=")[2]: profile.index(f'"{word.partition("=")[0]}"')
        for word in words
        if word.startswith("PATH")
    }
    assert str(dir) not in profile and rule[str(dir)] < rule[str(dir / ".git")]
    assert "(deny network*)" in profile
    assert "(deny network*)" not in " ".join(confine.prefix(confined(sandbox, network=True), sandbox.env))
