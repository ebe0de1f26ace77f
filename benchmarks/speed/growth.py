"""What a task costs as the project or the backlog grows. The agents answer at once, so all of it is our own."""

import os
import resource
import time
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from benchmarks.speed import backlog
from benchmarks.speed.table import Row
from bridge.standins.stage import Stage
from bridge.system import client
from bridge.worktree import disk

FILES_IN_A_DIRECTORY, LINES = 20, 200
TIMED_TASKS = 6


class Cost(NamedTuple):
    """For each task. `all_cpu` is the daemon's with that of the programs which it ran."""

    seconds: float
    cpu: float
    all_cpu: float
    peak_mib: float


def write_project(stage: Stage, tasks: int, files: int, edited: int, *, chained: bool = True) -> None:
    """Each task edits a file of its own, and the specs are ignored, so the repository keeps its size."""
    backlog.write_backlog(stage.project, (stage.script, stage.claude_script), tasks, 0, 0, chained=chained)
    disk.write(os.path.join(stage.project, ".gitignore"), "specs/\n")
    for number in range(1, edited + 1):
        disk.write(os.path.join(stage.project, f"t{number}.txt"), "to do\n")
    for number in range(files):
        path = f"src/package_{number // 1000}/part_{number // FILES_IN_A_DIRECTORY}/module_{number}.py"
        disk.write(os.path.join(stage.project, path), f"x = {number}\n" * LINES)
    disk.write(os.path.join(stage.env["HOME"], ".gitconfig"), "[gc]\nauto = 0\n")
    stage.commit_all()
    stage.git("gc", "-q")  # As a clone has it.
    os.sync()


def run(stage: Stage, tasks: int, jobs: int) -> Cost:
    stage.abg("start")
    daemon, sizes = psutil.Process(client.daemon_pid(stage.pair)), []
    before = daemon.cpu_times()
    flags = ("--permissions", "all", "--jobs", str(jobs), "--check", "tests:true")
    seconds = backlog.follow(stage.project, stage.env, lambda: sizes.append(daemon.memory_info().rss), *flags)
    began = time.monotonic()
    while len(stage.git("worktree", "list").splitlines()) > 1 or os.listdir(stage.pair.path("trees")):
        time.sleep(0.05)  # The last worktree's removal counts too.
    seconds += time.monotonic() - began
    used = [now - then for now, then in zip(daemon.cpu_times()[:4], before, strict=False)]
    # Linux keeps the true peak, which may lie between two samples.
    marks = disk.read(f"/proc/{daemon.pid}/status").partition("VmHWM:")[2].split()[:1]
    peak = max([*sizes, *(int(mark) * 1024 for mark in marks)])
    return Cost(seconds / tasks, sum(used[:2]) / tasks, sum(used) / tasks, peak / 2**20)


def plain_git(stage: Stage, tasks: range) -> tuple[float, float]:
    """The seconds and the CPU seconds of each."""
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    for number in tasks:
        stage.git("worktree", "add", "-q", "-b", f"plain-{number}", tree := os.path.join(stage.root, f"t{number}"))
        disk.write(os.path.join(tree, f"t{number + 1}.txt"), "done\n")
        stage.git("-C", tree, "add", "-A")
        stage.git("-C", tree, "commit", "-qm", "Done")
        stage.git("worktree", "remove", tree)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    return (time.monotonic() - began) / len(tasks), used / len(tasks)


def measure_time(root: str, files: int = 20_000) -> Iterator[Row]:
    def both(size: int) -> tuple[float, ...]:
        with Stage(f"{root}/{size}") as stage:
            write_project(stage, TIMED_TASKS, size, TIMED_TASKS)
            before = plain_git(stage, range(TIMED_TASKS // 2))  # On both sides, so that noise meets both alike.
            ours = run(stage, TIMED_TASKS, jobs=1)
            after = plain_git(stage, range(TIMED_TASKS // 2, TIMED_TASKS))
            return ours.seconds, ours.all_cpu, (before[0] + after[0]) / 2, (before[1] + after[1]) / 2

    seconds, cpu, git_seconds, git_cpu = (large - small for large, small in zip(both(files), both(0), strict=True))
    yield Row(f"What {files:,} files add to a task", seconds, "s", git_seconds, "to plain git", 2)
    yield Row("The same in CPU time", cpu, "s", git_cpu, "to plain git")


def cost(root: str, tasks: int, files: int, edited: int) -> Cost:
    with Stage(f"{root}/{tasks}-{files}") as stage:
        write_project(stage, tasks, files, edited)
        return run(stage, tasks, backlog.JOBS)


def measure_memory(root: str, files: int = 50_000) -> Iterator[Row]:
    few, many = (cost(root, backlog.JOBS, size, backlog.JOBS).peak_mib for size in (files // 10, files))
    yield Row(f"Daemon RSS at its most, with {files:,} files", many, "MiB", few, f"with {files // 10:,}", 1.5)


def measure_tasks(root: str, tasks: int = 200) -> Iterator[Row]:
    few, many = (cost(root, count, 0, tasks) for count in (tasks // 10, tasks))
    yield Row(f"Daemon CPU for each task of {tasks}", 1000 * many.cpu, "ms", 1000 * few.cpu, f"of {tasks // 10}", 1.2)
    yield Row(
        f"Daemon RSS at its most, with {tasks} tasks", many.peak_mib, "MiB", few.peak_mib, f"with {tasks // 10}", 1.2
    )
