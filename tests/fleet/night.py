"""A backlog on a fleet. Each task adds one file, which names the machine that built it."""

import contextlib
import json

import msgspec

from bridge.standins.script import CallTool, Shell
from protocol.errors import Refused
from store.reader import Log
from tests.harness import wait_for
from tests.harness.fleet import Fleet
from tests.harness.project import Run, done, make_repository

# Long enough that no worker is given up for being slow to come back.
WORKER_SECONDS = 6
# A worker is missed after 8 seconds, and a dead connection after 15.
PATIENCE_S = 90


def approval(task):
    results = [{"id": "AC-001", "passed": True}]
    return CallTool("give_verdict", {"task_id": task, "verdict": "approved", "results": results})


def events_of(host, type=None, **fields):
    """Read from the log itself, since a command for each look would take more than the machines do."""
    found = []
    for path in host.state.glob("bridges/*/events.db"):
        with contextlib.suppress(Refused), Log(str(path)) as log:
            found += [{"at": record.at, **msgspec.to_builtins(record.event)} for record in log.read(0)]
    wanted = fields | ({"type": type} if type else {})
    return [event for event in found if wanted.items() <= event.items()]


class Night(Fleet):
    def __init__(self, system_tools):
        super().__init__(system_tools)
        self.home.env["AGENTBRIDGE_WORKER_SECONDS"] = str(WORKER_SECONDS)
        self.home.env["AGENTBRIDGE_IDLE_SHUTDOWN_MS"] = "2000"
        self.tasks = []

    def write(self, *after):
        """A task for each argument, which names the task that it comes after, if any."""
        (specs := self.home.project / "specs").mkdir()
        for number, earlier in enumerate(after, 1):
            self.tasks.append(task := f"t{number}")
            order = f"---\nafter: [part-{earlier}]\n---\n" if earlier else ""
            (specs / f"part-{task}.md").write_text(f"{order}# Part {task}\n\n## Acceptance criteria\n\n- It is there\n")
        make_repository(self.home)
        self.start_hub()

    def machine(self, name, *, real=False):
        host = self.host(name)
        if real:
            host.models = host.use_real_codex(), host.use_real_claude()
        else:
            host.use_standin_codex()
            host.use_standin_claude()
        return host

    def teach(self, host, **first):
        """`first` has the steps with which its builder begins a task, by the task's id."""
        for task in self.tasks:
            for opening in (f"Build task {task}.", f"Fix task {task}:", f"Take over task {task}:"):
                steps = first.get(task, ()) if opening.startswith("Build") else ()
                host.codex_script.on(opening, *steps, *self.work(host, task))
            host.claude_script.on(f"Review task {task}", approval(task), "Approved.")
        return host

    def work(self, host, task):
        return Shell(f"echo {host.name} > {task}.txt"), done(task), "Done."

    def worker(self, name, jobs=1, **first):
        return self.admit(self.teach(self.machine(name), **first), "--jobs", jobs, "--permissions", "all")

    def run(self, *flags, check="git diff --check"):
        crew = ("--to", "codex", "--local-jobs", "0", "--jobs", "4")
        return Run(self.home, "specs", "--into", "night", "--check", f"tests:{check}", *crew, *flags)

    def events(self, type=None, **fields):
        return events_of(self.home, type, **fields)

    def wait_for(self, condition, what=None):
        __tracebackhide__ = True
        return wait_for(condition, what, timeout=PATIENCE_S, context=self.describe)

    def wait_for_event(self, type, host=None, **fields):
        __tracebackhide__ = True
        return self.wait_for(lambda: events_of(host or self.home, type, **fields), f"{type} {fields}")[-1]

    def describe(self):
        lines = []
        for host in self.hosts:
            texts = [path.read_text() for path in (*host.root.glob("*.txt"), *host.state.glob("*/*/agentbridge.log"))]
            lines += [f"--- {host.name}", *(text[-1500:] for text in texts)]
            lines += [json.dumps(event)[:200] for event in events_of(host)[-12:]]
        return "\n".join(lines)

    def builders(self, run=None):
        """Once the run has ended well: who built each task, each of which was merged exactly once."""
        self.wait_for(lambda: any(not event.get("stalled") for event in self.events("run.ended")))
        if run:
            assert run.end()[0] == 0, self.describe()
        git = lambda *words: self.home.run("git", *words).stdout.split()  # noqa: E731
        assert len(git("rev-list", "HEAD..night")) == len(self.tasks), self.describe()
        added = git("log", "--format=", "--name-only", "HEAD..night", "--", "t*.txt")
        assert sorted(added) == [f"{task}.txt" for task in self.tasks]
        assert sorted(event["task"] for event in self.events("task.ended", outcome="approved")) == self.tasks
        assert set(git("log", "--format=%ae %ce", "HEAD..night")) == {"t@example.org"}
        lives = [event for event in self.events() if event["type"] == "run.ended" or event.get("reason") == "idle"]
        assert lives[0]["type"] == "run.ended", "home, which has no agent of its own, left in the midst of the run"
        self.home.abg("log", "verify")
        return git("show", *(f"night:{task}.txt" for task in self.tasks))
