"""A simulated Mac: psutil's own macOS code, over a made-up kernel. No real process is seen or signalled."""

import importlib
import signal
import sys
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import MagicMock

import psutil

from bridge.system import process_tree, processes

RUNNING, STOPPED, ZOMBIE = 2, 4, 5
CALLER = 500


@dataclass
class Entry:
    parent: int
    session: int
    started: float
    environ: dict = field(default_factory=dict)
    words: list = field(default_factory=lambda: ["program"])
    state: int = RUNNING
    on_sigterm: object = None  # What it does instead of ending.


class Mac:
    def __init__(self, monkeypatch):
        self.booted, self.now, self.signalled = 1_700_000_000.0, 1_700_000_100.25, []
        self.table = {0: Entry(0, 0, self.booted), 1: Entry(0, 1, self.booted)}
        self.start(CALLER)
        system = SimpleNamespace(getpid=lambda: CALLER, getsid=self.getsid, kill=self.kill)
        self.psutil = self.load_psutil(monkeypatch)
        monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="darwin"))
        monkeypatch.setattr(processes, "os", system)
        monkeypatch.setattr(process_tree, "os", system)
        monkeypatch.setattr(processes, "ENDING", [(number, 0.05) for number, _ in processes.ENDING])

    def start(self, pid, parent=1, session=None, **more):
        """Returns what a record of it holds. By default it leads a session."""
        self.now += 1.01
        self.table[pid] = Entry(parent, session or pid, self.now, **more)
        return pid, f"{self.now:.2f}"

    def exit(self, pid):
        del self.table[pid]
        for entry in self.table.values():
            if entry.parent == pid:
                entry.parent = 1

    def set_clock(self, seconds):
        """The kernel moves its boot time along, and leaves each process's start time."""
        self.booted += seconds
        self.now += seconds

    def entry(self, pid):
        if pid not in self.table:
            raise ProcessLookupError
        return self.table[pid]

    def getsid(self, pid):
        return self.entry(pid or CALLER).session

    def kill(self, pid, number):
        entry = self.entry(pid)
        self.signalled.append(pid)
        if number == signal.SIGCONT:
            entry.state = RUNNING
        elif number == signal.SIGTERM and entry.on_sigterm:
            entry.on_sigterm()
        else:
            self.exit(pid)

    def kinfo(self, pid):
        entry = self.entry(pid)
        return entry.parent, *[0] * 7, entry.started, entry.state, "name"

    def load_psutil(self, monkeypatch):
        kernel = MagicMock(SRUN=RUNNING, SSTOP=STOPPED, SZOMB=ZOMBIE, ZombieProcessError=ChildProcessError)
        kernel.version = int(psutil.__version__.replace(".", ""))
        kernel.pids = lambda: list(self.table)
        kernel.boot_time = lambda: self.booted
        kernel.proc_kinfo_oneshot = self.kinfo
        kernel.proc_is_zombie = lambda pid: False
        kernel.proc_cmdline = lambda pid: self.entry(pid).words
        kernel.proc_environ = lambda pid: "".join(f"{k}={v}\0" for k, v in self.entry(pid).environ.items())
        real = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "psutil"}
        try:
            with monkeypatch.context() as loading:
                loading.setattr(sys, "platform", "darwin")
                sys.modules["psutil._psutil_osx"] = kernel
                simulated = importlib.import_module("psutil")
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "psutil"]:
                del sys.modules[name]
            sys.modules.update(real)
        monkeypatch.setitem(sys.modules, "psutil", simulated)
        return simulated
