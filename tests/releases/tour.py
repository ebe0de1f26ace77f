"""A tour of the commands, with stand-ins for both agents, for their exit statuses and JSON keys."""

import json

from bridge.standins.script import CallTool, Shell, WriteFile
from tests.harness.project import CHECK, approval, done, make_repository, objection, verdict, waiting
from tests.releases import manual

# Programs branch on these, so the value is pinned too.
WORDS = ("ok", "reason")
# What stands for a value of which only the type is pinned.
TYPES = ("<str>", "<number>", "<list>", "<dict>")


def keys_of(value, path):
    """The JSON type at each path. The members of a list share one."""
    yield path, value[1:-1] if value in TYPES else manual.type_of(value)
    if isinstance(value, dict):
        for key, member in value.items():
            yield from keys_of(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from keys_of(member, f"{path}.*")


class Tour:
    def __init__(self, sandbox):
        self.sandbox, self.facts = sandbox, {}

    def ask(self, name, *words, env=None):
        """`name` is the start of the command line. The other words differ from one day to the next."""
        result = self.sandbox.abg(*name.partition(" #")[0].split(), *words, "--json", env=env, check=False)
        answer = json.loads(result.stdout or "null")
        self.facts[f"{name}: exit status"] = result.returncode
        shown = manual.shown(answer, manual.shape_of(name))
        for path, kind in keys_of(shown, f"{name}: json"):
            # A key that was null is pinned only as being there.
            self.facts[path] = "there"
            if kind != "NoneType":
                self.facts[f"{path} as {kind}"] = "there"
        if isinstance(shown, dict):
            self.facts |= {f"{name}: {word}": shown[word] for word in WORDS if word in shown}
        return answer

    def ask_each(self, *names):
        for name in names:
            self.ask(name)


def before_any_pair(tour):
    tour.ask_each("status #new", "budget #new", "history #new", "frobnicate", "send codex", "init", "start")
    tour.ask("doctor #failing", env={"PATH": tour.sandbox.root})
    tour.ask_each("agent list", "agent rm none", "task add spec.md --dry-run")


def mail(tour):
    sandbox = tour.sandbox
    sandbox.codex_script.on(
        "errand", *[Shell("true", ask_approval=True)] * 2, CallTool("ask_person", {"question": "?"})
    )
    tour.ask_each("send codex hello --wait --key k", "send codex other --key k", "pause codex")
    tour.ask("cancel", tour.ask("send codex later")["id"])
    tour.ask_each("cancel m99", "continue", "continue --override 1m", "send codex errand")
    tour.ask("approve", waiting(sandbox, "permission")["id"])
    request = waiting(sandbox, "permission")["id"]
    tour.ask_each("inbox", "status")
    tour.ask("deny", request)
    tour.ask("answer", waiting(sandbox, "question")["id"], "Yes")
    tour.ask("bind", sandbox.status()["codex"]["threadId"])


def tasks(tour):
    claude, codex = tour.sandbox.claude_script, tour.sandbox.codex_script
    codex.on("Build task t1", WriteFile("hello.txt", "hello\n"), done(), "Built.")
    codex.on("Name the world", WriteFile("hello.txt", "hello world\n"), done(), "Named.")
    claude.on("Review task t1", objection(), "Not yet.", once=True)
    claude.on("Review task t1", approval(), "Good.")
    tour.ask_each("check add lint true --lane static", "check list", "check rm lint", "check rm none", "run t9")
    stopped = tour.ask("run spec.md --to codex --rounds 1 --unsandboxed", "--check", CHECK)
    tour.sandbox.abg("continue", stopped["attention"][0]["id"])
    tour.ask_each("run t1 --unsandboxed", "task add spec.md", "task show t1", "task show t9", "pause")
    tour.ask_each("task start t2 --to codex", "task cancel t2", "run t2", "continue #both")
    tour.ask("task add spec.md #again")
    tour.ask_each("run t3 --to claude --detach", "task cancel t3")


def worktrees(tour):
    sandbox = tour.sandbox
    (specs := sandbox.root / "specs").mkdir()
    (specs / "part.md").write_text((sandbox.project / "spec.md").read_text().replace("Greet the world", "A part"))
    (specs / "README.md").write_text("No spec.")
    sandbox.codex_script.on("Build task t4", Shell("echo part > part.txt"), done("t4"), "Built.")
    sandbox.claude_script.on("Review task t4", approval("t4"), "Good.")
    tour.ask_each("task add ../specs --dry-run", "run ../specs --into night --dry-run")
    tour.ask("run ../specs --into night --to codex --unsandboxed", "--check", "part:true")
    tour.ask_each("task list", "task diff t4", "task diff t4 --stat", "task prune --dry-run", "report", "stats")
    tour.ask_each("history", "budget", "export", "task accept t9", "task note t9 Hello")
    sandbox.claude_script.on("Review task t5", verdict("t5", "changes_requested", [{"text": "No."}]), "Not yet.")
    tour.ask("review --by claude")
    tour.ask("task undo t1", "--yes")  # Since release 2 it asks: see CHANGELOG.md.


def upkeep(tour):
    tour.ask_each("resume", "up --print", "logs", "pairs --threads", "restart daemon", "watchdog --dry-run")
    tour.ask_each(
        "log verify", "log backup ../copy.db", "log salvage #running", "kill", "log salvage --backup ../copy.db"
    )
    tour.ask_each("pairs prune", "pairs rm main --yes", "pairs rm main --yes #gone")


def facts(sandbox):
    make_repository(sandbox)
    tour = Tour(sandbox)
    for part in (before_any_pair, mail, tasks, worktrees, upkeep):
        part(tour)
    return tour.facts
