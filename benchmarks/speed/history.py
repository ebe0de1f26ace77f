"""What a long history costs."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.speed.starts import SLOW_RUNS, Timer, command_timer, side_by_side
from benchmarks.speed.table import Row
from bridge.admin import lifecycle
from bridge.core import commands
from bridge.core.decide import decide, react
from bridge.core.pair import CLAUDE, CODEX
from bridge.core.state import State
from bridge.runtime import replay
from bridge.standins.stage import Stage
from bridge.system import environment
from protocol.events.base import Event
from store.pairs import register
from store.writer import SNAPSHOT_SPACING, LogWriter

SHORT, LONG = 1_000, 1_000_000
TENTH = LONG // 10
REPLAY = """
import psutil, sys, time
from bridge.core.state import State
from bridge.runtime.replay import catch_up
from store.reader import Log
began = time.monotonic()
state = catch_up(State(), Log(sys.argv[1]), int(sys.argv[2]))
print((time.monotonic() - began) / state.seq, psutil.Process().memory_info().rss / 2**20)
"""


def round_trips(state: State) -> Iterator[object]:
    """The commands of a pair that talks for ever."""
    yield commands.StartDaemon(pid=0, version="", pair_id="bench", salt="bench0", secret="secret")
    yield commands.Connect(CODEX, "turns")
    yield commands.Connect(CLAUDE, "channel")
    yield commands.Bind(CODEX, "thread")
    for number in itertools.count():
        turn = (CODEX, "thread", f"{number:036}")
        yield commands.Post(CLAUDE, CODEX, "m" * 200, f"call:{number}")
        yield commands.Begin(*turn)
        yield commands.Receive(CODEX, tuple(state.agents[CODEX].mail.unread), "item", "thread")
        yield commands.Work(CODEX)
        yield commands.Say(*turn, "item", "a" * 200)
        yield commands.Spend(*turn, str(number), "model", (100, 20, 10))
        yield commands.Finish(*turn, "completed")
        yield commands.Receive(CLAUDE, tuple(state.agents[CLAUDE].mail.unread), "get_messages")


def fill(stage: Stage, events: int) -> None:
    """A log made by the production core, with the snapshots that a daemon would have left."""
    register(stage.pair)
    state, now, saved = State(), time.time(), 0
    with LogWriter(stage.pair.log) as log:

        def append(event: Event) -> None:
            log.append(state.seq, now, event)

        def save() -> None:
            log.commit()
            log.save_snapshot(state.seq, now, replay.code_mark(), replay.encode_snapshot(state))

        for command in round_trips(state):
            if state.seq >= events and isinstance(command, commands.Post):
                break
            decide(state, command, now, append)
            react(state, now, append)
            if state.seq - saved >= SNAPSHOT_SPACING:
                saved = state.seq
                save()
        for command in (commands.Bind(CODEX, ""), commands.StopDaemon("idle")):
            decide(state, command, now, append)
        save()


def daemon_start(stage: Stage) -> Timer:
    def run() -> float:
        lifecycle.kill(stage.pair)
        return command_timer(stage, environment.abg_command("start"))()

    return run


def full_replay(stage: Stage) -> Iterator[Row]:
    sizes: dict[int, float] = {}

    def seconds_per_event(count: int) -> float:
        output = subprocess.check_output([sys.executable, "-c", REPLAY, stage.pair.log, str(count)], env=stage.env)
        seconds, sizes[count] = map(float, output.split())
        return seconds

    costs = side_by_side(lambda: seconds_per_event(LONG), lambda: seconds_per_event(TENTH), SLOW_RUNS)
    rate, tenth_rate = (1000 / milliseconds for milliseconds in costs)
    yield Row(f"Full replay of {LONG:,} events, no snapshot", rate, "/s", target=200_000, at_least=True)
    yield Row("Its rate, against a tenth of the log", rate, "/s", tenth_rate, "a tenth")
    yield Row("Its RSS, against a tenth of the log", sizes[LONG], "MiB", sizes[TENTH], "a tenth")


def measure(root: str) -> Iterator[Row]:
    with Stage(f"{root}/short") as short, Stage(f"{root}/long") as long:
        fill(short, SHORT)
        fill(long, LONG)
        os.sync()
        for query in ("budget --json", "status --json", "history"):
            timers = [command_timer(stage, environment.abg_command(*query.split())) for stage in (long, short)]
            ours, baseline = side_by_side(timers[0], timers[1])
            yield Row(f"`abg {query}` at {LONG:,} events", ours, "ms", baseline, f"at {SHORT:,}", 1.2)
        ours, baseline = side_by_side(daemon_start(long), daemon_start(short), SLOW_RUNS)
        yield Row(f"`abg start` at {LONG:,} events", ours, "ms", baseline, f"at {SHORT:,}", 1.2)
        lifecycle.kill(long.pair)
        yield from full_replay(long)
