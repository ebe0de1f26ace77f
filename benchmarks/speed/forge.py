"""The requests that a daemon makes for twenty open pull requests in an hour, counted by the stand-in for GitHub."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.table import Row, limit
from bridge.standins.script import CallTool, Shell
from protocol.settings import Settings
from tests.harness.github import ALLOWANCE, GitHub
from tests.harness.project import Run, done, make_repository
from tests.harness.sandbox import Sandbox, link_system_tools

PULLS = 20
LOOKS = round(3600 / Settings().forge_seconds)  # We take an hour's looks in quick succession.


class BusyGitHub(GitHub):
    """Once all are open, a minute passes with each look. Somebody pushes in every one, and CI runs on each pull."""

    def __init__(self, dir: Path) -> None:
        super().__init__(dir)
        self.minutes: list[tuple[int, int]] = []  # At the start of each: the requests that counted, and all.

    def serve_api(self, method, url, headers, body):
        if url.path.endswith("/issues") and len(pulls := self.pulls()) == PULLS:
            self.minutes.append((self.spent, len(self.requests)))
            self.moved()
            for index, pull in enumerate(pulls):
                self.happen(pull["number"], pull["head"]["sha"], len(self.minutes) - 2 * index)
        return super().serve_api(method, url, headers, body)

    def happen(self, number: int, head: str, minute: int) -> None:
        if minute == 1:
            self.workflow(head)
            self.status(head, "pending", "coverage")
        for job, begins, ends in (("lint", 2, 3), ("tests", 2, 6), ("docs", 3, 4)):
            if minute in (begins, ends):
                self.check_run(head, job, "success" if minute == ends else None, log="")
        if minute == 7:
            self.workflow(head, "success")
            self.status(head, "success", "coverage")
            self.comment(number, "Coverage is unchanged.", by="coverage[bot]")
        if minute == 15:
            self.review(number, "approve", "Good.")


def measure(root: str) -> Iterator[Row]:
    os.mkdir(tools := Path(root, "tools"))
    link_system_tools(tools)
    with contextlib.closing(BusyGitHub(Path(root))) as forge, contextlib.closing(Sandbox(tools)) as sandbox:
        sandbox.use_standin_codex()
        sandbox.use_standin_claude()
        make_repository(sandbox)
        forge.adopt(sandbox)
        for task in (f"t{number}" for number in range(1, PULLS + 1)):
            forge.open_issue(f"Part {task}", "## Acceptance criteria\n\n- It is there", labels=["night"])
            verdict = {"task_id": task, "verdict": "approved", "results": [{"id": "AC-001", "passed": True}]}
            sandbox.codex_script.on(f"Build task {task}.", Shell(f"echo done > {task}.txt"), done(task), "Done.")
            sandbox.claude_script.on(f"Review task {task},", CallTool("give_verdict", verdict), "Approved.")
        sandbox.env["AGENTBRIDGE_FORGE_SECONDS"] = "1"
        flags = ("--to", "codex", "--permissions", "all", "--check", "tests:true")
        run = Run(sandbox, "--issues", "night", "--pr", "--watch", *flags)
        sandbox.wait_for(lambda: len(forge.minutes) > LOOKS or run.process.poll() is not None, timeout=900)
        if len(forge.minutes) <= LOOKS:
            raise SystemExit(run.progress)
    (opening, before), (counted, sent) = forge.minutes[0], forge.minutes[LOOKS]
    yield limit(f"GitHub's allowance used by {PULLS} open pull requests", counted - opening, "/h", ALLOWANCE / 10)
    yield Row("All their requests, with the 304s that are free", sent - before, "/h")
    yield Row("The allowance used to check the token and open them", opening, "requests")
