"""The witness: what was committed, what went over the wires, and what the agents really got."""

import re
from collections import Counter

from bridge.core.evolve import evolve
from bridge.core.state import State
from protocol.errors import Refused
from protocol.events import mail, type_name
from tests.simulation import checkers

TEXT = re.compile(r"<\d+>")
# Fields that say which path the core took, and so are counted apart.
VARIANTS = ("kind", "hold", "how", "status", "outcome", "receipt", "verdict")


class Watch:
    """Every text that a person or a model writes is a serial number, by which it is followed from end to end."""

    def __init__(self, world):
        self.world = world
        self.state = State()  # As committed.
        self.events = []
        self.messages = {}  # By id.
        self.accepted, self.refused = [], []  # By what the sender was told.
        self.spoken = []  # What Codex said that must cross.
        self.unwatched = {}  # What it said in a thread that the pair had yet to bind, and where.
        self.clock_went_back = False
        self.got = {"claude": [], "codex": []}
        self.client_ids = []
        self.unwritten = Counter()  # Sends that are committed, and have yet to go out.
        self.approvals = set()
        self.blind_pushes, self.lost_pushes = set(), set()

    def new_text(self):
        return f"<{next(self.world.serial)}>"

    def committed(self, written):
        for seq, at, event in written:
            try:
                for checker in checkers.AT_EACH_EVENT:
                    checker(self, event, at)
            except AssertionError as violation:
                self.report(violation)
            evolve(self.state, event, at)
            self.events.append(event)
            self.note(seq, event)

    def report(self, violation):
        """From outside the daemon's stack, where no handler of its own can swallow it."""

        def fail():
            raise violation

        self.world.after(0, fail)

    def note(self, seq, event):
        name = type_name(type(event))
        variant = next((getattr(event, field) for field in VARIANTS if hasattr(event, field)), "")
        self.world.counts[f"{name} {variant}".strip()] += 1
        if self.world.trace is not None:
            fields = (getattr(event, field) for field in event.__struct_fields__ if field != "key")
            self.world.say("log", f"{seq} {name} {' '.join(str(value)[:70] for value in fields if value)}")
        if isinstance(event, mail.MessageQueued):
            self.messages[event.id] = event
        elif isinstance(event, mail.MessagesSent):
            self.unwritten.update(event.ids)
            if event.how == "push" and not self.state.agents[event.to].gives_receipts:
                self.blind_pushes.update(event.ids)

    def wrote(self, message_id):
        self.unwritten[message_id] -= 1
        if self.unwritten[message_id] < 0:
            self.report(checkers.Violation("holds", f"{message_id} went out with no committed decision to send it"))

    def pushed(self, push):
        for letter in push["letters"] if push["push"] == "mail" else ():
            self.wrote(letter["id"])

    def dropped(self, push):
        self.lost_pushes.update(letter["id"] for letter in push["letters"])

    def answered(self, text, answer):
        if isinstance(answer, Refused):
            self.world.count(f"refused {answer.code}")
            self.refused.append(text)
        else:
            self.accepted.append(text)

    def said(self, text, thread):
        if thread not in self.state.agents["codex"].threads:
            self.unwatched[text] = thread
        self.spoken.append(text)

    def server_died(self):
        """Only loaded threads can be listed, so one that the person opened unseen is out of reach from now on."""
        known = self.state.agents["codex"].threads
        self.spoken = [text for text in self.spoken if self.unwatched.get(text) in (None, *known)]

    def ran(self, client_id, text):
        self.client_ids.append(client_id)
        self.got["codex"] += TEXT.findall(text)

    def seen(self, text):
        self.got["claude"] += TEXT.findall(text)
