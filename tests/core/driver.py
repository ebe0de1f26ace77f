"""The pure core on a virtual clock, with a real log. The test plays the agents and the person."""

import itertools

from bridge.core import commands, sessions
from bridge.core.decide import decide, react
from bridge.core.pair import AGENTS
from bridge.core.state import State
from bridge.core.tasks import jobs
from bridge.core.tasks.outcomes import Conclude
from bridge.views.message_text import body
from bridge.views.stats import stats
from bridge.views.tasks import task_views
from protocol import control
from protocol.events.agents import Access
from protocol.events.budget import Configured
from protocol.events.files import CheckStarted
from protocol.events.process import Attached, DaemonStarted, Detached, LogCreated
from protocol.events.tasks import Check, Criterion, Finding, Result, Terms
from protocol.events.turns import ThreadBound
from protocol.quota import Reading, Window
from protocol.settings import Settings
from store.writer import LogWriter
from tests.core.files import Files, is_check

CRITERIA = (Criterion("AC-001", "It works"), Criterion("AC-002", "It is tested"))
TESTS = Check("tests", "pytest")
NIGHT = Terms("worktree", into="night", access=Access("sandbox"))


class Driver:
    """It stands in for the daemon too: jobs are done as they fall due, unless `held`, and sessions are kept up."""

    def __init__(self, path):
        self.log, self.state, self.now = LogWriter(str(path)), State(), 1_800_000_000.0
        self.numbers, self.events, self.wake_at = itertools.count(1), [], None
        self.files, self.held = Files(), lambda job: False
        self.note(LogCreated("pair", "salt", "secret"))
        self.configure()
        self.restart()
        for name in AGENTS:
            self.note(ThreadBound(name, name))

    def do(self, command):
        try:
            return self.decide(command)
        finally:
            self.settle()

    def decide(self, command):
        return decide(self.state, command, self.now, self.append)

    def append(self, event):
        self.log.append(self.state.seq, self.now, event)
        self.events.append(event)

    def settle(self):
        for _ in range(1000):
            self.wake_at = react(self.state, self.now, self.append)
            if not (self.keep_sessions() or self.do_a_job()):
                return
        raise AssertionError(f"the core never comes to rest: {self.events[-5:]}")

    def keep_sessions(self):
        for name, agent in self.state.agents.items():
            if name not in AGENTS and agent.attached != sessions.is_wanted(self.state, name):
                if agent.attached and agent.turn:
                    self.decide(commands.Finish(name, name, agent.turn.id, "cut"))
                if not agent.thread:
                    self.decide(commands.Note(ThreadBound(name, name)))
                attached = Attached(name, "turns" if agent.takes_turns else "channel", headless=True)
                self.decide(commands.Note(Detached(name, "not wanted") if agent.attached else attached))
                return True
        return False

    def do_a_job(self):
        job = next((job for job in jobs.due(self.state, self.now) if not self.held(job)), None)
        if job:
            task = self.state.tasks.get(job.task)
            if is_check(job):
                self.decide(commands.Note(CheckStarted(task.id, job.check.label, "input", task.snapshot, job.purpose)))
            self.decide(Conclude(job, self.files.do(job, task)))
        return bool(job)

    def wait(self, seconds):
        """Only the core's own wishes to be woken move it, so a timer that it forgot shows."""
        end = self.now + seconds
        self.settle()
        while self.wake_at is not None and self.now < self.wake_at <= end:
            self.now = self.wake_at
            self.settle()
        self.now = end

    def note(self, event):
        self.do(commands.Note(event))

    def configure(self, **settings):
        self.note(Configured(Settings(**settings)))

    def restart(self):
        self.note(DaemonStarted(1, "test"))
        self.note(Attached("codex", "turns"))
        self.note(Attached("claude", "channel", instance="one", headless=True))

    def found(self, kind, /, **fields):
        found = (event for event in self.events if isinstance(event, kind))
        return [event for event in found if all(getattr(event, key) == value for key, value in fields.items())]

    def quota(self, name, percent, seconds=7200):
        self.do(control.Quota(name, Reading(name, self.now, Window(percent, self.now + seconds))))

    # The agents

    def is_woken(self, name):
        return bool(self.state.agents[name].unread)

    def wait_until_woken(self, name, seconds=86400):
        end = self.now + seconds
        while not self.is_woken(name) and self.wake_at is not None and self.wake_at <= end:
            self.wait(self.wake_at - self.now)
        return self.is_woken(name)

    def begin(self, name):
        """Take what was sent into a new turn, and return its text."""
        assert self.is_woken(name), f"nothing was sent to {name}"
        self.do(commands.Begin(name, name, f"turn{next(self.numbers)}"))
        return self.read(name)

    def read(self, name):
        texts, receipt = [], "item" if self.state.agents[name].takes_turns else "hook"
        while sent := list(self.state.agents[name].unread.values()):
            self.do(commands.Receive(name, tuple(m.id for m in sent), receipt, name))
            texts += [body(self.log, self.log.event(message.seq)) for message in sent]
        return "\n".join(texts)

    def in_turn(self, kind, name, *arguments, **facts):
        return self.do(kind(name, name, self.state.agents[name].turn.id, *arguments, **facts))

    def spend(self, name, tokens, cached=0):
        self.in_turn(commands.Spend, name, f"r{next(self.numbers)}", f"{name}-model", (tokens, cached, 0))

    def say(self, name, text):
        self.in_turn(commands.Say, name, f"i{next(self.numbers)}", text)

    def end(self, name, status="completed", **facts):
        self.in_turn(commands.Finish, name, status, **facts)

    def idle_turn(self, name):
        text = self.begin(name)
        self.end(name)
        return text

    # Tasks

    @property
    def task(self):
        return self.state.task

    def add(self, builder="codex", checks=(TESTS,), **options):
        return self.do(control.AddTask("A task", "The whole spec.", CRITERIA, builder, checks, **options)).task

    def run(self, *names, terms=NIGHT, builder="codex", checks=(TESTS,), **options):
        """A backlog. "b<a" is the item b, which comes after a."""
        parts = [name.split("<") for name in names]
        items = tuple(control.Item(name, f"Spec of {name}.", CRITERIA, name, tuple(after)) for name, *after in parts)
        return self.do(control.StartRun(items, builder=builder, checks=checks, terms=terms, **options)).run

    def get(self, task=None):
        return self.state.tasks[task] if task else self.task

    def write(self, files, task=None):
        self.files.tree_of(self.get(task)).update(files)

    def build(self, tokens=0, passes=True, task=None, files=None):
        """The builder's turn. Returns what it was told."""
        task = self.get(task)
        text = self.begin(name := task.actor)
        self.spend(name, tokens)
        path = "a.py" if task.takes_tree else f"{task.name or task.id}.py"
        self.write(files or {path: f"{'new' if passes else 'BUG'} {next(self.numbers)}"}, task.id)
        self.do(commands.Report(name, task.id, "Done."))
        self.end(name)
        return text

    def verdict(self, name, approves=True, task=None):
        results = (Result("AC-001", True), Result("AC-002", approves))
        word, findings = ("approved", ()) if approves else ("changes_requested", (Finding("Add one.", "a.py", 7),))
        return self.do(commands.Judge(name, task or self.task.id, word, "", results, findings))

    def review(self, approves=True, tokens=0, task=None, files=None, says=""):
        """The reviewer's turn, in which it writes `files` after its verdict. Returns what it was told."""
        task = self.get(task)
        text = self.begin(name := task.actor)
        self.spend(name, tokens)
        self.verdict(name, approves, task.id)
        self.write(files or {}, task.id)
        self.end(name, answer=says)
        return text

    def finish(self, task, files=None):
        self.build(task=task, files=files)
        self.review(task=task)

    # What the person sees

    def waiting(self):
        return [concern.kind for concern in (*self.state.holds.values(), *self.state.attention.values())]

    def reports(self):
        return task_views(self.log, self.state)

    def stats(self, since=0):
        return stats(self.log, since, now=self.now)


def other(name):
    return next(peer for peer in AGENTS if peer != name)
