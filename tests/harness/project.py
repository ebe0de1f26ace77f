"""A small git repository with a spec, and the steps with which a scripted agent builds and reviews it."""

import itertools
import json

from bridge.standins.script import CallTool
from tests.harness import ABG

SPEC = """\
# Greet the world

## Acceptance criteria

- [ ] AC-1: hello.txt says hello
- [ ] It names the world
"""
CHECK = "says:grep hello hello.txt"
RUN_NUMBERS = itertools.count(1)


def make_repository(sandbox):
    (sandbox.project / "spec.md").write_text(SPEC)
    sandbox.run("git", "init", "-q")
    sandbox.run("git", "config", "user.name", "T")
    sandbox.run("git", "config", "user.email", "t@example.org")
    sandbox.run("git", "add", ".")
    sandbox.run("git", "commit", "-qm", "Start")
    return sandbox.run("git", "rev-parse", "HEAD").stdout.strip()


def done(task="t1"):
    return CallTool("report_done", {"task_id": task, "summary": "Wrote it."})


def approval(task="t1", changed_tests=()):
    results = [{"id": "AC-1", "passed": True}, {"id": "ac_002", "passed": True}]
    results += [{"id": path, "passed": True, "note": "The spec asks for it."} for path in changed_tests]
    return CallTool("give_verdict", {"task_id": task, "verdict": "approved", "results": results})


def objection(task="t1"):
    results = [{"id": "AC-001", "passed": True}, {"id": "AC-002", "passed": False, "note": "No world."}]
    findings = [{"file": "hello.txt", "line": 1, "text": "Name the world."}]
    arguments = {"task_id": task, "verdict": "changes_requested", "results": results, "findings": findings}
    return CallTool("give_verdict", arguments)


def verdict(task, word, findings=()):
    """For a review that has no criteria."""
    return CallTool("give_verdict", {"task_id": task, "verdict": word, "results": [], "findings": list(findings)})


def task(sandbox, name="t1"):
    return sandbox.abg_json("task", "show", name)["task"]


def waiting(sandbox, kind):
    """The inbox's entry of this kind, once there is one."""
    return sandbox.wait_for(
        lambda: next((entry for entry in sandbox.abg_json("inbox")["entries"] if entry["kind"] == kind), None)
    )


class Run:
    """`abg run --json` in the background."""

    def __init__(self, sandbox, *arguments):
        self.sandbox, self.path = sandbox, sandbox.root / f"progress-{next(RUN_NUMBERS)}.txt"
        self.report = self.path.with_suffix(".json")  # A long one would fill a pipe, and the run would never end.
        with open(self.path, "w") as progress, open(self.report, "w") as report:
            self.process = sandbox.spawn(ABG, "run", *arguments, "--json", stdout=report, stderr=progress)

    @property
    def progress(self):
        return self.path.read_text()

    def end(self):
        """Its exit status and its report."""
        self.sandbox.wait_for(lambda: self.process.poll() is not None, "the run to end", timeout=90)
        return self.process.returncode, json.loads(self.report.read_text() or f'"{self.progress!r}"')
