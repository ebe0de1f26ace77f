"""One seed: a storm of work and faults, a calm in which all work must complete, and then idleness."""

import contextlib
import traceback
from collections import Counter

from bridge.core.state import AGENTS
from protocol.settings import Settings
from tests.simulation import checkers, seams
from tests.simulation.account import WINDOW_SECONDS, Account
from tests.simulation.claude import Claude
from tests.simulation.codex import Codex
from tests.simulation.daemon import Daemon
from tests.simulation.person import Person
from tests.simulation.watch import Watch
from tests.simulation.world import Violation, World

ACTS = 24
# Longer than any reset, backoff and clock jump of the storm put together.
CALM_SECONDS = 4 * 3600
GLANCE_SECONDS = 45


def build(seed, tracing):
    world = World(seed, tracing)
    seams.enter(world)
    choose = world.random.choice
    world.settings = Settings(
        filter_mode=choose(("filtered", "filtered", "filtered", "full")),
        loop_guard_rounds=choose((1, 2, 12, 12)),
        pair_turns=choose((0, 0, 0, 6)),
        pair_tokens=choose((0, 0, 0, 2500)),
        task_turns=choose((0, 3)),
        review_rounds=choose((1, 3)),
    )
    world.has_probe, world.tree = world.chance(0.3), "tree"
    world.accounts = {name: Account(world) for name in AGENTS}
    world.watch, world.daemon = Watch(world), Daemon(world)
    world.codex, world.claude = Codex(world), Claude(world)
    world.person = Person(world)
    return world


def storm(world):
    world.daemon.start()
    world.claude.start()
    slowest = world.random.choice((3, 20, 200))
    for act in range(ACTS):
        world.run_for(world.between(0.01, slowest))
        world.person.act()
        if act == ACTS // 2:
            checkers.replay_equals_live_state(world.watch)
    world.run_for(world.between(1, 30))


def calm(world):
    world.say("*", "the faults stop")
    world.stormy = False
    deadline, quiet_glances = world.now + CALM_SECONDS, 0
    while world.now < deadline and quiet_glances < 2:
        world.person.attend()
        world.run_for(GLANCE_SECONDS)
        quiet_glances = 0 if checkers.open_business(world.watch) else quiet_glances + 1


def idle(world):
    """A quota pause and its reset, restarts and a night's sleep: none of them is news."""
    world.say("*", "the pair is idle")
    # For some minutes after its last turn a pair still counts as active, and is given advice on pacing.
    world.skew += max(0, world.watch.state.at - world.time()) + world.settings.budget.activity_window_seconds
    for account in world.accounts.values():
        account.squeeze(95)
    world.claude.status_line = world.accounts["claude"].for_status_line()
    world.daemon.crash(1)
    world.codex.crash()
    world.run_for(100)
    world.skew += WINDOW_SECONDS
    world.run_for(100)


def play(world):
    watch = world.watch
    storm(world)
    calm(world)
    checkers.nothing_runs_twice(watch)
    checkers.nothing_waits_in_silence(watch)
    # Quiet mail waits for company, which the person now gives it.
    world.accounts["claude"].used = 0
    world.person.open_claude()
    world.person.type_in_claude("Call get_messages.")
    calm(world)
    checkers.nothing_waits_in_silence(watch)
    before = checkers.spending(world)
    idle(world)
    checkers.idle_pair_spends_nothing(watch, before)
    for checker in checkers.AT_THE_END:
        checker(watch)


@contextlib.contextmanager
def simulated(seed, tracing=False):
    world = build(seed, tracing)
    try:
        yield world
    finally:
        if life := world.daemon.life:
            world.daemon.crash()
            life.bury()
        world.daemon.db.close()


def run_seeds(seeds, tracing=False):
    """Return the counts, the violation of each seed that has one, and the last seed's trace."""
    counts, failures = Counter(), {}
    with seams.installed():
        for seed in seeds:
            with simulated(seed, tracing) as world:
                try:
                    play(world)
                except Violation as violation:
                    failures[seed] = violation.invariant, str(violation)
                except Exception:
                    failures[seed] = "exception", f"exception: {traceback.format_exc()}"
                counts += world.counts
    return counts, failures, world.trace
