"""Home's core and its workers' cores, with every frame encoded and carried at once. The test plays the agents."""

import msgspec
from msgspec.structs import replace

from bridge.core.commands import FromFleet
from bridge.core.fleet import assignments, bulletins, facts, quota, worker
from bridge.core.fleet.rights import Allowed
from protocol.events.agents import Access
from protocol.events.process import LogCreated
from protocol.fleet import Assignments, Bulletin, encode
from tests.core.driver import Driver


class Worker(Driver):
    def __init__(self, name, places=1, access=None, skew=0):
        super().__init__()
        self.name, self.allowed = name, Allowed(places, access or Access("sandbox"))
        self.frame, self.outboxes, self.skew, self.now = Assignments(), {}, skew, self.now + skew
        self.note(LogCreated("pair", name, "secret"))

    def hear(self, frame):
        frame = msgspec.json.decode(encode(frame), type=Assignments)
        tasks = (replace(each, until=each.until and each.until + self.now - frame.now) for each in frame.tasks)
        self.frame = frame = replace(frame, tasks=tuple(tasks))
        needed = frozenset(commit for each in frame.tasks for commit in worker.commits_needed(self.state, frame, each))
        self.do(FromFleet(facts.Obey(frame, self.allowed, needed)))
        places = bulletins.places_wanted(self.state, frame, self.allowed, self.now)
        self.do(FromFleet(facts.Share(self.allowed, places, frame.shares)))

    def bulletin(self):
        state, holdings = self.state, []
        for task, hire in state.board.fleet.hires.items():
            outbox = self.outboxes.setdefault(hire.seq, bulletins.Outbox(task, hire.seq))
            for record in self.log.read(outbox.seq):
                outbox.take(record)
            holdings.append(bulletins.holding(state, outbox, self.now))
        said = Bulletin(
            log=state.salt,
            seq=state.seq,
            seen=self.frame.seq,
            capacity=bulletins.capacity(state, self.frame, self.allowed, self.now),
            answers=tuple(bulletins.answers(state, self.frame, self.allowed, {}, self.now)),
            holdings=tuple(holdings),
        )
        return msgspec.json.decode(encode(said), type=Bulletin)


class Home(Driver):
    """All machines share one store of commits. No confirmation reaches an outbox, so every event comes many times."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.workers, self.cut_off = {}, set()

    def join(self, name="w1", **options):
        joined = self.workers[name] = Worker(name, **options)
        joined.files.snapshots, joined.files.parents = self.files.snapshots, self.files.parents
        self.tell(facts.See(name, "present"))
        self.talk()
        return joined

    def tell(self, fact):
        self.do(FromFleet(fact))

    def lose(self, name, seconds=600):
        self.cut_off.add(name)
        self.tell(facts.See(name, "missing", seconds))
        self.talk()

    def find_again(self, name):
        self.cut_off.remove(name)
        self.tell(facts.See(name, "present"))
        self.talk()

    def read(self, name, bulletin=None):
        """With no bulletin, an agent reads its mail."""
        if bulletin is None:
            return super().read(name)
        self.tell(facts.Read(name, bulletin))
        for claim in (answer for answer in bulletin.answers if answer.word == "claim"):
            terms = self.get(claim.task).terms
            self.tell(facts.Grant(name, claim, self.files.branches.get(terms.into) or terms.base))
        for task, lease in list(assignments.to_fetch(self.state)):
            self.tell(facts.Fetch(task.id, lease.attempt, task.delivered))
        return None

    def talk(self):
        """Until nobody has any news."""
        for _ in range(50):
            before = [each.state.seq for each in (self, *self.workers.values())]
            for name in (name for name in self.workers if name not in self.cut_off):
                body = assignments.for_worker(self.state, name, quota.uses(self.state, self.now), self.log.event)
                self.workers[name].hear(replace(body, log=self.state.salt, seq=self.state.seq, now=self.now))
                self.read(name, self.workers[name].bulletin())
            if before == [each.state.seq for each in (self, *self.workers.values())]:
                return
        raise AssertionError(f"the machines never come to rest: {self.events[-5:]}")

    def run(self, *names, **options):
        run = super().run(*names, **{"local_jobs": 0, "jobs": 8} | options)
        self.talk()
        return run

    def say_and_talk(self, *commands):
        self.do(*commands)
        self.talk()

    def finish_on(self, builder, task, files=None):
        builder.build(task=task, files=files)
        self.talk()
        builder.review(task=task)
        self.talk()

    def machines(self):
        return {task.id: task.machine or "home" for task in self.state.tasks.values() if task.running}

    def view(self, task):
        return next(view for view in self.views() if view.id == task)

    @property
    def entry(self):
        (entry,) = self.state.inbox.values()
        return entry
