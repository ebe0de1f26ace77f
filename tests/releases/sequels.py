"""Some of a log's meaning shows in no query, but only in what the bridge does next.

A sequel carries a log on in the core. Its answer is the events that follow, as `abg events` would print them.
"""

import msgspec

from bridge.core import commands
from bridge.core.decide import decide, react
from bridge.core.tasks import jobs
from bridge.core.tasks.outcomes import Changes, Checked, Conclude, Looked
from bridge.runtime.replay import replay
from protocol import control
from protocol.errors import Refused
from protocol.quota import Reading
from store.reader import Log

# What the agents and the person would notice. The rest is the bridge's own bookkeeping, and may change.
NOTICED = (
    "message.queued", "message.sent", "message.reminded", "hold.placed", "allowance.warned", "turn.interrupting",
    "turn.tokens", "ask.settled", "quota.dropped", "budget.limit_hit", "resume.claimed",
)  # fmt: skip
# A rule whose event changes nothing would go on for ever.
MOST_EVENTS = 300


class Sequel:
    def __init__(self, state, now):
        self.state, self.now, self.events = state, now, []

    def record(self, event):
        self.events.append(msgspec.json.decode(msgspec.json.encode(event)))
        if len(self.events) > MOST_EVENTS:
            raise OverflowError(f"the core never comes to rest: {self.events[-1]}")

    def tell(self, command):
        try:
            decide(self.state, command, self.now, self.record)
        except Refused as refusal:
            self.events.append({"type": "refused", "code": refusal.code})
        self.wait(0)

    def wait(self, seconds):
        end = self.now + seconds
        while (wake_at := self.settle()) is not None and self.now < wake_at <= end:
            self.now = wake_at

    def settle(self):
        """Release 1 took no snapshots. Each finds the files as they were, and a review's checks pass."""
        wake_at = react(self.state, self.now, self.record)
        for job in jobs.due(self.state, self.now):
            task = self.state.tasks.get(job.task)  # One that has ended may still have a worktree to remove.
            if isinstance(job, jobs.Look):
                result = Looked(task.snapshot, Changes())
            elif isinstance(job, jobs.RunCheck) and task.step == "reviewing":
                result = Checked("passed", 0, "", 0, task.snapshot)
            else:
                continue
            decide(self.state, Conclude(job, result), self.now, self.record)
            return self.settle()
        return wake_at

    def codex_turns(self):
        return [("codex", thread, turn.id) for thread, turn in self.state.agents["codex"].conversation.turns.items()]


def nothing_happens(sequel):
    sequel.wait(100)


def an_hour_passes(sequel):
    sequel.wait(3600)


def claude_writes(sequel):
    sequel.tell(commands.Post("claude", "codex", "Hello"))


def claude_wraps_up(sequel):
    sequel.tell(commands.Post("claude", "codex", "Finish it.", wrap_up=True))


def codex_ends_its_turn(sequel):
    for turn in sequel.codex_turns():
        sequel.tell(commands.Finish(*turn, "completed"))


def codex_spends(sequel):
    for turn in sequel.codex_turns():
        sequel.tell(commands.Spend(*turn, "response", "a-model", (10, 0, 1), (900_000, 0, 9000)))


def codex_is_cut(sequel):
    for turn in sequel.codex_turns():
        sequel.tell(commands.Finish(*turn, "cut"))
    sequel.wait(100)


def codex_meets_a_limit(sequel):
    for turn in sequel.codex_turns():
        sequel.tell(commands.Finish(*turn, "limited"))


def advice_is_due(sequel):
    sequel.tell(commands.Advise(True))


def a_reading_is_impossible(sequel):
    sequel.tell(control.Quota("codex", Reading("codex", sequel.now, dropped=("a window at 900%",))))


PLAYS = (
    nothing_happens, an_hour_passes, claude_writes, codex_spends, codex_is_cut, codex_meets_a_limit,
    advice_is_due, claude_wraps_up, codex_ends_its_turn, a_reading_is_impossible,
)  # fmt: skip
SEQUELS = {play.__name__.replace("_", " "): play for play in PLAYS}


def play(name, path, now):
    with Log(path) as log:
        sequel = Sequel(replay(log), now)
    try:
        SEQUELS[name](sequel)
    except OverflowError as error:
        return str(error)
    return [event for event in sequel.events if event["type"] in (*NOTICED, "refused")]
