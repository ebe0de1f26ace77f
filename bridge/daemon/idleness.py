"""When a daemon has no more reason to run."""

import time

from bridge.core import pending_work
from bridge.core.pair import CLAUDE, CODEX
from bridge.daemon.service import Service
from bridge.system import processes


class Idleness:
    def __init__(self, service: Service) -> None:
        self.service, self.pair = service, service.pair
        self.needed_at = time.monotonic()
        self.messages = 0

    def is_working(self) -> bool:
        # Without Codex, its mail waits as well on disk as in a running daemon. Tasks may have other builders.
        problem = self.service.codex.problem
        owed = pending_work.task_work_owed if problem and problem.code == "codex_missing" else pending_work.work_owed
        return bool(owed(self.service.engine.state, time.time()))

    def reason_to_exit(self) -> str:
        service, state = self.service, self.service.engine.state
        if self.pair.killed:
            return "killed"  # `abg kill` could not signal us, as from inside a sandbox.
        gone = self.pair.project_gone or not self.pair.exists
        present = service.claude(CLAUDE).holder or service.launchers.present or service.alerts.open
        if present or service.fleet.serves_home or self.is_working() or state.counts.messages != self.messages:
            self.needed_at, self.messages = time.monotonic(), state.counts.messages
        if not gone and time.monotonic() - self.needed_at < state.settings.idle_shutdown_seconds:
            return ""
        if "tui" in service.launchers.roles or processes.using_socket(self.pair.socket(CODEX)):
            self.needed_at = time.monotonic()
            return ""
        return "project gone" if gone else "idle"
