"""The script. Only the two agents are stand-ins: all that happens between them is the bridge's own doing."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable

from bridge.specs.spec import parse_spec
from bridge.standins.claude import StandinClaude
from bridge.standins.script import CallTool, Limit, RateLimits, Say, Usage, Wait, Window, WriteFile
from bridge.standins.stage import Stage
from bridge.system import client
from protocol import control
from protocol.errors import Refused
from protocol.events.tasks import Check
from protocol.quota import from_status_line

# No step takes a tenth of this, unless something is wrong.
STEP_SECONDS = 60
RESET_SECONDS = 5

SPEC = """\
# Slugs for article titles

## Acceptance criteria
- `slugify("Hello World")` gives `hello-world`
- Punctuation never leaves a dash at either end
"""
TEST = 'from slug import slugify\nassert slugify("Hello World") == "hello-world", slugify("Hello World")\n'
FIRST_TRY = 'def slugify(title):\n    return title.replace(" ", "-")\n'
SECOND_TRY = 'import re\n\n\ndef slugify(title):\n    return re.sub(r"[^a-z0-9]+", "-", title.lower())\n'
THIRD_TRY = SECOND_TRY.replace("lower())", 'lower()).strip("-")')


class Story:
    def __init__(
        self, stage: Stage, claude: StandinClaude, narrate: Callable[[str], None], show: Callable[[], None]
    ) -> None:
        self.stage, self.claude, self.narrate, self.show = stage, claude, narrate, show
        self.heard = ""  # All that the stand-in Claude has read.
        self.pushes_seen = 0
        self.window_reset = int(time.time()) + 3 * 3600
        self.week_reset = int(time.time()) + 4 * 86400

    def play(self) -> None:
        self.talk()
        self.start_task()
        self.meet_the_limit()
        self.crash()
        self.finish_task()

    def talk(self) -> None:
        self.narrate("Claude asks Codex for an opinion.")
        self.stage.script.on("library", self.codex_quota(58), Usage(9200, 0, 310), "Write it: it is three lines.")
        self.claude_quota(21)
        self.call("reply", text="We need slugs for article titles. Use a library, or write it?")
        self.hear("three lines")

    def start_task(self) -> None:
        self.narrate("The person sets a task with a check. Codex builds it, and the check fails.")
        self.write("test_slug.py", TEST)
        if git := shutil.which("git", path=self.stage.env["PATH"]):
            subprocess.run(
                [git, "init", "-q"], cwd=self.stage.project, env=self.stage.env, capture_output=True, check=False
            )
        done = CallTool("report_done", {"task_id": "t1", "summary": "Added slugify."})
        first_try = WriteFile("slug.py", FIRST_TRY)
        self.stage.script.on("Build task", self.codex_quota(71), Usage(14_800, 9000, 900), first_try, done)
        thinking = Wait(os.path.join(self.stage.root, "thinking"))
        self.stage.script.on("Fix task", Say("[STATUS] I forgot the lower case. Fixing.", "commentary"), thinking)
        # The stand-in Codex has no sandbox to lend.
        check = Check("tests", shlex.join([sys.executable, "-B", "test_slug.py"]), unsandboxed=True)
        spec = parse_spec(SPEC)
        self.stage.ask(control.AddTask(spec.title, SPEC, spec.criteria, "codex", (check,)))
        self.until(thinking.reached, "Codex to start on its fix")

    def meet_the_limit(self) -> None:
        self.narrate("Codex meets its usage limit in mid-turn, so the task is handed to Claude.")
        self.stage.script.on("STEER from Claude", Limit(int(time.time()) + RESET_SECONDS), once=True)
        self.window_reset = int(time.time()) + 5 * 3600
        self.stage.script.on(
            "Your quota allows", self.codex_quota(1), Usage(16_000, 14_000, 40), "Back, and ready to review."
        )
        for verdict in (CHANGES, APPROVAL):
            self.stage.script.on("Review task", self.codex_quota(4), Usage(19_500, 15_000, 620), verdict, once=True)
        self.call("reply", text="While you are there: keep digits.", on_busy="steer")
        self.hear("task t1")
        self.write("slug.py", SECOND_TRY)
        self.claude_quota(27)

    def crash(self) -> None:
        self.narrate("The daemon is killed with SIGKILL, just as Claude reports its work.")
        if pid := client.daemon_pid(self.stage.pair):
            os.kill(pid, signal.SIGKILL)
        self.call("report_done", task_id="t1", summary="Lower case, and digits are kept.")

    def finish_task(self) -> None:
        self.narrate("When its window resets, Codex resumes, once, and reviews.")
        self.hear("the review asks for changes")
        self.write("slug.py", THIRD_TRY)
        self.claude_quota(31)
        self.call("report_done", task_id="t1", summary="Dashes are stripped from both ends.")

    def codex_quota(self, percent: int) -> RateLimits:
        return RateLimits(Window(percent, self.window_reset), Window(34, self.week_reset, 7 * 24 * 60))

    def claude_quota(self, percent: int) -> None:
        """What Claude Code's status line would report."""
        now = time.time()
        windows = {
            "five_hour": {"used_percentage": percent, "resets_at": self.week_reset - 4 * 86400 + 2 * 3600},
            "seven_day": {"used_percentage": 30, "resets_at": self.week_reset},
        }
        if reading := from_status_line({"rate_limits": windows, "cost": {"total_cost_usd": percent}}, now):
            self.stage.ask(control.Quota("claude", reading))

    def write(self, name: str, text: str) -> None:
        WriteFile(name, text).write(self.stage.project)

    def call(self, tool: str, /, **arguments: object) -> str:
        result = self.claude.call(tool, **arguments)
        if result.is_error:
            raise Refused("demo_failed", f"The demo failed: {tool} answered {result.text}")
        return result.text

    def read_mail(self) -> None:
        if len(self.claude.pushes) > self.pushes_seen:
            self.pushes_seen = len(self.claude.pushes)
            self.heard += self.call("get_messages")

    def hear(self, words: str) -> None:
        self.until(lambda: words in self.heard, f"Claude to hear {words!r}")

    def until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + STEP_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise Refused("demo_failed", f"The demo failed while waiting for {what}.")
            self.read_mail()
            self.show()
            time.sleep(0.02)
        self.show()


def verdict(name: str, second_passes: bool, **more: object) -> CallTool:
    results = [{"id": "AC-001", "passed": True}, {"id": "AC-002", "passed": second_passes}]
    return CallTool("give_verdict", {"task_id": "t1", "verdict": name, "results": results, **more})


CHANGES = verdict("changes_requested", False, findings=[{"file": "slug.py", "line": 5, "text": '"Hi!" gives "hi-".'}])
APPROVAL = verdict("approved", True, summary="Both criteria hold.")
