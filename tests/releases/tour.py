"""A tour of the commands, with the real Claude Code and the stand-in Codex, for their exit statuses and JSON keys."""

import json

from bridge.standins.script import CallTool, Shell, WriteFile
from tests.harness.project import CHECK, approval, done, make_repository, objection, waiting

# Programs branch on these, so the value is pinned too.
WORDS = ("ok", "code")


def keys_of(value, path):
    """The JSON type at each path. The members of a list share one."""
    yield path, "number" if type(value) in (int, float) else type(value).__name__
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
        for path, kind in keys_of(answer, f"{name}: json"):
            # A key that was null is pinned only as being there.
            self.facts[path] = "there"
            if kind != "NoneType":
                self.facts[f"{path} as {kind}"] = "there"
        if isinstance(answer, dict):
            self.facts |= {f"{name}: {word}": answer[word] for word in WORDS if word in answer}
        return answer

    def ask_each(self, *names):
        for name in names:
            self.ask(name)


def before_any_pair(tour):
    tour.ask_each("status #new", "budget #new", "history #new", "frobnicate", "send codex", "init", "start")
    tour.ask("doctor #failing", env={"AGENTBRIDGE_MANUAL": "1"})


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
    codex.on("Build task", WriteFile("hello.txt", "hello\n"), done(), "Built.")
    codex.on("Name the world", WriteFile("hello.txt", "hello world\n"), done(), "Named.")
    claude.on("Review task", objection(), "Not yet.", once=True)
    claude.on("Review task", approval(), "Good.")
    tour.ask_each("check add lint true --lane static", "check list", "check rm lint", "check rm none", "run t9")
    stopped = tour.ask("run spec.md --to codex --rounds 1 --unsandboxed", "--check", CHECK)
    tour.sandbox.abg("continue", stopped["attention"][0]["id"])
    tour.ask_each("run t1 --unsandboxed", "task add spec.md", "task show t1", "task show t9", "pause")
    tour.ask_each("task start t2 --to codex", "task cancel t2", "run t2", "continue #both")
    tour.ask("task add spec.md #again")
    tour.ask_each("run t3 --to claude --detach", "task cancel t3")


def upkeep(tour):
    tour.ask_each("resume", "up --print", "logs", "pairs --threads", "restart daemon", "watchdog --dry-run")
    tour.ask_each(
        "log verify", "log backup ../copy.db", "log salvage #running", "kill", "log salvage --backup ../copy.db"
    )
    tour.ask_each("pairs prune", "pairs rm main --yes", "pairs rm main --yes #gone")


def facts(sandbox):
    make_repository(sandbox)
    sandbox.use_standin_codex()
    sandbox.use_real_claude()
    tour = Tour(sandbox)
    for part in (before_any_pair, mail, tasks, upkeep):
        part(tour)
    return tour.facts
