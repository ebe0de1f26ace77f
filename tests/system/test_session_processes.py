"""A headless session's real processes. Each is found by this test's own pair directory, so no other is in reach."""

import shlex
import subprocess
import sys

import anyio
import pytest

from bridge.standins.script import Shell
from bridge.system import roster, session_processes
from store.pairs import pair_at, register
from tests.admin.support import alive, checks

# It names three that outlive it: a child, one in a new session with no environment, and an orphan in a new session.
AGENT = """
import subprocess, sys, time
sleep = [sys.executable, "-S", "-c", "import time; time.sleep(100)"]
start = f"import subprocess as s; print(s.Popen({sleep}, start_new_session=True, stdout=s.DEVNULL).pid)"
orphan = int(subprocess.check_output([sys.executable, "-S", "-c", start]))
print(subprocess.Popen(sleep).pid, subprocess.Popen(sleep, env={}, start_new_session=True).pid, orphan, flush=True)
time.sleep(100)
"""


def test_a_session_ends_whole_by_its_block_its_successor_the_next_daemon_or_abg_kill(standin):
    register(pair := pair_at(str(standin.project), "main", str(standin.state)))

    def session(name):
        return session_processes.running(pair, name, [sys.executable, "-S", "-c", AGENT], env=standin.env)

    async def pids_of(process):
        return [process.pid, *map(int, (await process.stdout.receive()).split())]

    async def story():
        async with session("claude_t1") as process:
            first = await pids_of(process)
            with anyio.CancelScope() as scope:
                async with session("claude_t2") as process:
                    second = await pids_of(process)
                    scope.cancel()
                    await anyio.sleep_forever()
            assert all(map(alive, first)) and not any(map(alive, second))
            async with session("claude_t1") as process:
                successor = await pids_of(process)
                assert not any(map(alive, first))
                assert str(process.pid) in checks(standin)["stray processes"]["detail"]
                standin.abg("start")
                standin.wait_for(lambda: not any(map(alive, successor)))
        async with session("codex-t3") as process:
            last = await pids_of(process)
            standin.abg("kill")
            assert not any(map(alive, last))

    anyio.run(story)
    assert not roster.members(pair, "session")


@pytest.mark.real
@pytest.mark.parametrize(
    "argv",
    [["claude", "--allowedTools=Bash", "-p"], ["codex", "exec", "--skip-git-repo-check", "-s", "danger-full-access"]],
    ids=lambda argv: argv[0],
)
def test_a_server_that_a_real_agent_detaches_ends_with_its_session(sandbox, argv):
    sandbox.use_real_claude()
    sandbox.use_real_codex()
    register(pair := pair_at(str(sandbox.project), "main", str(sandbox.state)))
    detach = "import subprocess as s; print(s.Popen(['sleep', '100'], start_new_session=True, stdout=s.DEVNULL).pid)"
    gate = sandbox.gate()
    for script in (sandbox.claude_script, sandbox.codex_script):
        script.on("serve it", Shell(f"{shlex.join([sys.executable, '-c', detach])} >pid 2>&1"), gate, "Serving.")

    async def story():
        options = {"env": sandbox.env, "cwd": sandbox.project, "stdin": subprocess.DEVNULL}
        async with session_processes.running(pair, "t1", [*argv, "serve it"], **options):
            sandbox.wait_for(gate.reached)
            assert alive(server := int((sandbox.project / "pid").read_text()))
        assert not alive(server)

    anyio.run(story)
