"""The pure core on a virtual clock, with a real log. The test plays the agents and the person."""

import itertools
import sqlite3

import msgspec
from msgspec.structs import replace

from bridge.core import commands, sessions
from bridge.core.admission import resets
from bridge.core.admission.carrying import ReopenMerged
from bridge.core.admission.facts import HISTORY_EVENTS, Facts, history_of
from bridge.core.admission.intake import Admit
from bridge.core.admission.selection import inquiry_for, inquiry_to_reopen
from bridge.core.controls import Relay
from bridge.core.decide import decide, react
from bridge.core.evolve import evolve
from bridge.core.pair import AGENTS
from bridge.core.state import State
from bridge.core.tasks import jobs
from bridge.core.tasks.outcomes import Begin, Conclude
from bridge.runtime import replay
from bridge.views.message_text import body
from bridge.views.stats import stats
from bridge.views.tasks import task_views
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import Access
from protocol.events.attention import HoldPlaced
from protocol.events.budget import Configured
from protocol.events.mail import MessageQueued, MessagesSent
from protocol.events.process import Attached, DaemonStarted, LogCreated
from protocol.events.resumes import ResumeTombstoned
from protocol.events.tasks import Check, Criterion, Finding, Result, TaskEnded, Terms
from protocol.events.turns import ThreadBound
from protocol.quota import Reading, Window, from_codex, from_status_line
from protocol.settings import BudgetSettings, Settings
from store import schema
from store.writer import LogWriter
from tests.core.budget.driver import START, codex_limits, status_line
from tests.core.files import Files

CRITERIA = (Criterion("AC-001", "It works"), Criterion("AC-002", "It is tested"))
TESTS = Check("tests", "pytest")
NIGHT = Terms("worktree", into="night", access=Access("sandbox"))


class LogInMemory(LogWriter):
    def connect(self):
        db = sqlite3.connect(":memory:", isolation_level=None)
        db.executescript(schema.EVENTS + schema.CACHES)
        return db


class Driver:
    """It stands in for the daemon too: jobs are done as they fall due, unless `held`, and sessions are kept up.

    Each agent's thread has the agent's name. `route` and `headless` say how Claude is attached.
    """

    def __init__(self, path=None, route="channel", headless=True, start=START, **settings):
        self.log = LogWriter(str(path)) if path else LogInMemory("")
        self.state, self.now, self.route, self.headless = State(), float(start), route, headless
        self.numbers, self.events, self.wake_at = itertools.count(1), [], None
        self.files, self.held = Files(), lambda job: False
        self.note(LogCreated("pair", "salt", "secret"))
        self.configure(**settings)
        self.restart()
        for name in AGENTS:
            self.note(ThreadBound(name, name))

    def do(self, *told):
        """The last command's answer. The rules run only after it, as when all share a commit."""
        try:
            return [self.decide(command) for command in told][-1]
        finally:
            self.settle()

    def facts_for(self, order):
        history = history_of(self.log.select(*HISTORY_EVENTS))
        inquiry = inquiry_for(self.state, order, history)
        facts = Facts(self.state.seq, history, inquiry and self.files.ancestry(inquiry))
        reset = resets.plan(self.state, order, facts)
        return replace(facts, ended={task: self.as_it_ended(task) for task in (reset.tasks if reset else ())})

    def as_it_ended(self, task):
        last = max(end.seq for end in self.log.select(TaskEnded) if end.event.task == task)
        return replay.replay(self.log, last - 1).tasks[task]

    def reopen_merged(self, task, text="Once more."):
        history, old = history_of(self.log.select(*HISTORY_EVENTS)), self.as_it_ended(task)
        ancestry = self.files.ancestry(inquiry_to_reopen(history[task], old))
        self.do(ReopenMerged(old, text, Facts(self.state.seq, history, ancestry)))

    def decide(self, command):
        if isinstance(command, control.Order):
            command = Relay(command, Admit(command, self.facts_for(command)))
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
            if name not in AGENTS and agent.link.attached != sessions.is_wanted(self.state, name):
                if agent.link.attached and agent.turn:
                    self.decide(commands.Finish(name, name, agent.turn.id, "cut"))
                if not agent.conversation.thread:
                    self.decide(commands.Bind(name, name))
                connect = commands.Connect(name, "turns" if agent.takes_turns else "channel", headless=True)
                self.decide(commands.Disconnect(name, "not wanted") if agent.link.attached else connect)
                return True
        return False

    def do_a_job(self):
        job = next(
            (job for job in jobs.due(self.state, self.now) if not (self.held(job) or self.files.must_wait(job))), None
        )
        if job and self.decide(Begin(job)):
            self.decide(Conclude(job, self.files.do(job)))
        return bool(job)

    def wait(self, seconds=1):
        """Only the core's own wishes to be woken move it, so a timer that it forgot shows."""
        end = self.now + seconds
        self.settle()
        while self.wake_at is not None and self.now < self.wake_at <= end:
            self.now = self.wake_at
            self.settle()
        self.now = end

    def until(self, seconds):
        """Wait until this long after the start."""
        self.wait(START + seconds - self.now)

    def jump(self, seconds):
        """The same with no timer firing on the way, as in sleep."""
        self.now = START + seconds
        self.settle()

    def note(self, event):
        """Begin from a log that holds this event, whatever would have led to it."""
        evolve(self.state, event, self.now)
        self.append(event)
        self.settle()

    def configure(self, **settings):
        """The budget's settings may stand among the others."""
        budget = {name: settings.pop(name) for name in BudgetSettings.__struct_fields__ if name in settings}
        self.note(Configured(Settings(**{"budget": BudgetSettings(**budget)} | settings)))

    def restart(self):
        """A new daemon knows only the log."""
        self.state = replay.catch_up(State(), self.log)
        self.note(DaemonStarted(1, "test"))
        self.attach()

    def attach(self):
        self.note(Attached("codex", "turns"))
        self.note(Attached("claude", self.route, instance="one", headless=self.headless))

    def found(self, kind, /, **fields):
        found = (event for event in self.events if isinstance(event, kind))
        return [event for event in found if all(getattr(event, key) == value for key, value in fields.items())]

    def quota(self, name, percent, seconds=7200):
        self.do(commands.TakeReading(name, Reading(name, self.now, Window(percent, self.now + seconds))))

    def reads(self, name, five_hour=None, weekly=None):
        """A reading in the agent's own words. Each window is (percent used, seconds from the start to its reset)."""
        if name == "codex":
            reading = from_codex(codex_limits(five_hour, weekly), self.now)
        else:
            reading = from_status_line(status_line(five_hour, weekly, cost=len(self.events)), self.now)
        self.do(commands.TakeReading(name, reading))

    def advise(self):
        self.do(commands.Advise(cooldown_free=True))

    def hold(self, kind, name="codex"):
        if kind in ("budget", "admission"):
            self.quota(name, 95 if kind == "budget" else 86)
        else:
            self.note(HoldPlaced("h1", kind, "Held.", name))

    # Mail

    def post(self, sender, to, text, **options):
        return self.do(commands.Post(sender, to, text, **options)).id

    def reply(self, text="work", **options):
        """Claude's `reply`: the message, or the code of the refusal."""
        try:
            return self.do(commands.Post("claude", "codex", text, **options))
        except Refused as refusal:
            return refusal.code

    def codex_works(self, **options):
        message = self.reply(**options)
        self.takes("codex")
        return message

    @property
    def messages(self):
        return {event.id: event for event in self.found(MessageQueued)}

    def sends(self, name):
        return self.found(MessagesSent, to=name)

    def sent(self, name):
        """Every message that went to the agent, once for each time that it went."""
        messages = self.messages
        return [messages[sent] for send in self.sends(name) for sent in send.ids]

    def got(self, name):
        """The same by kind, and a notice by its topic."""
        return [message.topic if message.kind == "notice" else message.kind for message in self.sent(name)]

    def lines(self, name):
        """Each send as a line: the texts that it carries, and the kinds of the bridge's own messages."""
        words = {m.id: m.kind if m.sender == "bridge" else m.text for m in self.messages.values()}
        return [" ".join(words[message_id] for message_id in send.ids) for send in self.sends(name)]

    @property
    def outcomes(self):
        """Of the resumes."""
        return [event.outcome for event in self.found(ResumeTombstoned)]

    # The agents

    def is_woken(self, name):
        return bool(self.state.agents[name].mail.unread)

    def wait_until_woken(self, name, seconds=86400):
        end = self.now + seconds
        while not self.is_woken(name) and self.wake_at is not None and self.wake_at <= end:
            self.wait(self.wake_at - self.now)
        return self.is_woken(name)

    def begin(self, name):
        """Take what was sent into a new turn, and return its text."""
        assert self.is_woken(name), f"nothing was sent to {name}"
        self.starts_turn(name)
        return self.read(name)

    def starts_turn(self, name):
        self.do(commands.Begin(name, name, f"turn{next(self.numbers)}"))

    def takes(self, name):
        """Take what has been sent so far, into a new turn unless one runs, and return those messages."""
        agent = self.state.agents[name]
        ids = tuple(agent.mail.unread)
        assert ids, f"nothing was sent to {name}"
        begin = [] if name in agent.conversation.turns else [commands.Begin(name, name, f"turn{next(self.numbers)}")]
        self.do(*begin, commands.Receive(name, ids, "item" if agent.takes_turns else "hook", name))
        return [message for message in self.messages.values() if message.id in ids]

    def types(self, name):
        """The person starts a turn."""
        turn = f"turn{next(self.numbers)}"
        self.do(commands.Begin(name, name, turn), commands.TypeIn(name, name, turn))

    def read(self, name):
        texts, receipt = [], "item" if self.state.agents[name].takes_turns else "hook"
        while sent := list(self.state.agents[name].mail.unread.values()):
            self.do(commands.Receive(name, tuple(m.id for m in sent), receipt, name))
            texts += [body(self.log, self.log.event(message.seq)) for message in sent]
        return "\n".join(texts)

    def in_turn(self, kind, name, *arguments, **facts):
        return self.do(kind(name, name, self.state.agents[name].conversation.turns[name].id, *arguments, **facts))

    def spend(self, name, tokens, cached=0):
        self.in_turn(commands.Spend, name, f"r{next(self.numbers)}", f"{name}-model", (tokens, cached, 0))

    def say(self, name, text):
        self.in_turn(commands.Say, name, f"i{next(self.numbers)}", text)

    def end(self, name, status="completed", says="", **facts):
        turn = (name, name, self.state.agents[name].conversation.turns[name].id)
        said = [commands.Say(*turn, "last", says)] if says else []
        self.do(*said, commands.Finish(*turn, status, **facts))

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
        path = "a.py" if task.takes_tree else f"{task.spec.name or task.id}.py"
        self.write(files or {path: f"{'new' if passes else 'BUG'} {next(self.numbers)}"}, task.id)
        self.do(commands.ReportDone(name, task.id, "Done."))
        self.end(name)
        return text

    def verdict(self, name, approves=True, task=None):
        judged = self.state.tasks.get(task or self.task.id)
        changed_tests = (Result(path, approves, "It is meant.") for path in (judged.round.to_judge if judged else ()))
        results = (Result("AC-001", True), Result("AC-002", approves), *changed_tests)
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
        return [entry.kind for entry in (*self.state.holds.values(), *self.state.inbox.values())]

    def views(self):
        return task_views(self.log, self.state)

    def reports(self):
        """As `abg task list --json` has them."""
        return msgspec.json.decode(msgspec.json.encode(self.views()))

    def stats(self, since=0):
        return stats(self.log, since, now=self.now)


def other(name):
    return next(peer for peer in AGENTS if peer != name)
