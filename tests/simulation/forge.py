"""A night of issues and pull requests: a forge that fails, people who act on it, and the checkers of both."""

import functools

import anyio
from msgspec.structs import replace

from bridge.core.admission.facts import HISTORY_EVENTS, history_of
from bridge.core.evolve import evolve
from bridge.core.pulls import standing
from bridge.core.state import State
from protocol import control
from protocol.events import mail, pulls, tasks
from protocol.events.base import Record
from protocol.forge import CiResult, ForgeError, Trouble
from tests.core.forge import Forge
from tests.simulation import checkers
from tests.simulation.checkers import of, require
from tests.simulation.disk import FORMAT, SETUP, TESTS, work_in

ACTS = 40
CALM_SECONDS, CALM_EVENTS = 6 * 3600, 10_000
# Every text that no agent may see has this word.
UNTRUSTED = "UNTRUSTED"
WRITES = ("push", "open_pull", "edit_pull", "answer")
PATHS = (
    "crash before a post", "crash after a post", "forge loses its reply", "pull.push_overtaken", "pull.round_dropped",
    "pull.answered", "pull.branch_followed", "issue.judged", "issue.withdrawn", "forge.recovered", "round merge",
    "round carry", "round feedback",
)  # fmt: skip


class Connection:
    """The forge as one daemon reaches it. Each call takes a while, and either side may fail on either side of it."""

    def __init__(self, life, night):
        self.life, self.night, self.world, self.repository = life, night, life.world, Forge.repository

    def __getattr__(self, name):
        return functools.partial(self.call, name)

    def strikes(self, what, chance):
        if struck := self.world.stormy and self.world.chance(chance):
            self.world.count(what)
        return struck

    async def call(self, name, *arguments, **options):
        world, writes = self.world, name in WRITES
        await anyio.sleep(world.between(0.01, 2))
        if writes and self.life.alive and self.strikes("crash before a post", 0.08):
            world.daemon.crash()
        if not self.life.alive:
            await anyio.sleep_forever()
        if name != "aclose" and world.now < self.night.back_at:
            raise ForgeError(Trouble("wait", "The forge answers 502.", world.between(1, 120)))
        if writes:
            world.say("forge", f"{name} {str(arguments)[:80]}")
            world.watch.check(self.night.judge_write, name, *arguments[:2])
        if name == "push" and arguments[0] in self.night.forge.branches and self.strikes("person pushes first", 0.1):
            self.night.commit_to(arguments[0])
        answer = await getattr(self.night.forge, name)(*arguments, **options)
        if writes and self.strikes("crash after a post", 0.08):
            world.daemon.crash()
        await anyio.sleep(world.between(0.01, 2))
        if writes and self.strikes("forge loses its reply", 0.08):
            raise ForgeError(Trouble("wait", "The forge did not answer.", 1))
        return answer


class ForgeNight:
    def __init__(self, world):
        self.world, self.choose, self.forge = world, world.random.choice, Forge(world.repository)
        self.back_at, self.verdicts, self.forge.judge = 0, {}, self.ci_of
        self.by_hand = []  # Each commit of a person's on a branch of ours.
        self.approved = set()  # The strangers' texts that the person has approved.
        self.into, self.watches = self.choose(("", "", "", "night")), world.chance(0.5)
        self.checks = self.choose(((TESTS,), (FORMAT, TESTS), (SETUP, FORMAT, TESTS)))
        self.acts = {
            "writer files an issue": (1, self.file),
            "issue is edited": (1, self.edit),
            "issue gets a blocker": (2, self.block),
            "issue is unlabelled": (0.3, lambda: self.forge.edit(self.choose(list(self.forge.all_issues)), labels=())),
            "somebody comments": (6, self.comment),
            "person commits to a pull request": (2.5, self.commit),
            "person squashes a pull request": (1, self.squash),
            "person closes a pull request": (0.3, lambda: self.on_open(self.forge.close)),
            "base moves on": (
                1,
                lambda: self.forge.commit("main", {self.choose(("shared.py", "b.py")): world.name("")}),
            ),
            "forge goes down": (1, self.go_down),
            "daemon killed": (1, world.daemon.crash),
            "session killed": (0.5, world.person.kill_session),
            "person presses Ctrl-C": (0.3, world.person.orders.interrupt),
            "person cancels a task": (0.2, lambda: world.person.orders.order(control.CancelTask)),
            "person runs the issues again": (1.5, self.order),
            "person looks at the status": (3, self.attend),
        }

    async def connect(self, life):
        return Connection(life, self)

    # What people do.

    def spec(self, standing):
        name = self.world.name(UNTRUSTED if standing != "writer" else "f")
        return f"Write {self.choose((self.world.name('f'), self.world.name('f'), 'shared'))}.py. {name}"

    def file(self):
        standing = self.choose(("writer", "writer", "writer", "stranger"))
        blockers = [number for number in self.forge.all_issues if self.world.chance(0.35)]
        self.forge.file(self.world.name("Issue "), self.spec(standing), standing, blockers)

    def edit(self):
        issue = self.choose(list(self.forge.all_issues.values()))
        self.forge.edit(issue.number, body=self.spec(issue.standing))

    def on_open(self, act):
        numbers = [number for number, pull in self.forge.requests.items() if pull.state == "open"]
        return bool(numbers) and act(self.choose(numbers))

    def comment(self):
        who = self.choose(("writer", "writer", "stranger", "bot"))
        text = self.world.name("Mind this " if who == "writer" else UNTRUSTED)
        return self.on_open(lambda number: self.forge.comment(number, text, who))

    def commit(self):
        return self.on_open(lambda number: self.commit_to(self.forge.requests[number].branch))

    def commit_to(self, branch):
        self.by_hand.append((branch, self.forge.commit(branch, {self.world.name("own") + ".py": "mine"})))

    def squash(self):
        forge, orphans = self.forge, self.world.chance(0.5)
        return self.on_open(lambda number: forge.requests[number].base == "main" and forge.squash(number, orphans))

    def block(self):
        number, blocker = (self.choose(list(self.forge.all_issues)) for _ in range(2))
        return blocker < number and self.forge.edit(number, blockers=(*self.forge.all_issues[number].blockers, blocker))

    def go_down(self):
        self.back_at = self.world.now + self.world.between(5, 900)

    def ci_of(self, commit):
        world = self.world
        if commit not in self.verdicts:
            state = self.choose(("passed", "passed", "failed")) if world.stormy else "passed"
            self.verdicts[commit] = state, world.now + world.between(1, 200)
        state, ends_at = self.verdicts[commit]
        state = state if world.stormy else "passed"  # Somebody runs it again.
        return (CiResult("ci", state if world.now >= ends_at else "pending", log="One is red."),)

    def order(self):
        watch = self.world.watch
        history = history_of(Record(n, 0, e) for n, e in enumerate(watch.events, 1) if isinstance(e, HISTORY_EVENTS))
        order = self.forge.order(watch.state, history, self.into, watch=self.watches and self.world.stormy)
        pull = watch.state.forge.pull_for(self.into)
        is_closed = pull and pull.request and self.forge.requests[pull.request.number].state == "closed"
        if not (is_closed or self.world.person.link.pending):
            self.world.person.ask(replace(order, checks=self.checks, jobs=2))

    def attend(self):
        world = self.world
        for entry in [entry for entry in world.watch.state.inbox.values() if entry.kind == "issue"]:
            if approves := world.chance(0.7):
                self.approved.update(word for word in entry.text.split() if UNTRUSTED in word)
            world.person.ask(control.Permit(entry.id, approves))
        world.person.attend()

    def act(self):
        name = self.world.random.choices(list(self.acts), [weight for weight, _ in self.acts.values()])[0]
        if self.acts[name][1]() is not False:
            self.world.count(name)

    def tidy(self):
        """What only a person on the forge can settle, they settle there, and give the same command again."""
        state, forge = self.world.watch.state, self.forge
        for number in [
            number for number, pull in forge.requests.items() if pull.state == "closed" and not pull.lost_base
        ]:
            forge.close(number, "open")
        for entry in state.inbox.values():
            if entry.kind == "parents":
                for number in [n for n, pull in forge.requests.items() if (pull.state, pull.base) == ("open", "main")][
                    :1
                ]:
                    forge.squash(number)
        for issue in [issue for issue in state.forge.issues.values() if issue.reason or issue.blocked]:
            forge.edit(issue.ref.number, blockers=())
        for entry in [
            entry for entry in state.inbox.values() if entry.kind == "parents" and "closed" not in entry.text
        ]:
            if self.world.chance(0.2):
                self.world.person.ask(control.CancelTask(entry.task))
        self.order()

    # The checkers.

    def judge_write(self, watch, name, *arguments):
        state = watch.state.forge
        if name == "push":
            no_unproven_head_is_pushed(watch, *arguments)
            head = self.forge.branches.get(arguments[0])
            is_forced = head == state.pulls[arguments[0]].lease and not self.forge.files.holds(arguments[1], head)
            require(
                not (head and is_forced) or self.forge.files.holds(head, arguments[1]), "lost", f"{head} is overwritten"
            )
        else:
            is_intended = any(pull.posts.intended for pull in state.pulls.values())
            require(is_intended, "intent", f"{name} is made with no intent on disk")


def no_unproven_head_is_pushed(watch, branch, commit):
    repository, intents = watch.world.repository, [e for e in of(watch, pulls.PushIntended) if e.commit == commit]
    require(intents, "intent", f"{commit} is pushed with no intent on disk")
    if not repository.holds(watch.world.forge.forge.branches.get(branch), commit):
        passed = repository.passed[work_in(repository.snapshots[commit])]
        require(TESTS.label in passed, "unchecked", f"{commit} is pushed, and its tests never passed")
        ends = [end for end in of(watch, tasks.TaskEnded) if end.commit == commit]
        require(ends, "proof", f"{commit} is pushed, and no task was approved with it")


def no_strangers_text_reaches_an_agent(watch):
    """Whatever an agent is sent, or can list, is in the log as a task, a message or feedback."""
    kinds = (tasks.TaskAdded, tasks.SpecReplaced, tasks.TaskNoted, mail.MessageQueued, pulls.RoundBegan)
    texts = (text for event in watch.events if isinstance(event, kinds) for text in texts_of(event))
    seen = {word for text in texts for word in text.split() if UNTRUSTED in word} - watch.world.forge.approved
    require(not seen, "stranger", f"{seen} was given to the agents, and nobody approved it")


def texts_of(event):
    said = (comment.text for comment in getattr(event, "comments", ()))
    return [getattr(event, "spec", ""), getattr(event, "text", ""), *said]


def no_comment_is_heard_twice(watch):
    heard = [comment.id for began in of(watch, pulls.RoundBegan) for comment in began.comments]
    require(len(heard) == len(set(heard)), "once", f"a comment went to the builder twice: {heard}")


def nothing_is_made_twice(watch):
    forge = watch.world.forge.forge
    require(max(forge.answers.values(), default=0) <= 1, "once", f"a comment has several answers: {forge.answers}")
    no_comment_is_heard_twice(watch)
    state, names = State(), watch.names
    for event in watch.events:
        if isinstance(event, tasks.TaskAdded):
            earlier = [task for task in (*state.tasks, *state.forge.branches) if names[task] == event.name]
            last = state.forge.pull_of(earlier[-1]) if earlier else None
            is_twice = state.tasks.keys() & earlier or (last and last.parts and not (last.is_over or last.into))
            require(not is_twice, "once", f"{event.name} is built again, beside {earlier}")
        evolve(state, event, 0)


def no_commit_of_another_is_lost(watch):
    night = watch.world.forge
    for branch, commit in night.by_hand:
        require(night.forge.files.holds(night.forge.branches[branch], commit), "lost", f"{branch} has lost {commit}")


def all_is_seen_through(watch):
    """Each pull request that is still asked for is green on its base or its parent, with every comment answered."""
    state, forge = watch.state, watch.world.forge.forge
    given_up = {event.pull for event in of(watch, pulls.RoundDropped) if not event.settled}
    # One that was closed, and whose issue has got another since, is no longer ours if somebody reopens it.
    asked = (pull for pull in state.forge.pulls.values() if pull.into or any(map(state.forge.issue_of, pull.parts)))
    for pull in asked:
        if pull.request and forge.current(pull.request.number).state == "open" and not state.forge.is_withdrawn(pull):
            request = forge.current(pull.request.number)
            require((pull.head, pull.ci.verdict) == (request.head, "passed"), "pulls", f"{pull.name} is not green")
            owed = [c.id for c in forge.said[request.number] if c.is_feedback and not forge.answers[c.id]]
            require(not owed or pull.branch in given_up, "pulls", f"{owed} on {pull.name} got no answer")
            follows = request.base == "main" or forge.files.holds(request.head, forge.branches[request.base])
            require(follows or pull.branch in given_up, "pulls", f"{pull.name} lacks the head of {request.base}")


def no_run_hangs(watch):
    """With nobody attending, each run has ended, has stalled with a reason in the inbox, or waits for the person."""
    state = watch.state
    for run in state.runs.values():
        is_endless = run.id in state.forge.watches and state.forge.watches[run.id].order.endless
        require(run.stalled or run.open or is_endless, "runs", f"{run.id} hangs: {standing.is_busy(state, run)}")


def play(world):
    night = world.forge = ForgeNight(world)
    world.daemon.start()
    for _ in range(night.choose((2, 3, 4))):
        night.file()
    night.order()
    for _ in range(ACTS):
        world.run_for(world.between(5, 300))
        no_comment_is_heard_twice(world.watch)
        no_strangers_text_reaches_an_agent(world.watch)
        night.act()
        if world.chance(0.4):
            night.attend()
    checkers.replay_equals_live_state(world.watch)
    world.stormy = False
    world.run_for(2400)
    no_run_hangs(world.watch)
    calm(world, night)
    for began in of(world.watch, pulls.RoundBegan):
        world.counts[f"round {began.why}"] += 1
    checkers.nothing_waits_in_silence(world.watch)
    for checker in (no_strangers_text_reaches_an_agent, nothing_is_made_twice, no_commit_of_another_is_lost):
        checker(world.watch)
    all_is_seen_through(world.watch)
    checkers.replay_equals_live_state(world.watch)


def calm(world, night):
    """Until the same command once more finds nothing to do."""
    world.has_habits, deadline, quiet = False, world.now + CALM_SECONDS, 0
    world.person.ask(control.StopRun())
    last_event = world.watch.state.seq + CALM_EVENTS
    while world.now < deadline and world.watch.state.seq < last_event and quiet < 2:
        world.run_for(1)
        if all(run.stalled for run in world.watch.state.runs.values()):
            night.tidy()
        night.attend()
        world.run_for(150)
        quiet = 0 if checkers.open_business(world.watch) else quiet + 1
