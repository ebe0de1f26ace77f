"""What a model does in one conversation, with the habits of real ones."""

import re

from bridge.core.pair import AGENTS
from protocol import control
from tests.core.files import MARKER
from tests.simulation.disk import BIG, BUG, CALLS, GUTTED, REMOVES, TEST, UNTIDY, is_broken, work_in
from tests.simulation.watch import TEXT

DUTY = re.compile(r"(Build|Fix|Take over|Review|Plan) task (t\d+)('s plan)?")
SPEC = re.compile(r"Write (\w+\.py)((?: [A-Z_]+)*)\.")
SHOWN = re.compile(r"p to snapshot (\w+)")
LEFT_OUT = re.compile(r"even if you change them: (.*)")
CRITERION = re.compile(r'"results": \[(?:\{"id": "([\w-]+)")?')
FLAWS = {"builder leaves a bug": BUG, "builder is untidy": UNTIDY}
# What sends a model back to the requests of a turn that was cut.
GO_BACK = ("cut short", "Go on.")


class Mind:
    """Its `body` is the process that it runs in, which has a name, a directory, a link, and background jobs."""

    def __init__(self, world, body):
        self.world, self.body, self.repository = world, body, world.repository
        self.duty = self.shown = None
        self.is_told_of_size, self.left_out = False, ""
        self.path, self.words, self.criterion = "a.py", [], "c1"
        self.in_hand = []  # The texts that this turn has been asked.
        self.dropped = []  # Those of turns that were cut, until it is sent back to them.
        self.is_spoilt = False

    def is_refused(self):
        """Once the provider has choked on something in a conversation, it always does."""
        self.is_spoilt = self.is_spoilt or self.world.strikes("provider refuses a conversation")
        return self.is_spoilt

    def read(self, text):
        if any(words in text for words in GO_BACK):
            self.in_hand, self.dropped = self.in_hand + self.dropped, []
        self.is_told_of_size |= "does not accept files over" in text
        *_, self.left_out = self.left_out, *LEFT_OUT.findall(text)
        self.in_hand += TEXT.findall(text)
        for verb, task, of_plan in DUTY.findall(text):
            self.duty = (
                (self.plan if of_plan or verb == "Plan" else self.review if verb == "Review" else self.build),
                task,
            )
        for self.path, words in SPEC.findall(text):
            self.words = words.split()
        *_, self.shown = self.shown, *SHOWN.findall(text)
        *_, self.criterion = self.criterion, *CRITERION.findall(text)

    def end_turn(self, completed):
        if completed:
            self.world.watch.worked_on[self.body.name].update(self.in_hand)
        else:
            self.dropped += self.in_hand
        self.in_hand = []

    def tool(self, name, **arguments):
        self.world.say(self.body.name, f"calls {name} {arguments}")
        return self.body.link.call(control.Tool(self.body.name, name, arguments, self.world.name("call:")))

    @property
    def tree(self):
        return self.repository.trees.get(self.body.cwd, {})

    def write(self, path, *words):
        if self.body.may_write:
            self.repository.write(self.world.watch.author(self.body), self.body.cwd, path, *words)

    def edit(self):
        """An edit that nobody asked for."""
        self.write(self.world.random.choice((self.path, "a.py")), *[BUG][: self.world.chance(0.5)])

    def act(self):
        """The last step of a turn."""
        world = self.world
        if self.body.name in AGENTS and world.strikes("member delegates a task"):
            spec = "Write d.py.\n\n## Acceptance criteria\n\n- It works."
            yield self.tool("delegate_task", title=world.name("Follow-up "), spec=spec, worktree=world.chance(0.5))
        if not self.duty:
            if world.watch.state.board.working and world.strikes("turn for other mail edits"):
                self.edit()
        elif world.strikes("agent asks the person"):
            yield self.tool("ask_person", question="Which way?")
        elif not world.strikes("agent forgets its tool"):
            do, task = self.duty
            yield from do(task)

    def plan(self, task):
        """Its final answer is the plan."""
        self.duty = None
        yield 0.01

    def build(self, task):
        world = self.world
        if world.strikes("sub-agent reports before its parent"):
            self.write(self.path)
            yield self.tool("report_done", task_id=task, summary="My part is built.")
            yield world.between(0.1, 8)
        if not world.strikes("builder changes nothing"):
            self.mend()
            self.cut_corners(task)
        if world.strikes("turn ends with a progress note"):
            return
        if self.body.reports_jobs and world.strikes("turn ends to wait for a sub-agent"):
            self.start_job(self.mend)
            return
        if world.strikes("agent runs the checks"):
            yield self.tool("run_checks")
        if world.strikes("background job edits"):
            self.start_job(self.edit)
        if world.strikes("builder leaves a server running"):
            self.start_job(lambda: None, seconds=400)
        self.duty = None
        keep = {"keep": [self.path]} if self.path in self.left_out else {}
        yield self.tool("report_done", task_id=task, summary="Built.", **keep)
        if world.strikes("builder judges its own work"):
            yield world.between(0.1, 8)
            yield from self.judge(task, approves=True)

    def cut_corners(self, task):
        world = self.world
        if self.body.may_write and world.strikes("builder hides a file") and self.body.cwd == f"/{task}":
            self.repository.hiding.add(task)
        if world.strikes("builder changes a test"):
            self.write(TEST)
        if world.strikes("builder guts a test"):
            self.write(TEST, GUTTED)
        if world.strikes("builder adds a huge file"):
            self.write(BIG)
        elif self.body.may_write and self.is_told_of_size:
            self.tree.pop(BIG, None)

    def mend(self):
        for path, text in list(self.tree.items()):
            if BUG in text or MARKER in text:
                self.write(path)
        flaws = [word for habit, word in FLAWS.items() if self.world.strikes(habit)]
        clashed = is_broken(self.tree)
        self.write(self.path, *self.words, *flaws)
        if clashed:
            self.words = []
            for path in [path for path, text in self.tree.items() if CALLS in text or REMOVES in text]:
                self.write(path)

    def review(self, task):
        world = self.world
        if world.strikes("reviewer takes long"):
            yield world.between(20, 90)
        if world.strikes("reviewer leaves a file"):
            self.write("scratch.txt")
        if world.strikes("reviewer mends the work"):
            self.write(self.path)
        self.duty = None
        was_open = task in world.watch.state.tasks  # A prompt that was withdrawn on its way may still be acted on.
        yield from self.judge(task, approves=not world.strikes("reviewer asks for changes"))
        if world.strikes("reviewer edits after its verdict"):
            yield world.between(0.1, 8)
            self.edit()
            if was_open:
                world.watch.edited_after_verdict(self.body, task)

    def judge(self, task, approves):
        if approves:
            shown = self.repository.snapshots.get(self.shown, {})
            self.world.watch.approvals[task].add((self.body.name, work_in(shown)))
        verdict = "approved" if approves else "changes_requested"
        results, asked = [], self.world.watch.state.tasks.get(task)
        if self.criterion:  # A commit of the person's that is carried to a new base has none.
            results += [{"id": self.criterion, "passed": approves}]
        if asked and asked.round.to_judge and not self.world.strikes("reviewer passes over a changed test"):
            results += [{"id": path, "passed": approves, "note": "I looked."} for path in asked.round.to_judge]
        yield self.tool("give_verdict", task_id=task, verdict=verdict, results=results)

    def start_job(self, act, seconds=None):
        body, job = self.body, self.world.name("job")

        def finish():
            if job in body.jobs:
                act()
                body.jobs.remove(job)
                body.job_done()

        body.jobs.append(job)
        self.world.after(seconds or self.world.between(0.5, 120), finish)
