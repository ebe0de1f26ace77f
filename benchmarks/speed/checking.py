"""How often a backlog's checks run, and how long it waits for them. The agents answer at once."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.speed import backlog, growth
from benchmarks.speed.table import Row
from bridge.standins.stage import Stage
from protocol.events.files import CheckFinished
from store.reader import Log

TASKS, SLOW_SECONDS = 6, 20


def run(root: str, jobs: int, seconds: int) -> tuple[float, Counter[tuple[str, str]]]:
    """The seconds from start to end, and the runs by label and purpose."""
    with Stage(f"{root}/{jobs}") as stage:
        growth.write_project(stage, TASKS, 0, TASKS, chained=False)
        stage.abg("start")
        flags = ("--permissions", "all", "--jobs", str(jobs), "--setup", "true", "--check", f"tests:sleep {seconds}")
        took = backlog.follow(stage.project, stage.env, lambda: None, *flags)
        with Log(stage.pair.log) as log:
            return took, Counter((each.event.label, each.event.purpose) for each in log.select(CheckFinished))


def measure(root: str) -> Iterator[Row]:
    seconds, _ = run(root, TASKS, SLOW_SECONDS)
    yield Row(f"{TASKS} tasks at `--jobs {TASKS}` with a slow check", seconds, "s", SLOW_SECONDS, "that check", 4)
    _, runs = run(root, 2, 0)
    yield Row(f"Checks of the base, for {TASKS} tasks", runs.pop(("tests", "baseline")), "runs", target=1)
    for label, name in (("setup", "Set-ups"), ("tests", "Other checks")):
        count = sum(count for (each, _), count in runs.items() if each == label)
        yield Row(f"{name} for each task: in its worktree, and merged", count / TASKS, "runs", target=2)
