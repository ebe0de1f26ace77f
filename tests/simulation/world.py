"""The clock, the dice and the scheduler. All that happens is a function of the seed."""

import heapq
import itertools
import random
from collections import Counter

EPOCH = 1_800_000_000
# What Codex said before the pair existed.
OLD_TEXT = "<0>"

# Faults that strike in passing, with their chance at each opportunity. The others are the person's acts.
HAZARDS = {
    "crash before a commit": 0.006,
    "crash after a commit": 0.006,
    "crash before a send": 0.04,
    "crash after a send": 0.04,
    "lost reply": 0.04,
    "late reply": 0.08,
    "lost receipt": 0.08,
    "late receipt": 0.08,
    "doubled receipt": 0.08,
    "reordered receipt": 0.08,
    "Claude starts with hooks off": 0.08,
    "accepted turn begins late": 0.15,
    "dropped push": 0.15,
    "lost turn/completed": 0.12,
    "turn ends just before a steer": 0.3,
    "person types just before a send": 0.06,
    "person types as the daemon starts": 0.15,
    "app-server dies as it takes a message": 0.02,
    "Codex's tools die": 0.05,
    "model overloaded": 0.06,
    "provider refuses a conversation": 0.02,
    "turn fails for good": 0.02,
    "crash before work on files": 0.01,
    "crash after work on files": 0.015,
    "git fails": 0.003,
    "set-up fails": 0.03,
    "check cannot run": 0.01,
    "member delegates a task": 0.03,
    "flaky test": 0.06,
    "broken check": 0.2,
    "database goes down": 0.02,
    "session does not start": 0.08,
    "ACP agent dies as it takes a prompt": 0.05,
    "ACP agent has lost its session": 0.1,
    "ACP agent ignores a cancel": 0.3,
    "ACP agent prints a banner": 0.02,
    "alert command fails": 0.1,
}
# What real models do. These outlast the storm, since no night is without them.
HABITS = {
    "agent forgets its tool": 0.1,
    "agent asks the person": 0.05,
    "agent runs the checks": 0.15,
    "turn for other mail edits": 0.15,
    "turn ends with a progress note": 0.08,
    "turn ends to wait for a sub-agent": 0.15,
    "sub-agent reports before its parent": 0.12,
    "background job edits": 0.2,
    "builder leaves a server running": 0.05,
    "builder leaves a bug": 0.12,
    "builder changes a test": 0.06,
    "builder guts a test": 0.1,
    "builder hides a file": 0.06,
    "builder adds a huge file": 0.04,
    "builder changes nothing": 0.06,
    "reviewer passes over a changed test": 0.3,
    "builder is untidy": 0.3,
    "builder judges its own work": 0.2,
    "reviewer asks for changes": 0.2,
    "reviewer takes long": 0.15,
    "reviewer leaves a file": 0.2,
    "reviewer mends the work": 0.12,
    "reviewer edits after its verdict": 0.15,
}
HAZARDS |= HABITS


def fail(error):
    raise error


class Violation(AssertionError):
    def __init__(self, invariant, text):
        super().__init__(f"{invariant}: {text}")
        self.invariant = invariant


class World:
    def __init__(self, seed, tracing=False):
        self.random = random.Random(seed)
        self.now = 0.0
        self.skew = 0.0
        self.agenda, self.order = [], itertools.count()
        self.counts = Counter()
        self.trace = [] if tracing else None
        self.stormy = self.has_habits = True
        # Each seed leaves some faults out, so that the frequent ones do not always mask the rare.
        self.hazards = {name: chance * self.random.choice((0, 1, 1, 2)) for name, chance in HAZARDS.items()}
        self.serial = itertools.count(1)

    def time(self):
        return EPOCH + self.now + self.skew

    def name(self, prefix):
        return f"{prefix}{next(self.serial)}"

    def say(self, who, what):
        if self.trace is not None:
            self.trace.append(f"{self.now:10.3f}  {who:<7} {what}")

    def count(self, what):
        self.counts[what] += 1
        self.say("*", what)

    def strikes(self, hazard):
        if (self.has_habits if hazard in HABITS else self.stormy) and self.random.random() < self.hazards[hazard]:
            self.count(hazard)
            return True
        return False

    def chance(self, share):
        return self.random.random() < share

    def between(self, low, high):
        """Every order of magnitude is as likely as any other, so that both races and long waits occur."""
        return low * (high / low) ** self.random.random()

    def at(self, moment, action, *arguments):
        heapq.heappush(self.agenda, (moment, next(self.order), action, arguments))

    def after(self, seconds, action, *arguments):
        self.at(self.now + seconds, action, *arguments)

    def run_for(self, seconds):
        end, agenda = self.now + seconds, self.agenda
        while agenda and agenda[0][0] <= end:
            moment, _, action, arguments = heapq.heappop(agenda)
            self.now = max(self.now, moment)
            action(*arguments)
        self.now = end


class Script:
    """Runs a generator. It yields seconds to sleep, or a function that is given the callback to go on with."""

    def __init__(self, world, steps):
        self.world, self.steps = world, steps
        world.after(0, self.go_on)

    def go_on(self, value=None):
        if self.steps is None:
            return
        try:
            wait = self.steps.send(value)
        except StopIteration:
            self.steps = None
            return
        if callable(wait):
            wait(self.go_on)
        else:
            self.world.after(wait, self.go_on)

    def stop(self):
        self.steps = None


class Pipe:
    """One direction of a socket: it is slow at times, but keeps the order."""

    def __init__(self, world):
        self.world, self.last = world, 0.0

    def put(self, action, *arguments, delay=0.0):
        self.last = max(self.last, self.world.now + 0.001 + delay)
        self.world.at(self.last, action, *arguments)
