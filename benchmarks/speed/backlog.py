"""A backlog through `abg run`: its time against the least possible, and its memory on the real agents."""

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
from bridge.system import environment
from tests.harness.project import make_repository
from tests.harness.sandbox import Sandbox, link_system_tools

JOBS = 4
BUILD_SECONDS, REVIEW_SECONDS, CHECK_SECONDS = 20, 10, 1
# Every fifth task comes after the one that is four before it.
CHAIN_EVERY, CHAIN_BACK = 5, 4


def write_backlog(
    project: str, scripts: tuple[Script, Script], tasks: int, build: float, review: float, *, chained: bool = True
) -> None:
    """The first script builds, and the second reviews."""
    (specs := Path(project, "specs")).mkdir()
    for number in range(1, tasks + 1):
        task = f"t{number}"
        order = f"---\nafter: [part-{number - CHAIN_BACK:03}]\n---\n" if chained and number % CHAIN_EVERY == 0 else ""
        (specs / f"part-{number:03}.md").write_text(
            f"{order}# Part {number}\n\n## Acceptance criteria\n\n- It is there\n"
        )
        done = CallTool("report_done", {"task_id": task, "summary": "Done."})
        verdict = {"task_id": task, "verdict": "approved", "results": [{"id": "AC-001", "passed": True}]}
        scripts[0].on(f"Build task {task}.", Shell(f"sleep {build}; echo done > {task}.txt"), done, "Done.")
        scripts[1].on(f"Review task {task},", Shell(f"sleep {review}"), CallTool("give_verdict", verdict), "Approved.")


def least_seconds(tasks: int) -> float:
    """No schedule beats the work shared evenly, or the longest chain, after one check of the base."""
    each = BUILD_SECONDS + REVIEW_SECONDS + 2 * CHECK_SECONDS  # After the build, and once merged.
    return CHECK_SECONDS + max(tasks * each / JOBS, 2 * each)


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


def measure_time(root: str) -> Iterator[Row]:
    with Stage(root) as stage:
        write_backlog(stage.project, (stage.script, stage.claude_script), 20, BUILD_SECONDS, REVIEW_SECONDS)
        stage.commit_all()
        stage.abg("start")
        flags = ("--permissions", "all", "--jobs", str(JOBS), "--check", f"tests:sleep {CHECK_SECONDS}")
        seconds = follow(stage.project, stage.env, lambda: None, *flags)
    yield Row(f"A backlog of 20 tasks at `--jobs {JOBS}`", seconds, "s", least_seconds(20), "the least possible", 1.2)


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
