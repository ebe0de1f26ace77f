"""Kills and freezes the daemon, `abg mcp` and the real app-server under traffic, then counts what arrived.

A seed fixes the kinds, victims and pauses of the faults. Where each one lands is up to the scheduler.
"""

import contextlib
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from random import Random

import msgspec
import psutil

from bridge.runtime.replay import replay
from bridge.views.status import status
from store.pairs import load_pair
from store.reader import Log

from .traffic import ANSWER, TOKEN, Model, Traffic

VICTIMS = ("daemon", "mcp", "app-server")
LONGEST_GAP_S = 0.3  # About one whole turn, so that every step of a turn gets hit.
LONGEST_FREEZE_S = 1.5  # Longer than the daemon takes to act on a doubt.
SETTLE_S = 120  # For the backlog, on a loaded machine.
SETTINGS = {"AGENTBRIDGE_LOOP_GUARD_ROUNDS": "0", "AGENTBRIDGE_RETRY_SECONDS": "0.05"}


@dataclass
class Tally:
    """What one run saw. Messages and answers are named by their tokens."""

    accepted: dict
    received: list  # By the model.
    runs: list
    repeated: set
    at_claude: list  # Every token that reached Claude, within an answer or as a note.
    answers_given: list  # As Codex's own history has them.
    answers_logged: list
    answers_arrived: list
    faults: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    # Codex saves a message some 30 ms before its receipt. Killed in between, it has neither run the message
    # nor any word of it for us, so the second copy stands beside the first in the one turn that runs.
    shown_twice: set = field(default_factory=set)

    def problems(self):
        to_codex = self.accepted["claude"] + self.accepted["human"]
        arrivals = {"claude": self.received, "human": self.received, "note": self.at_claude}
        found = {
            "lost": missing(to_codex, self.received) + missing(self.accepted["note"], self.at_claude),
            "out of order": [
                sender
                for sender, tokens in self.accepted.items()
                if common(arrivals[sender], tokens) != common(tokens, arrivals[sender])
            ],
            "run twice": sorted({*doubles(self.runs), *self.repeated}),
            "unanswered": missing(to_codex, self.at_claude),
            "answers lost": missing(self.answers_given, self.answers_arrived),
            "answers logged twice": doubles(self.answers_logged),
        }
        return {name: tokens for name, tokens in found.items() if tokens}


def missing(wanted, present):
    return sorted(set(wanted) - set(present))


def common(ordered, others):
    return [token for token in ordered if token in others]


def doubles(tokens):
    return [token for token, count in Counter(tokens).items() if count > 1]


class Storm:
    def __init__(self, sandbox, seed):
        sandbox.env |= SETTINGS
        self.sandbox, self.random = sandbox, Random(seed)
        self.model = Model(sandbox.use_real_codex(), Random(seed))
        sandbox.abg("start")
        self.pair = load_pair(os.path.dirname(sandbox.status()["log"]))
        self.traffic = Traffic(sandbox, self.model)
        self.faults = Counter()

    def run(self, faults, on_progress=lambda count: None):
        traffic = self.traffic
        with ThreadPoolExecutor(len(traffic.accepted) + 1) as pool:
            listener = pool.submit(traffic.listen)
            senders = [pool.submit(traffic.send_all, sender) for sender in traffic.accepted]
            try:
                while self.faults.total() < faults:
                    self.strike()
                    on_progress(self.faults.total())
                traffic.sending = False
                for sender in senders:
                    sender.result(SETTLE_S)
                traffic.send("claude")  # Its answer also covers a message whose turn was cut once too often.
                self.sandbox.wait_for(self.is_quiet, "all mail to arrive", timeout=SETTLE_S)
            finally:
                traffic.sending = traffic.listening = False
            listener.result()
        return self.tally()

    def strike(self):
        if self.random.random() < 0.6:  # The rest hit a pair that is still recovering.
            seen = self.model.requests
            self.sandbox.wait_for(lambda: self.model.requests > seen, "the pair to recover", timeout=SETTLE_S)
        time.sleep(self.random.uniform(0, LONGEST_GAP_S))
        victim = self.random.choice(VICTIMS)
        if self.random.random() < 0.5:
            self.kill(victim)
            return
        frozen = self.signal(victim, "SIGSTOP", psutil.Process.suspend)
        try:
            time.sleep(self.random.uniform(0, LONGEST_FREEZE_S) * self.random.random())
            if self.random.random() < 0.5:
                self.kill(self.random.choice(VICTIMS), patient=False)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                frozen.resume()

    def kill(self, victim, patient=True):
        """While one process is frozen, another that is down may be waiting for it."""
        if patient or self.process(victim):
            self.signal(victim, "SIGKILL", psutil.Process.kill)

    def signal(self, victim, name, send):
        def attempt():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process := self.process(victim):
                    send(process)
                    return process
            return None

        process = self.sandbox.wait_for(attempt, f"the {victim} to come back")
        self.faults[f"{name} {victim}"] += 1
        return process

    def process(self, victim):
        """The live process, once it is known to be this sandbox's."""
        if victim == "mcp":
            pid = self.traffic.claude.client.mcp.process.pid
        else:
            pid = self.status()["daemon" if victim == "daemon" else "codex"]["pid"]
        with contextlib.suppress(psutil.Error):
            if pid and (process := psutil.Process(pid)).environ().get("HOME") == str(self.sandbox.home):
                return process
        return None

    def status(self):
        """In this process, since a command would take longer than the moments that faults must hit."""
        with Log(self.pair.log) as log:
            return msgspec.to_builtins(status(self.pair, replay(log)))

    def is_quiet(self):
        now, last = self.status(), self.traffic.accepted["claude"][-1]
        answered = last in self.traffic.claude.seen(TOKEN)
        return answered and now["codex"]["state"] == "idle" and not any(now["queued"].values())

    def tally(self):
        sandbox, claude, model = self.sandbox, self.traffic.claude, self.model
        sandbox.abg("log", "verify")
        events = sandbox.events()
        threads = {event["thread"] for event in events if event["type"] == "thread.bound" and event["agent"] == "codex"}
        codex = sandbox.codex_client()
        items = [item for thread in threads - {""} for turn in codex.turns(thread) for item in turn["items"]]
        given = [item["text"] for item in items if item["type"] == "agentMessage"]
        logged = [message["text"] for message in sandbox.history(from_="codex")]
        return Tally(
            self.traffic.accepted,
            list(model.received),
            model.runs,
            model.repeated,
            claude.seen(TOKEN),
            ANSWER.findall(" ".join(given)),
            ANSWER.findall(" ".join(logged)),
            claude.seen(ANSWER),
            self.faults,
            Counter(map(kind_of, events)),
            model.shown_twice,
        )


def kind_of(event):
    return " ".join(filter(None, (event["type"], event.get("status"), event.get("to"))))
