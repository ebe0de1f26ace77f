"""Following a run in the log. A follower may go away at any moment, and the run goes on."""

import os
import signal
import subprocess
import time

import msgspec
from msgspec.structs import replace

from bridge.admin import lifecycle, maintenance
from bridge.core import sessions
from bridge.core.evolve import evolve
from bridge.runtime.replay import replay, state_of
from bridge.system import client, environment, processes, roster
from cli.runs.progress import Progress, progress_path
from protocol import control
from protocol.events.agents import AgentJoined
from protocol.events.process import DaemonStarted
from protocol.events.pulls import ForgeWatched, IssueTaken, RoundBegan
from protocol.events.runs import RunEnded, RunStarted
from protocol.events.tasks import TaskAdded
from store.files import open_private
from store.pairs import Pair
from store.reader import FOLLOW_SECONDS, Log

# How long the sessions of a run that has stopped are given to end, so that nothing is still at work as we exit.
SETTLE_SECONDS = 15


def start(pair: Pair, order: control.Order) -> control.Admission:
    assert isinstance(order, control.StartRun)
    pid = os.getpid()
    return msgspec.convert(client.call(pair, replace(order, pid=pid, birth=processes.birth_of(pid))), control.Admission)


class Signals:
    """Notes the first of these signals. A second one has its usual effect."""

    def __init__(self, *numbers: signal.Signals) -> None:
        self.received = False
        for number in numbers:
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self.receive)

    def receive(self, number: int, frame: object) -> None:
        self.received = True
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


class Follower:
    """`tasks` are those that the run was asked for, and `family` also holds their follow-ups."""

    def __init__(self, pair: Pair, seq: int) -> None:
        self.pair = pair
        with Log(pair.log) as log:
            self.state, self.run = replay(log, seq), str(log.event(seq).run)
            self.tasks = list(self.state.runs[self.run].tasks)
            self.family = dict.fromkeys(self.tasks)
            for record in log.select(TaskAdded, through=seq):
                self.observe(record.event)
        self.agents = {name for name, agent in self.state.agents.items() if agent.profile.task in ("", *self.family)}

    @property
    def open_tasks(self) -> list[str]:
        return [task for task in self.tasks if task in self.state.tasks]

    def observe(self, event: object) -> None:
        match event:
            case TaskAdded() if event.origin in self.family:
                self.family[event.task] = None
            case RunStarted() if event.run == self.run:
                self.tasks += [task for task in event.tasks if task not in self.tasks]
                self.family |= dict.fromkeys(event.tasks)
            case IssueTaken() | RoundBegan() | ForgeWatched() if self.run in self.state.runs:
                self.tasks += [task for task in self.state.runs[self.run].tasks if task not in self.tasks]
                self.family |= dict.fromkeys(self.tasks)
            case AgentJoined() if event.task in self.family:
                self.agents.add(event.name)

    def follow(self, progress: Progress, signals: Signals) -> str:
        """Return why the run stopped, as `RunEnded` has it. One of the `signals` stops it."""
        roster.enrol(self.pair, "launcher", os.getpid())
        with Log(self.pair.log) as log:
            for record in log.follow(self.state.seq):
                if record:
                    evolve(self.state, record.event, record.at)
                    self.observe(record.event)
                    progress.show(record, self.state, self.family)
                    if reason := self.take(record.event):
                        return reason
                elif self.pair.killed:
                    if client.daemon_pid(self.pair) is None:
                        return "killed"
                elif signals.received:
                    signals.received = False
                    client.call(self.pair, control.StopRun(self.run))
                else:
                    self.revive()
                    progress.refresh(self.state, self.family)
        raise AssertionError("following a log never ends")

    def take(self, event: object) -> str:
        if isinstance(event, DaemonStarted):
            lifecycle.lend_environment(self.pair, again=True)
        if not isinstance(event, RunEnded) or event.run != self.run:
            return ""
        self.await_sessions()
        return event.reason

    def revive(self) -> None:
        if client.daemon_pid(self.pair) is None and not self.pair.killed:
            maintenance.ensure_daemon(self.pair)

    def await_sessions(self) -> None:
        deadline = time.monotonic() + SETTLE_SECONDS
        while self.lingering() and time.monotonic() < deadline and client.daemon_pid(self.pair):
            time.sleep(FOLLOW_SECONDS)

    def lingering(self) -> bool:
        state = state_of(self.pair)
        running = (member.name for member in roster.living(self.pair, "session") if member.name in self.agents)
        return any(name not in state.agents or not sessions.is_wanted(state, name) for name in running)


def detach(pair: Pair, seq: int, task: str) -> tuple[int, str]:
    """Start a follower in the background. Return its process, and the file that gets its progress."""
    path = progress_path(pair, task)
    with open(path, "wb", opener=open_private) as progress:
        child = subprocess.Popen(
            environment.abg_command("run", f"--follow={seq}", f"--pair={pair.name}"),
            cwd=pair.cwd,
            stdin=subprocess.DEVNULL,
            stdout=progress,
            stderr=progress,
            start_new_session=True,
            env=os.environ,  # Without the time zone of a person on another machine.
        )
    roster.enrol(pair, "launcher", child.pid)
    return child.pid, path
