"""The pure core with a clock that the test owns. The test plays both agents and the person."""

from bridge.core import commands
from bridge.core.decide import decide, react
from bridge.core.state import State
from protocol import control
from protocol.events.attention import HoldPlaced
from protocol.events.budget import Configured
from protocol.events.mail import MessageQueued, MessagesSent
from protocol.events.process import Attached, LogCreated
from protocol.events.turns import ThreadBound
from protocol.quota import Reading, Window
from protocol.settings import Settings


class Pair:
    def __init__(self, route="socket", **settings):
        self.state, self.now, self.events, self.wake_at = State(), 1_800_000_000, [], None
        self.note(LogCreated("pair", "salt", "secret"), Configured(Settings(**settings)))
        self.note(Attached("codex", "turns"), Attached("claude", route, instance="one"))
        self.note(ThreadBound("codex", "T"), ThreadBound("claude", "T"))

    def tell(self, *told):
        try:
            return [decide(self.state, command, self.now, self.events.append) for command in told][-1]
        finally:
            self.wake_at = react(self.state, self.now, self.events.append)

    def note(self, *events):
        self.tell(*map(commands.Note, events))

    def wait(self, seconds):
        """Only the core's own wishes to be woken move it, so a timer that it forgot shows."""
        end = self.now + seconds
        while self.wake_at is not None and self.wake_at <= end:
            self.now = self.wake_at
            self.wake_at = react(self.state, self.now, self.events.append)
        self.now = end

    def post(self, sender, to, text, **options):
        return self.tell(commands.Post(sender, to, text, **options)).id

    def hold(self, kind, agent="codex"):
        if kind in ("budget", "admission"):
            window = Window(95 if kind == "budget" else 86, self.now + 7200)
            self.tell(control.Quota(agent, Reading("codex", self.now, window)))
        else:
            self.note(HoldPlaced("h1", kind, "Held.", agent))

    def takes(self, agent, turn, thread="T"):
        """The agent begins a turn, or goes on in it, with all that was sent to it."""
        if agent_turn(self.state, agent, thread) != turn:
            self.tell(commands.Begin(agent, thread, turn))
        unread = tuple(self.state.agents[agent].unread)
        self.tell(commands.Receive(agent, unread, "item" if agent == "codex" else "hook", thread))

    def ends(self, agent, status="completed", thread="T", **facts):
        self.tell(commands.Finish(agent, thread, agent_turn(self.state, agent, thread), status, **facts))

    @property
    def messages(self):
        return {event.id: event for event in self.events if isinstance(event, MessageQueued)}

    def sends(self, to):
        return [event for event in self.events if isinstance(event, MessagesSent) and event.to == to]

    def sent(self, to):
        """Each send as a line: the texts that it carries, and the kinds of the bridge's own messages."""
        names = {m.id: m.kind if m.sender == "bridge" else m.text for m in self.messages.values()}
        return [" ".join(names[message_id] for message_id in send.ids) for send in self.sends(to)]

    @property
    def attention(self):
        return [concern.kind for concern in self.state.attention.values()]


def agent_turn(state, agent, thread):
    return (turn := state.agents[agent].turns.get(thread)) and turn.id
