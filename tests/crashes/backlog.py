"""A backlog for the real agents, with models that can take up their task from any request."""

import contextlib
import json
import re
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from bridge.standins.script import CallTool, Shell
from tests.harness import ABG
from tests.harness.agents import DUMMY_KEY
from tests.harness.project import make_repository

BRANCH = "night"
PROMPT = re.compile(r"(Build|Fix|Take over|Review) task (t\d+)")
# Every task rewrites the index, so those that run together conflict. The check fails on an index that is out of date.
CHECK = "index:sleep 0.3; ls *.part 2>/dev/null | cmp - index.txt"
BUILD = "sleep 0.3; echo done > {task}.part; ls *.part > index.txt"
FAILURE = re.compile(r"(?i)(?:exited with|exit) code -?[1-9]|bwrap:|error|unsupported call")


def take_up(request):
    """Whatever woke the model, it does the whole of the last step that it was asked for. Doing so twice is harmless."""
    asked = PROMPT.findall(json.dumps(request.body))
    # After a cut between a tool's result and the model's answer, one request has that result and the mail.
    if not asked or (request.tool_results and "[abg:" not in request.text):
        return None
    word, task = asked[-1]
    if word == "Review":
        verdict = {"task_id": task, "verdict": "approved", "results": [{"id": "AC-001", "passed": True}]}
        return [Shell("sleep 0.2; cat index.txt"), CallTool("give_verdict", verdict), "Approved."]
    return [Shell(BUILD.format(task=task)), CallTool("report_done", {"task_id": task, "summary": "Done."}), "Done."]


class Backlog:
    """`after` gives each task's dependency, or nothing."""

    def __init__(self, sandbox, after):
        self.sandbox, self.tasks = sandbox, [f"t{number}" for number in range(1, len(after) + 1)]
        sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
        self.models = {"codex": sandbox.use_real_codex()}
        # On disk, as a login is. A key that only the environment has dies with the last process that holds it.
        self.models["claude"] = sandbox.use_real_claude(env={"ANTHROPIC_API_KEY": DUMMY_KEY})
        for model in self.models.values():
            model.respond(take_up)
        del sandbox.env["ANTHROPIC_API_KEY"]
        (specs := sandbox.project / "specs").mkdir()
        for task, dependency in zip(self.tasks, after, strict=True):
            order = f"---\nafter: [part-{dependency}]\n---\n" if dependency else ""
            (specs / f"part-{task}.md").write_text(
                f"{order}# Part {task}\n\n## Acceptance criteria\n\n- It is listed\n"
            )
        (sandbox.project / "index.txt").write_text("")
        self.base = make_repository(sandbox)

    def start(self, builder):
        """Returns the command that follows the run, once the run is in the log."""
        self.sandbox.abg("start")
        self.log = Path(self.sandbox.status()["log"])
        arguments = ("specs", "--check", CHECK, "--into", BRANCH, "--to", builder, "--rounds", "10")
        follower = self.sandbox.spawn(ABG, "run", *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.sandbox.wait_for(lambda: self.events("run.started"), "the run to start")
        return follower

    def events(self, *kinds):
        with contextlib.closing(sqlite3.connect(f"file:{self.log}?mode=ro", uri=True, timeout=30)) as db:
            rows = db.execute("SELECT type, body FROM events ORDER BY seq").fetchall()
        return [json.loads(body) for kind, body in rows if not kinds or kind in kinds]

    def git(self, *arguments):
        return self.sandbox.run("git", *arguments, check=False).stdout

    def failed_calls(self):
        """What the models were told of the commands and tool calls that failed."""
        return [
            f"{name}: {' '.join(output.split())}"
            for name, model in self.models.items()
            for request in model.requests
            for output in request.tool_results.values()
            if FAILURE.search(output)
        ]

    def keep_evidence(self):
        """Returns a new directory with the log's events, the processes' logs and all that each model was told."""
        kept = Path(tempfile.mkdtemp(prefix="abg-evidence-"))
        (kept / "events.jsonl").write_text(self.sandbox.abg("events", check=False).stdout)
        for log in self.sandbox.state.glob("bridges/*/*.log"):
            shutil.copy(log, kept)
        for name, model in self.models.items():
            rows = [json.dumps({"text": each.text, "results": each.tool_results}) for each in model.requests]
            (kept / f"{name}.jsonl").write_text("\n".join(rows))
        return kept

    def problems(self):
        """What is wrong with a run that has ended, judged from git alone."""
        if (end := self.events("run.ended")[-1])["reason"] != "approved":
            return [f"the run ended as {end['reason']}: {self.sandbox.abg('inbox').stdout}"]
        found = []
        commits = self.git("rev-list", "--reverse", f"{self.base}..{BRANCH}").split()
        merged = [re.search(r"^Task: (t\d+)", self.git("log", "-1", "--format=%B", c), re.M)[1] for c in commits]
        if sorted(merged) != sorted(self.tasks):
            found.append(f"the branch has commits for {merged}")
        for count, commit in enumerate(commits, 1):
            if self.git("show", f"{commit}:index.txt").split() != sorted(f"{task}.part" for task in merged[:count]):
                found.append(f"the check fails on {commit}")
        if changed := self.git("status", "--porcelain"):
            found.append(f"the person's checkout has changed: {changed}")
        return found
