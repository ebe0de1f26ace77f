"""The pure core on a virtual clock, with a real log. The test plays the agents and the work tree."""

import itertools

from bridge.core import commands, task_flow
from bridge.core.decide import decide, react
from bridge.core.state import AGENTS, State
from bridge.views.message_text import body
from bridge.views.stats import stats
from bridge.views.tasks import task_views
from protocol import control
from protocol.events.budget import Configured
from protocol.events.files import CheckFinished, CheckStarted
from protocol.events.process import Attached, DaemonStarted, LogCreated
from protocol.events.tasks import Check, Criterion, Finding, Result
from protocol.events.turns import ThreadBound
from protocol.quota import Reading, Window
from protocol.settings import Settings
from store.writer import LogWriter

CRITERIA = (Criterion("AC-001", "It works"), Criterion("AC-002", "It is tested"))
TESTS = Check("tests", "pytest")


class VirtualPair:
    def __init__(self, path):
        self.log, self.state, self.now = LogWriter(str(path)), State(), 1_800_000_000.0
        self.numbers = itertools.count(1)
        self.files = "files-1"
        self.note(LogCreated("pair", "salt", "secret"))
        self.configure()
        self.restart()
        for name in AGENTS:
            self.note(ThreadBound(name, name))

    def do(self, command):
        try:
            return decide(self.state, command, self.now, self.append)
        finally:
            self.wait(0)

    def append(self, event):
        self.log.append(self.state.seq, self.now, event)

    def wait(self, seconds):
        self.now += seconds
        react(self.state, self.now, self.append)

    def note(self, event):
        self.do(commands.Note(event))

    def configure(self, **settings):
        self.note(Configured(Settings(**settings)))

    def restart(self):
        self.note(DaemonStarted(1, "test"))
        self.note(Attached("codex", "turns"))
        self.note(Attached("claude", "channel", instance="one", headless=True))

    def quota(self, name, percent, seconds=7200):
        self.do(control.Quota(name, Reading(name, self.now, Window(percent, self.now + seconds))))

    # The agents

    def is_woken(self, name):
        return bool(self.state.agents[name].unread)

    def begin(self, name):
        """Take what was sent into a new turn, and return its text."""
        assert self.is_woken(name), f"nothing was sent to {name}"
        self.do(commands.Begin(name, name, f"turn{next(self.numbers)}"))
        return self.read(name)

    def read(self, name):
        texts = []
        while sent := list(self.state.agents[name].unread.values()):
            self.do(commands.Receive(name, tuple(m.id for m in sent), "item" if name == "codex" else "hook", name))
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

    def add(self, builder="codex", **options):
        added = self.do(control.AddTask("A task", "The whole spec.", CRITERIA, builder, (TESTS,), **options))
        self.start_next()
        return added.task

    def start_next(self):
        if (task := task_flow.next_job(self.state)) and task.step == "queued":
            self.do(commands.BeginTask(task.id, "base"))

    def build(self, tokens=0, passes=True):
        name = self.task.builder
        text = self.begin(name)
        self.spend(name, tokens)
        self.do(commands.Report(name, self.task.id, "Done."))
        self.end(name)
        self.check(passes)
        return text

    def check(self, passes=True):
        task = task_flow.next_job(self.state)
        assert task.step == "checking"
        self.note(CheckStarted(task.id, "tests", "input", self.files))
        outcome = ("passed", 0, "all green") if passes else ("failed", 1, "one is red")
        self.note(CheckFinished(task.id, "tests", *outcome, 1.0))
        self.do(commands.ConcludeChecks(task.id, *((self.files, "the diff") if passes else ())))

    def verdict(self, name, approves=True, task=None):
        results = (Result("AC-001", True), Result("AC-002", approves))
        word, findings = ("approved", ()) if approves else ("changes_requested", (Finding("Add one.", "a.py", 7),))
        return self.do(commands.Judge(name, task or self.task.id, word, self.files, "", results, findings))

    def review(self, approves=True, tokens=0):
        name = other(self.task.builder)
        text = self.begin(name)
        self.spend(name, tokens)
        self.verdict(name, approves)
        self.end(name)
        return text

    # What the person sees

    def waiting(self):
        return [concern.kind for concern in (*self.state.holds.values(), *self.state.attention.values())]

    def reports(self):
        return task_views(self.log, self.state)

    def stats(self, since=0):
        return stats(self.log, since, now=self.now)


def other(name):
    return next(peer for peer in AGENTS if peer != name)
