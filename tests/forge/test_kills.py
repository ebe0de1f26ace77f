"""The daemon is killed before and after every push and post, on a real Gitea. The agents are stand-ins."""

import collections
import copy
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness.project import Run, done

CRITERION = "## Acceptance criteria\n\n- [ ] It is written\n"
HOP_HEADERS = ("host", "connection", "content-length", "transfer-encoding", "accept-encoding")


class Ambush(BaseHTTPRequestHandler):
    """A proxy. Each write is first lost with its daemon, and then made with no daemon left to hear of it."""

    def do_GET(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if write := self.write_in(body):
            server.tries[write] += 1
        attempt = server.tries[write]
        if attempt == 1:
            server.kill()
            return
        headers = {name: value for name, value in self.headers.items() if name.lower() not in HOP_HEADERS}
        reply = server.gitea.request(self.command, self.path, headers=headers, content=body)
        if attempt == 2:
            assert reply.is_success, reply.text
            server.kill()
            return
        self.send_response(reply.status_code)
        for name in {"content-type", "link", "www-authenticate"} & reply.headers.keys():
            self.send_header(name, reply.headers[name])
        self.end_headers()
        self.wfile.write(reply.content)

    do_POST = do_PATCH = do_GET

    def write_in(self, body):
        if not self.server.kill or self.command == "GET" or body == b"{}" or self.path.endswith("upload-pack"):
            return None
        if self.path.endswith("receive-pack"):
            return "push", *re.search(rb" ([0-9a-f]{40}) (refs/[^\0]+)", body).groups()
        return "edit" if self.command == "PATCH" else self.path.rpartition("/")[2], self.path, body

    def log_message(self, *_):
        pass


class Night:
    def __init__(self, sandbox, forge, proxy):
        self.sandbox, self.forge, self.tries = sandbox, forge, proxy.tries

    def works(self, words, task, command):
        results = [{"id": "AC-001", "passed": True}]
        verdict = CallTool("give_verdict", {"task_id": task, "verdict": "approved", "results": results})
        for script in (self.sandbox.codex_script, self.sandbox.claude_script):
            script.on(f"Review task {task}", verdict, "Approved.")
            script.on(words, Shell(command), done(task), "Built.")

    def start(self, *flags):
        self.run = Run(self.sandbox, "--issues", "night", "--pr", "--check", "there:test -f spec.md", *flags)

    def until(self, condition):
        def has_ended():
            return self.run.process.poll() is not None and pytest.fail(self.run.progress)

        return self.sandbox.wait_for(lambda: condition() or has_ended(), timeout=150)

    def finish(self):
        """The same command again must find nothing to make. Returns how many writes of each kind there were."""
        self.sandbox.abg("run", "--stop")
        self.run.end()
        self.start()
        assert self.run.end()[0] == 0, self.run.progress
        # An edit makes nothing. It may be sent again, or give way to a later one, as when Gitea moves a child itself.
        edits = {write for write in self.tries if write[0] == "edit"}
        assert [write for write, count in self.tries.items() if (count > 3 if write in edits else count != 2)] == []
        assert all(pull["head"]["sha"][:12] in pull["body"] for pull in self.forge.pulls())
        return collections.Counter(write[0] for write in self.tries)


@pytest.fixture
def night(team, forge):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Ambush) as proxy,
        httpx2.Client(base_url=forge.address, timeout=60) as gitea,
    ):
        proxy.gitea, proxy.kill, proxy.tries = gitea, None, collections.Counter()
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        front = copy.copy(forge)
        front.address = f"http://127.0.0.1:{proxy.server_port}"
        front.adopt(team)
        team.env |= {"AGENTBRIDGE_FORGE_SECONDS": "1", "AGENTBRIDGE_CI_START_SECONDS": "1"}
        proxy.kill = team.kill_daemon
        yield Night(team, forge, proxy)
        proxy.shutdown()


def commits(forge, pull):
    return int(forge.git("rev-list", "--count", "--first-parent", f"main..{pull['head']['label']}"))


@pytest.mark.timeout(400)
def test_a_pull_request_and_an_answer(night, forge):
    forge.open_issue("Greet", CRITERION, labels=["night"])
    night.works("Build task t1", "t1", "echo hello > hello.txt")
    night.works("Name the world", "t1", "echo hello world > hello.txt")
    night.start("--watch")
    [pull] = night.until(forge.pulls)
    forge.comment(pull["number"], "Name the world.")
    night.until(lambda: len(forge.comments(pull["number"])) > 1)

    assert night.finish() == {"push": 2, "pulls": 1, "edit": 1, "comments": 1}
    assert (len(forge.pulls()), len(forge.branches()), commits(forge, pull)) == (1, 2, 2)
    assert len(forge.comments(pull["number"])) == 2


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_a_stack_with_ci_a_persons_commit_and_a_squash(night, forge):
    def shows(pull, path):
        return forge.git("show", f"{pull['head']['label']}:{path}")

    greet = forge.open_issue("Greet", CRITERION, labels=["night"])
    forge.open_issue("Wave", CRITERION, labels=["night"], blocked_by=[greet])
    night.works("Build task t1", "t1", "echo helo > hello.txt")
    night.works("Build task t2", "t2", "echo o/ > wave.txt")
    night.works("helo is no word", "t1", "echo hello > hello.txt")
    night.works("Name the world", "t1", "echo hello world > hello.txt")
    night.start("--watch")
    night.until(lambda: len(forge.pulls()) == 2)
    parent, child = forge.pulls()
    forge.status(parent["head"]["sha"], "failure", "spelling", "helo is no word")
    night.until(lambda: shows(child, "hello.txt") == "hello")
    forge.commit(parent["head"]["label"], {"notes.txt": "mine"})
    forge.review(parent["number"], "changes", "Name the world.")
    night.until(lambda: shows(child, "hello.txt") == "hello world" and forge.comments(parent["number"]))
    assert (commits(forge, parent), shows(child, "notes.txt")) == (4, "mine")
    forge.merge(parent["number"])
    night.until(lambda: forge.git("diff", "--name-only", f"main...{child['head']['label']}") == "wave.txt")

    made = night.finish()
    assert (
        made["pulls"],
        made["comments"],
    ) == (2, 1)
    assert [pull["base"]["ref"] for pull in forge.pulls()] == ["main", "main"]
    assert len(forge.comments(parent["number"])) == 1
