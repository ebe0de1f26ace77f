"""Keeping the machine from idle sleep.

The system's own program does that for as long as a command runs. Our command is `cat`, on a pipe that only we write
to, so it ends when we do, however we die.
"""

import logging
import subprocess
import sys
from collections.abc import Mapping

from bridge.system import programs

PROGRAM = "caffeinate" if sys.platform == "darwin" else "systemd-inhibit"
WHO = ("--who=AgentBridge", "--why=Agents are at work")
# The ways to ask, best first. A desktop's own timer heeds only `sleep`, which a remote login may be refused.
OPTIONS = {"caffeinate": [["-i"]], "systemd-inhibit": [["--what=idle:sleep", *WHO], ["--what=idle", *WHO]]}
# It answers at once, unless the system's bus hangs.
PROBE_SECONDS = 5

logger = logging.getLogger(__name__)


def commands(environ: Mapping[str, str]) -> list[list[str]]:
    """Empty if the program is not installed."""
    program = programs.locate(PROGRAM, environ)
    return [[program, *options, "/bin/cat"] for options in OPTIONS[PROGRAM]] if program else []


def refusal(command: list[str], environ: Mapping[str, str]) -> str:
    """Try it for a moment. Return why it does not work, or ""."""
    try:
        done = programs.run_briefly(command, environ, PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return ""
    return " ".join(done.stderr.split()) or f"exit status {done.returncode}"


class SleepInhibitor:
    """It never blocks or raises. A refusal goes to the log, and that way is tried again with the next work."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.process: subprocess.Popen[bytes] | None = None
        self.refusals = 0

    def keep_awake(self, wanted: bool) -> None:
        """Call it again and again."""
        if self.process and self.process.stdin:
            status = self.process.poll()
            if status is not None or not wanted:
                self.process.stdin.close()
            if status is not None:
                self.process = None
                self.refusals += status > 0
        if not wanted:
            self.refusals = 0
        elif self.process is None and (untried := commands(self.environ)[self.refusals :]):
            self.start(untried[0])

    def start(self, command: list[str]) -> None:
        try:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=self.environ)
        except OSError as error:
            logger.warning("The machine may sleep: %s", error)
            self.refusals += 1
