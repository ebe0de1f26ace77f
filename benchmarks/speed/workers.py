"""A backlog on four workers against one, through a real hub. The agents are stand-ins of fixed time.

All the machines are directories of this one, and share its cores. So the figure is a floor for separate machines.
"""

import contextlib
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator

from benchmarks.speed.backlog import BUILD_SECONDS, CHECK_SECONDS, REVIEW_SECONDS, follow, write_backlog
from benchmarks.speed.table import Row
from bridge.standins.stage import Stage
from bridge.system import environment

TASKS, WORKERS, JOBS_EACH = 40, 4, 2


@contextlib.contextmanager
def hub(home: Stage) -> Iterator[None]:
    if not (server := shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")):
        raise SystemExit("The benchmark of workers needs nats-server on PATH.")
    os.symlink(server, os.path.join(home.directory("bin"), "nats-server"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home.abg("hub", "start", "--listen", f"127.0.0.1:{port}")
    try:
        yield
    finally:
        home.abg("hub", "stop")


@contextlib.contextmanager
def worker(home: Stage, name: str) -> Iterator[None]:
    """Its stand-ins follow home's scripts."""
    stage = Stage(os.path.join(home.root, name))
    for script, theirs in ((home.script, stage.script), (home.claude_script, stage.claude_script)):
        shutil.copy(script.path, theirs.path)
    command = environment.abg_command("worker", "join", "-", "--jobs", str(JOBS_EACH), "--permissions", "all")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=stage.env, cwd=stage.root, text=True, **pipes) as process:
        try:
            process.stdin.write(home.abg("hub", "invite", name))
            process.stdin.close()
            if not any("Joined" in line for line in process.stderr):
                raise SystemExit(f"The worker {name} did not join.")
            yield
        finally:
            process.terminate()
            process.stderr.read()


def seconds_on(root: str, workers: int, tasks: int) -> float:
    with Stage(root) as home, hub(home), contextlib.ExitStack() as fleet:
        write_backlog(home.project, (home.script, home.claude_script), tasks, BUILD_SECONDS, REVIEW_SECONDS)
        home.commit_all()
        for number in range(1, workers + 1):
            fleet.enter_context(worker(home, f"w{number}"))
        # A task counts until it is merged, so with no more jobs than places the workers would wait for merges.
        places = ("--jobs", str(2 * WORKERS * JOBS_EACH), "--local-jobs", "0")
        flags = ("--permissions", "all", "--check", f"tests:sleep {CHECK_SECONDS}", *places)
        seconds = follow(home.project, home.env, lambda: None, *flags)
        if (merged := int(home.git("rev-list", "--count", "HEAD..night"))) != tasks:
            raise SystemExit(f"{merged} commits were merged for {tasks} tasks.")
        return seconds


def measure(root: str, tasks: int = TASKS) -> Iterator[Row]:
    one, many = (3600 * tasks / seconds_on(f"{root}/{count}", count, tasks) for count in (1, WORKERS))
    name = f"A backlog of {tasks} tasks on {WORKERS} workers, with {JOBS_EACH} jobs each"
    yield Row(name, many, "tasks/h", one, "on one", 3.2, at_least=True)
