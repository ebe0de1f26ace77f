"""One seed: a backlog on a fleet in a storm, a night in which nothing may wait in silence, and a calm."""

import contextlib
import logging
from collections import Counter
from functools import partial

from protocol import control
from protocol.events.agents import Access
from protocol.events.tasks import Terms
from tests.simulation import checkers as own_checkers
from tests.simulation import task_checkers
from tests.simulation.checkers import require
from tests.simulation.disk import CALLS, NO_PROGRAM, REMOVES, TESTS
from tests.simulation.fleet import checkers
from tests.simulation.fleet.machines import Fleet
from tests.simulation.mornings import BRANCH
from tests.simulation.orders import CRITERIA, Backlog
from tests.simulation.run import CALM_EVENTS, CALM_SECONDS, GLANCE_SECONDS, failure_of

ACTS = 20
# What a run of a few hundred seeds must have met.
EXPECTED = (
    "task.received", "task.returned", "task.taken_back gone", "task.taken_back forgotten", "task.taken_back refused",
    "task.taken_back lapsed", "task.parked no_worker", "attention.raised hub", "attention.raised worker",
    "budget.shared", "worker.obeyed", "frame lost", "frame late", "frame repeated", "transfer cut", "bundle refused",
)  # fmt: skip


def join(world, name):
    access = world.random.choice((Access("sandbox"), Access("sandbox", network=True), Access("all")))
    skew = world.random.choice((0, 1, -1)) * world.between(1, 3600)
    worker = world.join(name, world.random.choice((1, 2)), access, skew)
    if world.chance(0.5):
        worker.accounts |= {name: account for name, account in world.home.accounts.items() if name in worker.accounts}
    if world.chance(0.08):
        world.count("worker lacks a tool")
        worker.repository.broken[TESTS.command] = NO_PROGRAM


def run_backlog(world):
    orders, choose, items = world.home.person.orders, world.random.choice, []
    for _ in range(choose((3, 4, 5))):
        name = world.name("item")
        work = choose((f"{name}.py", "shared.py", "shared.py", f"{name}.py {CALLS}", f"{name}.py {REMOVES}"))
        after = tuple(item.name for item in items if world.chance(0.2))
        items.append(control.Item(name, f"Write {work}.", CRITERIA, name, after))
    builder, terms = orders.crew("worktree", into=BRANCH, access=Access(network=world.chance(0.3)))
    options = {"jobs": choose((2, 3, 4)), "no_input": world.chance(0.2), "permissions": choose((None, None, "all"))}
    request = control.StartRun(tuple(items), (), builder, orders.checks(), terms=terms, **options)
    orders.start(Backlog(request, choose((0, 0, 0, world.between(5, 300)))))


def acts_in(world):
    home, broker, choose, between = world.home, world.broker, world.random.choice, world.between
    person, orders = home.person, home.person.orders

    def worker():
        return choose(list(world.workers.values()))

    def on_a_task(kind, *arguments):
        tasks = list(home.state.board.fleet.leases)
        return bool(tasks) and person.ask(kind(choose(tasks), *arguments, key=world.name("key")))

    def jump(machine):
        machine.skew += choose((1, -1)) * between(2, 900)

    def squeeze():
        worker().accounts[choose(("claude", "codex"))].squeeze(choose((80, 85, 89, 95)))

    def rerun_on_other_terms():
        tasks = tuple(home.state.board.fleet.leases)
        return bool(tasks) and person.ask(control.StartRun(tasks=tasks, terms=Terms(protect=(world.name("secret"),))))

    return {
        "worker killed": (2, lambda: worker().daemon.crash(between(0.1, 1500))),
        "worker cut off": (3, lambda: broker.cut(worker().title, between(2, 1500))),
        "worker loses its disk": (0.5, lambda: join(world, worker().title)),
        "home killed": (2, lambda: home.daemon.crash(between(0.1, 1500))),
        "home cut off": (1, lambda: broker.cut(home.title, between(2, 1500))),
        "home frozen": (0.7, partial(freeze, home)),
        "broker killed": (1, lambda: broker.cut("", between(1, 1500))),
        "broker's store wiped": (1, broker.wipe),
        "broker replays its store": (2, broker.replay),
        "clock jumps": (1, lambda: jump(choose(world.machines))),
        "session killed": (0.5, lambda: worker().person.kill_session()),
        "quota runs low": (0.7, squeeze),
        "provider goes down": (0.3, lambda: worker().person.break_provider(choose(("outage", "login")))),
        "person adds a note": (2, lambda: on_a_task(control.NoteTask, home.watch.new_text())),
        "person amends a task": (0.5, lambda: on_a_task(control.AmendTask, "Again", "Write b.py.", CRITERIA)),
        "person accepts a task": (0.5, lambda: on_a_task(control.AcceptTask)),
        "person cancels a task": (0.4, lambda: on_a_task(control.CancelTask)),
        "person changes the terms": (0.5, rerun_on_other_terms),
        "person pauses an agent": (0.3, person.pause),
        "person presses Ctrl-C": (0.5, orders.interrupt),
        "person commits to the branch": (1, orders.commit),
        "person rebases the branch": (0.3, orders.mornings.rebase),
        "person looks at the status": (3, person.attend),
    }


def freeze(machine, seconds=None):
    """As when a laptop sleeps. A moment's delay is not told from running."""
    if life := machine.daemon.life:
        seconds = seconds or machine.between(100, 1500)
        life.loop.thaws_at = max(life.loop.thaws_at, machine.now + seconds)
    return bool(life)


def storm(world):
    world.home.daemon.start()
    for number in range(world.random.choice((1, 2, 2))):
        join(world, f"w{number + 1}")
    run_backlog(world)
    acts = acts_in(world)
    weights = [weight * world.random.choice((0.1, 1, 1, 2)) for weight, _ in acts.values()]
    slowest = world.random.choice((10, 40, 200))
    for _ in range(ACTS):
        world.run_for(world.between(0.5, slowest))
        name = world.random.choices(list(acts), weights)[0]
        if acts[name][1]() is not False:
            world.count(name)


def night(world):
    world.say("*", "the faults stop")
    world.stormy, deadline = False, world.now + CALM_SECONDS
    while world.now < deadline and checkers.silent_tasks(world):
        world.run_for(GLANCE_SECONDS)
    require(not (silent := checkers.silent_tasks(world)), "runs", f"{silent} neither ended nor called for the person")


def attend(world):
    """Where no worker can take a task, they do as the entry says."""
    home = world.home
    for entry in home.state.inbox.values():
        if entry.kind == "no_worker":
            world.local_jobs = 1
            home.person.ask(control.StartRun(tasks=tuple(home.state.tasks)))
        elif entry.kind == "unsettled":
            for machine in world.machines:
                machine.repository.ignored = ("junit.xml",)
        elif entry.text.endswith(NO_PROGRAM):
            for machine in world.machines:
                machine.repository.broken.clear()
    home.person.attend()


def calm(world):
    world.say("*", "the person attends")
    world.stormy, world.has_habits = False, False
    deadline, last_event = world.now + CALM_SECONDS, world.home.state.seq + CALM_EVENTS
    while world.now < deadline and world.home.state.seq < last_event:
        attend(world)
        world.run_for(GLANCE_SECONDS)
        if not checkers.open_business(world):
            break
    require(not (left := checkers.open_business(world)), "silence", "; ".join(left))


def judge(world):
    for machine in world.machines:
        own_checkers.replay_equals_live_state(machine.watch)
    task_checkers.the_log_and_the_branch_agree(world.home.watch)
    checkers.the_views_name_the_machine(world)


def play(world):
    for act in (storm, night, calm, judge):
        act(world)


@contextlib.contextmanager
def simulated(seed, tracing=False):
    world = Fleet(seed, tracing)
    logging.disable()
    try:
        yield world
    finally:
        world.close()
        logging.disable(logging.NOTSET)


def run_seeds(seeds, tracing=False):
    """As `tests.simulation.run.run_seeds`."""
    counts, failures = Counter(), {}
    for seed in seeds:
        with simulated(seed, tracing) as world:
            if failure := failure_of(play, world):
                failures[seed] = failure
            counts += world.counts
    return counts, failures, world.trace


def missed(counts):
    return [name for name in EXPECTED if not counts[name]]
