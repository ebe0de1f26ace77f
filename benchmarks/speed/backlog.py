"""A backlog through `abg run`: its time against the least possible, and what it costs as it grows."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.speed.table import Row
from bridge.standins.script import CallTool, Script, Shell
from bridge.standins.stage import Stage
from bridge.system import client, environment
from tests.harness.project import make_repository
from tests.harness.sandbox import Sandbox, link_system_tools

JOBS = 4
BUILD_SECONDS, REVIEW_SECONDS, CHECK_SECONDS = 20, 10, 1
# Every fifth task comes after the one that is four before it.
CHAIN_EVERY, CHAIN_BACK = 5, 4


def write_backlog(project: str, scripts: tuple[Script, Script], tasks: int, build: float, review: float) -> None:
    """The first script builds, and the second reviews."""
    (specs := Path(project, "specs")).mkdir()
    for number in range(1, tasks + 1):
        task = f"t{number}"
        order = f"---\nafter: [part-{number - CHAIN_BACK:03}]\n---\n" if number % CHAIN_EVERY == 0 else ""
        (specs / f"part-{number:03}.md").write_text(
            f"{order}# Part {number}\n\n## Acceptance criteria\n\n- It is there\n"
        )
        done = CallTool("report_done", {"task_id": task, "summary": "Done."})
        verdict = {"task_id": task, "verdict": "approved", "results": [{"id": "AC-001", "passed": True}]}
        scripts[0].on(f"Build task {task}.", Shell(f"sleep {build}; echo done > {task}.txt"), done, "Done.")
        scripts[1].on(f"Review task {task},", Shell(f"sleep {review}"), CallTool("give_verdict", verdict), "Approved.")


def least_seconds(tasks: int) -> float:
    """No schedule beats the work shared evenly, the longest chain, or the merges one after another."""
    each = BUILD_SECONDS + REVIEW_SECONDS + 3 * CHECK_SECONDS  # Before the build, after it, and once merged.
    return max(tasks * each / JOBS, 2 * each, each + (tasks - 1) * CHECK_SECONDS)


def follow(project: str, env: dict[str, str], sample: Callable[[], None], *flags: str) -> float:
    """Run the backlog to its end, and return the seconds that it took."""
    began = time.monotonic()
    command = environment.abg_command("run", "specs", "--to", "codex", "--into", "night", *flags)
    with subprocess.Popen(command, cwd=project, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                sample()
            time.sleep(0.2)
    if run.returncode:
        raise SystemExit(f"The backlog in {project} ended with status {run.returncode}.")
    return time.monotonic() - began


def with_stand_ins(root: str, tasks: int, timed: bool) -> tuple[float, float, float]:
    """The run's seconds, and the daemon's CPU seconds and most MiB."""
    with Stage(root) as stage:
        steps = (BUILD_SECONDS, REVIEW_SECONDS) if timed else (0, 0)
        write_backlog(stage.project, (stage.script, stage.claude_script), tasks, *steps)
        stage.commit_all()
        stage.abg("start")
        daemon, sizes = psutil.Process(client.daemon_pid(stage.pair)), []
        before = sum(daemon.cpu_times()[:2])
        flags = ("--permissions", "all", "--jobs", str(JOBS), "--check", f"tests:sleep {CHECK_SECONDS * timed}")
        seconds = follow(stage.project, stage.env, lambda: sizes.append(daemon.memory_info().rss), *flags)
        return seconds, sum(daemon.cpu_times()[:2]) - before, max(sizes) / 2**20


def measure_time(root: str) -> Iterator[Row]:
    seconds, _, _ = with_stand_ins(root, 20, timed=True)
    yield Row(f"A backlog of 20 tasks at `--jobs {JOBS}`", seconds, "s", least_seconds(20), "the least possible", 1.2)


def measure_growth(root: str) -> Iterator[Row]:
    (_, few_cpu, few_size), (_, cpu, size) = (with_stand_ins(f"{root}/{tasks}", tasks, False) for tasks in (20, 200))
    yield Row("Daemon CPU for each task of 200", 1000 * cpu / 200, "ms", 1000 * few_cpu / 20, "of 20", 1.5)
    yield Row("Daemon RSS at its most, with 200 tasks", size, "MiB", few_size, "with 20", 1.2)


def measure_real(root: str) -> Iterator[Row]:
    """Shared pages count once, in shares: several copies of one agent map the same program."""
    os.mkdir(tools := Path(root, "tools"))
    link_system_tools(tools)
    with contextlib.closing(Sandbox(tools)) as sandbox:
        sandbox.use_real_codex()
        sandbox.use_real_claude()
        write_backlog(str(sandbox.project), (sandbox.codex_script, sandbox.claude_script), 4, 3, 5)
        make_repository(sandbox)
        sizes: list[int] = []

        def sample() -> None:
            sizes.append(sum(process.memory_full_info().pss for process in sandbox.processes()))

        follow(str(sandbox.project), sandbox.env, sample, "--check", "tests:true")
    yield Row("PSS of a whole run at its most: the real agents, two jobs", max(sizes) / 2**20, "MiB")
