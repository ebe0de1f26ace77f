"""The script of one night. Only the two agents are stand-ins: the rest is the bridge's own doing."""

import os
import signal
import time
from collections.abc import Callable

from bridge.standins.script import CallTool, Limit, RateLimits, Usage, Wait, Window, WriteFile
from bridge.standins.stage import Stage
from bridge.system import client
from cli.demo import project
from protocol import control
from protocol.errors import Refused
from protocol.events.runs import RunEnded
from protocol.events.tasks import TaskEnded
from store.reader import Log

# No step takes a tenth of this, unless something is wrong.
STEP_SECONDS = 120
RESET_SECONDS = 5
CHECK = "python -B -m doctest *.py"


class Night:
    def __init__(self, stage: Stage, log: Log, narrate: Callable[[str], None], show: Callable[[], None]) -> None:
        self.stage, self.log, self.narrate, self.show = stage, log, narrate, show
        self.codex, self.claude = stage.script, stage.claude_script
        self.first_merged, self.codex_thinks, self.claude_thinks = (
            Wait(os.path.join(stage.root, name)) for name in ("first-merged", "codex-thinks", "claude-thinks")
        )

    def play(self) -> None:
        self.script_the_first_three()
        self.narrate(f"In the evening, you hand over four specs: abg run specs/ --into {project.BRANCH} --check ...")
        # A stand-in has no sandbox of its own.
        flags = ("--into", project.BRANCH, "--check", f"tests:{CHECK}", "--to", "codex", "--permissions", "all")
        self.stage.abg("run", "specs", *flags, "--no-input", "--detach")
        self.until(lambda: self.has_ended("t1"), "the first merge")
        self.narrate("t2 changed the same line as t1, and t3 needs an answer from you. Neither stops the rest.")
        self.codex.on("Build task t4", self.codex_thinks)
        self.first_merged.open()
        self.until(self.codex_thinks.reached, "Codex to start on t4")
        self.meet_the_limit()
        self.crash()
        self.until(lambda: self.has_ended("t4") and next(self.log.select(RunEnded), None), "the run's end")

    def script_the_first_three(self) -> None:
        codex, claude, work = self.codex, self.claude, Usage(14_800, 9000, 900)
        first_try = WriteFile("slug.py", project.SLUG_THAT_FAILS), project.changes("Slugs")
        codex.on("Build task t1", quota(58), work, *first_try, done("t1", "Added slugify."))
        codex.on("Fix task t1: a check", work, WriteFile("slug.py", project.SLUG), done("t1", "Now in lower case."))
        claude.on("Review task t1", work, verdict("t1", "slug.py", '"Hi!" gives "hi-".'), once=True)
        codex.on("Fix task t1", work, WriteFile("slug.py", project.SLUG_MENDED), done("t1", "No dash at the ends."))
        words = WriteFile("words.py", project.WORDS), project.changes("Word counts")
        codex.on("Build task t2", work, *words, self.first_merged, done("t2", "Added count_words."))
        codex.on("Fix task t2", work, project.changes("Slugs", "Word counts"), done("t2", "Kept both lines."))
        codex.on("Build task t3", quota(71), work, CallTool("ask_person", {"question": "RSS or Atom?"}))
        for task in ("t1", "t2"):
            claude.on(f"Review task {task}", work, verdict(task))

    def meet_the_limit(self) -> None:
        self.narrate("Codex meets its usage limit in mid-turn, so t4 passes to Claude.")
        self.claude.on("Take over task t4", self.claude_thinks, once=True)
        self.codex.on("Review task t4", quota(2), Usage(19_500, 15_000, 620), verdict("t4"))
        self.codex.on("adds a note", Limit(seconds=RESET_SECONDS), once=True)
        self.stage.ask(control.NoteTask("t4", "Round the minutes up."))
        self.until(self.claude_thinks.reached, "Claude to take over")

    def crash(self) -> None:
        self.narrate("The daemon is killed with SIGKILL. The next one carries on, and Codex reviews after its reset.")
        card = WriteFile("card.py", project.CARD)
        self.claude.on("cut short", Usage(16_000, 14_000, 700), card, done("t4", "Added card."))
        if pid := client.daemon_pid(self.stage.pair):
            os.kill(pid, signal.SIGKILL)

    def has_ended(self, task: str) -> bool:
        return any(record.event.task == task for record in self.log.select(TaskEnded))

    def until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + STEP_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise Refused("demo_failed", f"The demo failed while waiting for {what}.")
            self.show()
            time.sleep(0.05)
        self.show()


def quota(percent: int) -> RateLimits:
    now = int(time.time())
    return RateLimits(Window(percent, now + 3 * 3600), Window(34, now + 4 * 86400, 7 * 24 * 60))


def done(task: str, summary: str) -> CallTool:
    return CallTool("report_done", {"task_id": task, "summary": summary})


def verdict(task: str, file: str = "", finding: str = "") -> CallTool:
    """With a finding, it asks for changes."""
    arguments = {
        "task_id": task,
        "verdict": "changes_requested" if finding else "approved",
        "results": [{"id": "AC-001", "passed": not finding}],
        "findings": [{"file": file, "line": 9, "text": finding, "severity": "medium"}] if finding else [],
    }
    return CallTool("give_verdict", arguments)
