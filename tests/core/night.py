"""A pair on the pure core, with a clock that the test owns. The test plays both agents."""

import msgspec

from bridge.core import commands
from bridge.core.decide import decide, react
from bridge.core.evolve import evolve
from bridge.core.state import State
from protocol import control
from protocol.errors import Refused
from protocol.events.budget import Configured
from protocol.events.mail import MessageQueued, MessagesSent
from protocol.events.process import Attached, DaemonStarted, LogCreated
from protocol.events.resumes import ResumeTombstoned
from protocol.events.turns import ThreadBound
from protocol.quota import from_codex, from_status_line
from protocol.settings import BudgetSettings, Settings
from tests.core.budget.driver import START, codex_limits, status_line

THREAD = "thread"


class Night:
    """Windows are (percent used, seconds from the start to the reset), and times are seconds from the start."""

    def __init__(self, headless=False, **budget):
        self.state, self.now, self.log, self.wake_at = State(), START, [], None
        self.headless = headless
        self.note(LogCreated("pair", "salt", "secret"))
        self.configure(**budget)
        self.attach()
        for name in self.state.agents:
            self.note(ThreadBound(name, THREAD))

    def tell(self, *told):
        """The last command's answer."""
        try:
            return [decide(self.state, command, self.now, self.record) for command in told][-1]
        finally:
            self.settle()

    def settle(self):
        self.wake_at = react(self.state, self.now, self.record)

    def record(self, event):
        self.log.append((event, self.now))

    def note(self, event):
        self.tell(commands.Note(event))

    def configure(self, **budget):
        self.note(Configured(Settings(BudgetSettings(**budget))))

    def attach(self):
        self.note(Attached("codex", "turns"))
        self.note(Attached("claude", "channel", instance="one", headless=self.headless))

    def restart(self):
        """A new daemon knows only the log's JSON."""
        self.state = State()
        for event, at in self.log:
            evolve(self.state, msgspec.json.decode(msgspec.json.encode(event), type=type(event)), at)
        self.note(DaemonStarted(1, "test"))
        self.attach()

    def until(self, seconds):
        """Only the core's own wishes to be woken move it, so a forgotten timer fails the test."""
        while self.wake_at is not None and self.wake_at <= START + seconds:
            self.now = self.wake_at
            self.settle()
        self.now = START + seconds

    def wait(self, seconds=1):
        self.until(self.now - START + seconds)

    def jump(self, seconds):
        """The clock moves with no timer firing on the way, as in sleep."""
        self.now = START + seconds
        self.settle()

    # The agents.

    def reads(self, name, five_hour=None, weekly=None):
        if name == "codex":
            reading = from_codex(codex_limits(five_hour, weekly), self.now)
        else:
            reading = from_status_line(status_line(five_hour, weekly, cost=len(self.log)), self.now)
        self.tell(control.Quota(name, reading))

    def takes(self, name):
        """The agent receives what was sent to it, in a new turn unless one runs. Returns those messages."""
        agent = self.state.agents[name]
        ids = tuple(agent.unread)
        assert ids, f"nothing was sent to {name}"
        begin = [] if agent.turn else [commands.Begin(name, THREAD, f"turn-{len(self.log)}")]
        self.tell(*begin, commands.Receive(name, ids, "item" if name == "codex" else "hook", THREAD))
        return [message for message in self.events(MessageQueued) if message.id in ids]

    def types(self, name):
        """The person starts a turn."""
        turn = f"turn-{len(self.log)}"
        self.tell(commands.Begin(name, THREAD, turn), commands.Prompt(name, THREAD, turn))

    def ends(self, name, status="completed", says="", reset=None, checkpoint=""):
        turn = self.state.agents[name].turn.id
        said = [commands.Say(name, THREAD, turn, "item", says)] if says else []
        facts = {"reset_at": reset and START + reset, "checkpoint": checkpoint}
        self.tell(*said, commands.Finish(name, THREAD, turn, status, **facts))

    def reply(self, text="work", **options):
        """Claude's `reply`: the message, or the code of the refusal."""
        try:
            return self.tell(commands.Post("claude", "codex", text, **options))
        except Refused as refusal:
            return refusal.code

    def codex_works(self, **options):
        message = self.reply(**options)
        self.takes("codex")
        return message

    def advise(self, cooldown_free=True):
        self.tell(commands.Advise(cooldown_free))

    # What happened.

    def events(self, kind, /, **fields):
        found = (event for event, _ in self.log if isinstance(event, kind))
        return [event for event in found if all(getattr(event, key) == value for key, value in fields.items())]

    def sent(self, name):
        """Every message that went to the agent, once for each time that it went."""
        messages = {message.id: message for message in self.events(MessageQueued)}
        return [messages[sent] for event in self.events(MessagesSent, to=name) for sent in event.ids]

    def got(self, name):
        """The same by kind; a notice by its name."""
        return [
            message.id.removeprefix("system_").split("_salt")[0] if message.kind == "notice" else message.kind
            for message in self.sent(name)
        ]

    @property
    def outcomes(self):
        return [event.outcome for event in self.events(ResumeTombstoned)]
