"""`python -m tests.crashes.nights --faults 200`: real backlogs under kills and freezes. Each must end merged.

First the daemon is killed after each git command of one merge in turn. Then every kind of process is killed or frozen
at random moments. Nobody helps, except that a pair with no process left is started, as the watchdog would after its
two minutes. A seed fixes the choices, and the scheduler decides where each one lands.
"""

import argparse
import contextlib
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from bridge.standins import network
from tests.crashes.backlog import Backlog
from tests.harness import Sandbox
from tests.harness.sandbox import link_system_tools

AFTER = ("", "", "t1", "", "t3")
# The next fault comes after up to this many events. A task takes about 80.
LONGEST_GAP_EVENTS = 30
LONGEST_FREEZE_S = 4
# For the rarer kinds of process, which live for a moment.
VICTIM_WAIT_S = 5
SILENCE_S = 240
FEWEST_MERGE_KILLS = 10
# A headless Claude's hooks are messages on its stream, and no processes.
KINDS = ("daemon", "follower", "mcp", "claude", "codex", "check", "git", "everything")
# The daemon that runs this git dies once so many of its commands are done. Only this sandbox has it on its PATH.
GIT_SHIM = """#!/bin/sh
{git} "$@"
status=$?
# The lock is for two that end at once.
if grep -qaz '^daemon$' /proc/$PPID/cmdline && exec 9>{count}.lock && flock 9 && [ -s {count} ]; then
  left=$(($(cat {count}) - 1))
  if [ $left = 0 ]; then : > {count}; kill -9 $PPID; else echo $left > {count}; fi
fi
exit $status
"""


def kind_of(process):
    with contextlib.suppress(psutil.Error):
        words, name = process.cmdline(), process.name()
        if "app-server" in words:
            return "codex"
        if "--output-format" in words or any(word.startswith("--output-format=") for word in words):
            return "claude"
        for word, kind in (("daemon", "daemon"), ("run", "follower"), ("mcp", "mcp")):
            if word in words[1:6]:
                return kind
        return "git" if name == "git" else "check" if any("cmp - index.txt" in word for word in words) else ""
    return ""


class Night:
    def __init__(self, sandbox, after, dice):
        self.sandbox, self.dice = sandbox, dice
        self.backlog, self.faults = Backlog(sandbox, after), Counter()

    def living(self, kind):
        return [process for process in self.sandbox.processes() if kind in ("everything", kind_of(process))]

    def is_over(self):
        return bool(self.backlog.events("run.ended"))

    def wait_for_events(self, count):
        """Until the log has grown by so many events, or the run is over."""
        goal, seen, heard_at = len(self.backlog.events()) + count, 0, time.monotonic()
        while (now := len(self.backlog.events())) < goal and not self.is_over():
            if now != seen:
                seen, heard_at = now, time.monotonic()
            elif time.monotonic() - heard_at > SILENCE_S:
                raise AssertionError(f"stuck:\n{self.sandbox.abg('status').stdout}")
            elif time.monotonic() - heard_at > 1 and not (self.living("daemon") or self.living("follower")):
                self.sandbox.abg("start", check=False)
            time.sleep(0.1)

    def strike(self):
        kind, deadline = self.dice.choice(KINDS), time.monotonic() + VICTIM_WAIT_S
        time.sleep(self.dice.random() * 0.3)
        daemons = self.living("daemon")
        while not (found := brief(daemons, kind) if kind == "git" else self.living(kind)):
            if time.monotonic() > deadline:
                return
        victims, freezes = found if kind == "everything" else [self.dice.choice(found)], self.dice.random() < 0.35
        hit = [victim for victim in victims if signalled(victim.suspend if freezes else victim.kill)]
        if hit:
            self.faults[f"{'froze' if freezes else 'killed'} {kind}"] += 1
        if hit and freezes:
            time.sleep(self.dice.random() * LONGEST_FREEZE_S)
            for victim in hit:
                signalled(victim.resume)

    def storm(self):
        self.backlog.start(self.dice.choice(("claude", "codex")))
        while not self.is_over():
            self.strike()
            self.wait_for_events(self.dice.randint(1, LONGEST_GAP_EVENTS))

    def kill_through_a_merge(self):
        """After the first git command, then the second, and so on; from the first again once the merge has moved on."""
        sandbox, count = self.sandbox, self.sandbox.root / "count"
        (shim := sandbox.bin / "git").write_text(GIT_SHIM.format(git=shutil.which("git"), count=count))
        shim.chmod(0o700)
        self.backlog.start("codex").kill()
        sandbox.wait_for(lambda: self.backlog.events("review.opened"), "the review", timeout=SILENCE_S)
        progress, number = None, 0
        while not self.is_cleared_up():
            # A merge whose check was cut begins again. Counted as progress, that would keep it from ever ending.
            steps = self.backlog.events("task.snapshot", "merge.began", "merge.intended", "task.ended")
            reached = {step["type"] for step in steps}
            progress, number = reached, number + 1 if reached == progress else 1
            count.write_text(f"{number}\n")
            sandbox.abg("start", check=False)
            if len(self.backlog.events("task.parked")) > len(self.backlog.events("task.unparked")):
                sandbox.abg("continue", "t1", check=False)  # A job that is cut five times in a row asks the person.
            sandbox.wait_for(lambda: self.is_cleared_up() or not count.read_text(), "a kill", timeout=SILENCE_S)
            self.faults["killed daemon in a merge"] += not count.read_text()
        assert self.faults.total() >= FEWEST_MERGE_KILLS, "the kills missed the merge"

    def is_cleared_up(self):
        return bool(self.backlog.events("worktree.removed"))


def brief(daemons, kind):
    """These live for milliseconds, so only the daemon's own family is searched."""
    with contextlib.suppress(psutil.Error):
        return [child for daemon in daemons for child in daemon.children(recursive=True) if kind_of(child) == kind]
    return []


def signalled(send):
    with contextlib.suppress(psutil.NoSuchProcess):
        send()
        return True
    return False


def play(tools, after, dice, how):
    with contextlib.closing(Sandbox(tools)) as sandbox:
        night = Night(sandbox, after, dice)
        try:
            how(night)
            problems = night.backlog.problems()
        except AssertionError as error:
            problems = [str(error)]
        print(f"{night.faults.total()} faults: {'; '.join(problems) or 'merged'} ({sandbox.root.name})", flush=True)
        for call in night.backlog.failed_calls():
            print(f"  a call failed for {call}", flush=True)
        if problems:
            print(f"  the evidence is in {night.backlog.keep_evidence()}", flush=True)
        return night.faults, bool(problems)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.crashes.nights", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--skip-merge", action="store_true", help="only the random faults")
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    network.isolate()
    began, dice, faults, runs, failures = time.monotonic(), random.Random(arguments.seed), Counter(), 0, 0
    with tempfile.TemporaryDirectory() as tools:
        link_system_tools(Path(tools))
        if not arguments.skip_merge:
            _, failures = play(tools, ("",), dice, Night.kill_through_a_merge)
        while faults.total() < arguments.faults:
            more, failed = play(tools, AFTER, dice, Night.storm)
            faults, runs, failures = faults + more, runs + 1, failures + failed
    tally = dict(sorted(faults.items()))
    print(f"{faults.total()} random faults in {runs} runs and {time.monotonic() - began:.0f} s: {tally}")
    print(f"FAILED: {failures} runs" if failures else "every run ended merged")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
