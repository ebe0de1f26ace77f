"""The fleet's checkers. They set each machine's log against the others', and against what the broker really did."""

from collections import Counter, defaultdict

from bridge.core.evolve import evolve
from bridge.fleet.link import HOME
from bridge.views.tasks import task_views
from protocol.events import agents, files, fleet, tasks, turns
from protocol.settings import DEFAULT_JOBS
from tests.core.files import PROJECT
from tests.simulation import checkers, task_checkers
from tests.simulation.checkers import require
from tests.simulation.watch import Watch


def gist(event):
    """What a copy must keep of the events that tell a task's story."""
    match event:
        case tasks.TaskReported():
            return "report", event.agent
        case tasks.VerdictGiven():
            return "verdict", event.reviewer, event.verdict, event.tree
        case files.CheckFinished() if event.purpose != "merge":
            return "check", event.label, event.outcome
        case files.SnapshotTaken():
            return "snapshot", event.snapshot
        case turns.TokensSpent():
            return "tokens", event.turn, event.input
    return None


class Attempt:
    def __init__(self, grant):
        self.task, self.worker, self.number = grant.task, grant.worker, grant.attempt
        self.taken_by, self.written, self.copied, self.notes = [], [], [], Counter()


class Ledger:
    """Who holds what, worked out afresh from the logs."""

    def __init__(self, world):
        self.world = world
        self.attempts = {}  # By number.
        self.holders = {}  # By task: the attempt that home has granted, and not taken back.
        self.deliveries = {}  # By commit: its attempt, whether it was accepted, and the notes that it was built with.
        self.notes = defaultdict(set)  # By task, as the person gave them.


class MachineWatch(Watch):
    """A machine's own checkers go on, wherever the task is its own."""

    def __init__(self, machine):
        super().__init__(machine)
        self.ledger, self.hires = machine.world.ledger, {}

    def committed(self, written):
        batches = ((seq, event) for seq, _, event in written if isinstance(event, fleet.EventsCopied))
        copies = {seq - back: event for seq, event in batches for back in range(1, event.count + 1)}
        for seq, at, event in written:
            is_away = getattr(event, "task", "") in self.state.board.fleet.leases
            if seq in copies:
                self.check(copies_are_whole, copies[seq], event)
            elif not is_away:
                for checker in (*checkers.AT_EACH_EVENT, *task_checkers.AT_EACH_EVENT):
                    self.check(checker, event, at)
            for checker in () if seq in copies else AT_HOME if self.world.title == HOME else ON_A_WORKER:
                self.check(checker, event)
            evolve(self.state, event, at)
            self.events.append(event)
            self.note(seq, event)

    def turn_begins(self):
        self.check(places_are_kept)


def one_holder_at_a_time(watch, event):
    ledger = watch.ledger
    if isinstance(event, fleet.TaskGranted | tasks.TaskStarted):
        require(event.task not in ledger.holders, "holder", f"{event.task} is begun while a worker holds it")
    if isinstance(event, fleet.TaskGranted):
        ledger.holders[event.task] = ledger.attempts[event.attempt] = Attempt(event)
    elif isinstance(event, tasks.TaskNoted) and event.text.startswith("<"):
        ledger.notes[event.task].add(event.text)


def only_a_long_absence_costs_a_task(watch, event):
    if isinstance(event, fleet.WorkerSeen) and event.presence == "gone":
        world = watch.world.world
        since = world.broker.links[HOME].missing_since.get(event.worker)
        seconds = 0 if since is None else world.now - max(since, world.broker.links[HOME].life.loop.thaws_at)
        require(seconds >= world.worker_seconds - 0.01, "absence", f"{event.worker} is gone after {seconds:.0f} s")
    elif isinstance(event, fleet.TaskTakenBack) and event.cause == "gone":
        presence = watch.state.board.fleet.workers[event.worker].presence
        require(presence == "gone", "absence", f"{event.task} is taken from {event.worker}, which is {presence}")


def what_lands_was_proven(watch, event):
    """On the worker's own disk, in the attempt that holds the task, and with all of the person's notes."""
    if not (isinstance(event, tasks.TaskEnded) and event.commit and (holder := watch.ledger.holders.get(event.task))):
        return
    repository = watch.world.repository
    attempt, is_accepted, notes = watch.ledger.deliveries.get(repository.commits[event.commit].work, (None, False, ()))
    require(attempt is holder, "fence", f"{event.task} lands with work that its holder did not deliver")
    require(event.outcome == "accepted" or not is_accepted, "proof", f"{event.task} is approved, and nobody did that")
    missed = watch.ledger.notes[event.task] - {*notes}
    require(not missed, "crossing", f"{event.task} lands, and its builder never had {missed}")
    require(holder.copied == holder.written[: len(holder.copied)], "copies", f"{event.task} is not as it was written")


def an_attempt_ends(watch, event):
    if isinstance(event, fleet.TaskTakenBack):
        watch.world.counts[f"task.taken_back {event.cause}"] += 1
    if isinstance(event, fleet.TaskTakenBack | tasks.TaskEnded):
        watch.ledger.holders.pop(event.task, None)


def copies_are_whole(watch, batch, event):
    holder = watch.ledger.holders.get(batch.task)
    require(holder and holder.worker == batch.worker, "fence", f"{batch.worker} speaks for {batch.task}")
    if told := gist(event):
        holder.copied.append(told)
        is_next = holder.written[len(holder.copied) - 1 : len(holder.copied)] == [told]
        require(is_next, "copies", f"{told} of {batch.task} is not what {batch.worker} wrote next")


def a_worker_starts_on_a_grant(watch, event):
    if isinstance(event, fleet.TaskTaken):
        attempt, machine = watch.ledger.attempts.get(event.attempt), watch.world
        is_granted = attempt and (attempt.task, attempt.worker) == (event.task, machine.title)
        require(is_granted, "holder", f"{machine.title} begins {event.task} with no grant")
        require(machine not in attempt.taken_by, "holder", f"{machine.title} begins {event.task} twice")
        attempt.taken_by.append(machine)
        # A worker that lost its disk begins again, which counts only if home had heard nothing.
        watch.hires[event.task] = attempt
        attempt.written = attempt.written if attempt.copied else []
        attempt.notes = Counter(watch.events[seq - 1].text for seq in watch.state.tasks[event.task].texts.notes)
    elif isinstance(event, tasks.TaskStarted):
        require(event.task in watch.hires, "holder", f"{watch.world.title} begins {event.task} with no grant")


def each_word_crosses_once(watch, event):
    session = watch.state.agents.get(getattr(event, "agent", ""))
    if (attempt := watch.hires.get(getattr(event, "task", "") or (session and session.profile.task))) is None:
        return
    if told := gist(event):
        attempt.written.append(told)
    elif isinstance(event, tasks.TaskNoted) and event.text.startswith("<"):
        attempt.notes[event.text] += 1
        require(attempt.notes[event.text] == 1, "crossing", f"{event.text} reaches {event.task} twice")
    elif isinstance(event, tasks.TaskEnded):
        del watch.hires[event.task]


def a_delivery_is_proven(watch, event):
    if isinstance(event, fleet.TaskDelivered):
        attempt, is_accepted = watch.hires[event.task], watch.state.tasks[event.task].round.accepted
        if not is_accepted:
            end = tasks.TaskEnded(event.task, "approved", event.snapshot, event.commit)
            task_checkers.approved_means_proven(watch, end, 0)
            task_checkers.nothing_passes_unseen(watch, end, 0)
        watch.ledger.deliveries[event.commit] = attempt, is_accepted, set(attempt.notes)


def the_owners_word_holds(watch, event):
    if isinstance(event, agents.AgentJoined) and event.task:
        most, has = watch.world.allowed.access, event.access
        is_within = has.permissions != "all" and has.network <= most.network and {*has.env} <= {*most.env}
        require(is_within or most.permissions == "all", "rights", f"{event.name} runs with {has}")


def places_are_kept(watch):
    machine, state = watch.world, watch.state
    busy = {body.cwd[1:] for body in machine.bodies() if body.turn and body.cwd != PROJECT} & state.tasks.keys()
    if machine.allowed:
        require(len(busy) <= machine.allowed.jobs, "jobs", f"{machine.title} works on {busy} at once")
    for run in state.runs.values():
        here = busy & run.open.keys()
        require(run.local_jobs is None or len(here) <= run.local_jobs, "jobs", f"home works on {here} at once")


def jobs_count_on_all_machines(watch, event):
    if isinstance(event, fleet.TaskOffered) and (run := watch.state.runs.get(watch.state.tasks[event.task].run)):
        busy = [task for task in run.open if watch.state.tasks[task].running]
        require(len(busy) < (run.jobs or DEFAULT_JOBS), "jobs", f"{event.task} is offered beside {busy}")


def silent_tasks(world):
    return task_checkers.silent_tasks(world.home.watch)


def open_business(world):
    found = [f"{machine.title}: {what}" for machine in world.machines for what in checkers.open_business(machine.watch)]
    return found + [f"{entry.kind} is in the inbox" for entry in world.home.state.inbox.values() if entry.kind == "hub"]


def the_views_name_the_machine(world):
    watch = world.home.watch
    received = {event.task: event.worker for event in checkers.of(watch, fleet.WorkReceived)}
    for view in task_views(checkers.Reader(world.home.daemon.db), watch.state):
        if view.machine and view.outcome == "approved" and not view.earlier_ends:
            is_whole = view.machine == received[view.id] and view.approved_by and view.files
            require(is_whole, "copies", f"the view of {view.id} lacks what {view.machine} did")


AT_HOME = (
    one_holder_at_a_time, only_a_long_absence_costs_a_task, jobs_count_on_all_machines, what_lands_was_proven,
    an_attempt_ends,
)  # fmt: skip
ON_A_WORKER = (a_worker_starts_on_a_grant, a_delivery_is_proven, each_word_crosses_once, the_owners_word_holds)
