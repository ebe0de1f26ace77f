"""What `abg web` costs: its first screen on a long log, a long diff, and doing nothing. It needs Chromium."""

import contextlib
import json
import statistics
import subprocess
import time
from collections.abc import Iterator

import psutil

from benchmarks.dashboard import finish_task
from benchmarks.speed import history
from benchmarks.speed.table import Row, limit
from bridge.standins.stage import Stage
from bridge.system import environment
from bridge.worktree.snapshots import Snapshots
from protocol.events import attention, files, tasks
from tests.views.logs import writing
from tests.web.pages import SIZES, chromium

RUNS, TASKS, LINES, IDLE_SECONDS = 7, 300, 5000, 30
CODE = 'def handler_{0}(request, retries=3):\n    """Answer {0}."""\n    return send(request, "/v1/{0}", retries)\n\n'


def fill(stage: Stage, events: int, count: int) -> None:
    stage.directory("project/src")
    with open(f"{stage.project}/README", "w"):
        stage.commit_all()
    history.fill(stage, events)
    with writing(stage.pair) as scribe:
        for number in range(count):
            finish_task(scribe, f"t{number + 1}")
        scribe.note(attention.AttentionRaised("a1", "question", "RSS or Atom?", "claude"))
        scribe.snapshot()


def add_long_diff(stage: Stage) -> None:
    store = Snapshots(stage.pair)
    start = store.take(stage.project).id
    with open(f"{stage.project}/src/handlers.py", "w") as file:
        file.write("".join(map(CODE.format, range(LINES // 4))))
    with writing(stage.pair) as scribe:
        scribe.note(tasks.TaskAdded("long", "Long", "A spec.", (), (), "human"), tasks.TaskQueued("long", "codex"))
        scribe.note(tasks.TaskStarted("long", "codex", None, start))
        scribe.note(files.SnapshotTaken("long", snapshot := store.take(stage.project).id))
        scribe.note(tasks.TaskEnded("long", "approved", snapshot))


@contextlib.contextmanager
def serving(stage: Stage, browser):
    """The server's process and a page on its first screen, and how long that took from the command."""
    command, page = environment.abg_command("web", "--port", "0", "--json"), browser.new_page(**SIZES["desktop"])
    began = time.monotonic()
    with psutil.Popen(command, env=stage.env, cwd=stage.project, stdout=-1, stderr=subprocess.DEVNULL) as server:
        try:
            page.goto(json.loads(server.stdout.readline())["url"], wait_until="commit")
            drawn(page, ".entry")
            yield server, page, since(began)
        finally:
            page.close()
            server.terminate()


def drawn(page, selector: str) -> None:
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling="raf")


def since(began: float) -> float:
    return 1000 * (time.monotonic() - began)


def cpu_ms(process: psutil.Process) -> float:
    return 1000 * sum(process.cpu_times()[:2])


def first_screen(stage: Stage, browser) -> tuple[float, float, float]:
    with serving(stage, browser) as (server, page, cold):
        spent = cpu_ms(server)
        drawn(page, ".tasks")
        began = time.monotonic()
        page.reload(wait_until="commit")
        drawn(page, ".entry")
        return cold, spent, since(began)


def long_diff(stage: Stage, browser) -> Iterator[Row]:
    with serving(stage, browser) as (server, page, _):
        spent, began = cpu_ms(server), time.monotonic()
        page.goto(f"{page.url}p/{stage.pair.id}/long", wait_until="commit")
        drawn(page, f"[aria-label$='line {LINES}']")
        yield Row(f"A diff of {LINES:,} lines, highlighted and on screen", since(began), "ms")
        yield Row("The server's CPU for that", cpu_ms(server) - spent, "ms")
        tap = """async (line) => {
            const button = document.querySelector(`[aria-label$="added line ${line}"]`), began = performance.now();
            button.scrollIntoView();
            button.click();
            await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
            return performance.now() - began;
        }"""
        taps = [page.evaluate(tap, line) for line in range(LINES, 0, -LINES // RUNS)]
        yield limit("In it, a jump to a line and a comment opened there", statistics.median(taps), "ms", 100)


def idle(stage: Stage, browser) -> Iterator[Row]:
    stage.abg("start")
    with serving(stage, browser) as (server, _, _):
        time.sleep(3)  # Git is asked after the first screen.
        spent = cpu_ms(server)
        time.sleep(IDLE_SECONDS)
        yield limit(f"`abg web` with a page open: CPU in {IDLE_SECONDS} idle seconds", cpu_ms(server) - spent, "ms", 10)
        yield limit(f"Its RSS, with {TASKS} tasks", server.memory_info().rss / 2**20, "MiB", 50)


def measure(root: str) -> Iterator[Row]:
    with Stage(f"{root}/short") as short, Stage(f"{root}/long") as long, chromium() as browser:
        fill(short, history.SHORT, 3)
        fill(long, history.LONG, TASKS)
        runs = [(first_screen(long, browser), first_screen(short, browser)) for _ in range(RUNS)]
        ours, baselines = ([*map(statistics.median, zip(*side, strict=True))] for side in zip(*runs, strict=True))
        names = (
            f"`abg web` to its first screen, with {TASKS} tasks and {history.LONG:,} events",
            "The server's CPU for that",
            "The first screen again, from a server that runs",
        )
        for name, value, baseline in zip(names, ours, baselines, strict=True):
            yield Row(name, value, "ms", baseline, f"3 tasks, {history.SHORT:,} events", 1.5)
        add_long_diff(short)
        yield from long_diff(short, browser)
        yield from idle(long, browser)
