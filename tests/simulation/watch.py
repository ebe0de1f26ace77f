"""The witness: what was committed, what went over the wires, and what the agents really got."""

import re
from collections import Counter, defaultdict

from bridge.core.evolve import evolve
from bridge.core.state import State
from protocol.errors import Refused
from protocol.events import branches, files, mail, tasks, type_name
from tests.core.files import PROJECT
from tests.simulation import checkers, mornings, task_checkers
from tests.simulation.world import Violation, fail

TEXT = re.compile(r"<\d+>")
# A prompt may quote what an agent said, which is not how that text arrives as mail.
QUOTED = re.compile(r"^## (?!What ).*?(?=^## What |^\[abg:|\Z)", re.MULTILINE | re.DOTALL)
# Fields that say which path the core took, and so are counted apart.
VARIANTS = ("kind", "hold", "how", "status", "outcome", "receipt", "verdict", "cause", "reason")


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
        self.got = defaultdict(list)  # By agent, as are the next two.
        self.worked_on = defaultdict(set)  # What it read in a turn that it finished, or was sent back to in one.
        self.lost = defaultdict(set)  # What it read in a turn that died with its session, and has not read since.
        self.client_ids = []
        self.unwritten = Counter()  # Sends that are committed, and have yet to go out.
        self.approvals = defaultdict(set)  # By task: who approved, and what it had seen.
        self.ends, self.names, self.reopened = {}, {}, Counter()  # By task.
        self.let_go = set()  # The tasks that the person let go on without one that they came after.
        self.let_down = set()  # The agents whose last turn their provider cut, with work in hand.
        self.without_tools = set()  # The turns of Codex whose last call found the bridge's tools dead.
        self.blind_pushes, self.lost_pushes = set(), set()

    def new_text(self):
        return f"<{next(self.world.serial)}>"

    def committed(self, written):
        for seq, at, event in written:
            for checker in (*checkers.AT_EACH_EVENT, *task_checkers.AT_EACH_EVENT):
                self.check(checker, event, at)
            evolve(self.state, event, at)
            self.events.append(event)
            self.note(seq, event)

    def check(self, checker, *facts):
        """It fails outside the daemon's stack, where no handler of the daemon's can swallow the violation."""
        try:
            checker(self, *facts)
        except Violation as violation:
            self.world.after(0, fail, violation)

    def note(self, seq, event):
        name = type_name(type(event))
        fields = VARIANTS if name in ("task.parked", "run.ended") else VARIANTS[:-2]
        variant = next((getattr(event, field) for field in fields if hasattr(event, field)), "")
        self.world.counts[f"{name} {variant}".strip()] += 1
        for field in ("behind", "without"):
            if isinstance(event, files.MergeBegan | files.MergeQueued) and getattr(event, field, ""):
                self.world.counts[f"{name} {field}"] += 1
        if self.world.trace is not None:
            fields = (getattr(event, field) for field in event.__struct_fields__ if field != "key")
            self.world.say("log", f"{seq} {name} {' '.join(str(value)[:70] for value in fields if value)}")
        if isinstance(event, mail.MessageQueued):
            self.messages[event.id] = event
        elif isinstance(event, mail.MessagesSent):
            self.unwritten.update(event.ids)
            if event.how == "push" and not self.state.agents[event.to].mail.gives_receipts:
                self.blind_pushes.update(event.ids)
        elif isinstance(event, tasks.TaskAdded):
            self.names[event.task] = event.name or event.task
        elif isinstance(event, tasks.TaskEnded):
            self.ends[event.task] = event
        elif isinstance(event, tasks.TaskReopened):
            self.reopened[event.task] += 1
        elif isinstance(event, branches.TaskCarried) and self.reopened[event.task]:
            self.reopened[event.task] -= 1

    def wrote(self, message_id):
        self.unwritten[message_id] -= 1
        self.check(checkers.sends_are_committed, message_id)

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

    def said(self, name, text, thread):
        """What a session or a guest says is of use only while the daemon that runs it lives."""
        if name != "codex":
            return
        if thread not in self.state.agents[name].conversation.threads:
            self.unwatched[text] = thread
        self.spoken.append(text)

    def server_died(self, name):
        """Only loaded threads can be listed, so one that the person opened unseen is out of reach from now on."""
        if name == "codex":
            known = self.state.agents[name].conversation.threads
            self.spoken = [text for text in self.spoken if self.unwatched.get(text) in (None, *known)]

    def ran(self, name, client_id, text):
        self.client_ids.append(client_id)
        self.got[name] += TEXT.findall(QUOTED.sub("", text))

    def seen(self, claude, text):
        texts = TEXT.findall(QUOTED.sub("", text))
        self.got[claude.name] += texts
        self.lost[claude.name].difference_update(texts)

    def turn_lost(self, claude):
        self.lost[claude.name].update(set(claude.mind.in_hand) - self.worked_on[claude.name])

    def author(self, body):
        """Until its work is first looked at, the person's directory counts as the builder's, whoever writes there."""
        task = self.state.task
        is_building = task and (
            task.step == "building" or (task.proof.stale and task.step == "checking" and not task.is_looked_at)
        )
        return None if is_building and body.cwd == PROJECT and body.name != task.crew.builder else body.name

    def turn_begins(self):
        self.check(task_checkers.jobs_are_kept)

    def checks_run(self, tasks):
        self.check(task_checkers.serial_checks_take_turns, tasks)

    def branch_moved(self, branch, commit):
        self.world.count("branch moved")
        for checker in task_checkers.AT_EACH_MERGE:
            self.check(checker, branch, commit)

    def branch_resets(self, old, new):
        self.check(mornings.a_reset_goes_to_known_ground, old, new)

    def edited_after_verdict(self, body, task):
        self.check(task_checkers.approval_waits_for_rest, body, task)
