"""One seed: a storm of work and faults, a calm in which all work must complete, and then idleness."""

import contextlib
import logging
import signal
import traceback
from collections import Counter

from tests.simulation import checkers, forge, task_checkers
from tests.simulation.account import WINDOW_SECONDS
from tests.simulation.stage import Stage
from tests.simulation.world import Violation

ACTS = 24
# One seed in so many is a night of issues and pull requests.
FORGE_SEEDS = 14
# Longer than any reset, backoff and clock jump of the storm put together.
CALM_SECONDS = 4 * 3600
# More than any storm leaves to do. Work that goes round in circles is not waited out.
CALM_EVENTS = 10_000
GLANCE_SECONDS = 45
# So long into the calm, the models behave.
HABIT_SECONDS = 300
# Of the processor's time, so that a loaded machine changes nothing. A seed takes about half a second.
HUNG_SECONDS = 90


class Hung(KeyboardInterrupt):
    """Neither the daemon nor asyncio swallows this kind."""


def storm(world):
    world.daemon.start()
    if world.is_night:
        world.person.orders.run_backlog()
    if not world.is_night or world.chance(0.5):
        world.claude.start()
    slowest = world.random.choice((10, 40, 200) if world.is_night else (3, 20, 200))
    for act in range(ACTS):
        world.run_for(world.between(0.01, slowest))
        world.person.act()
        if act == ACTS // 2:
            checkers.replay_equals_live_state(world.watch)
    world.run_for(world.between(1, 30))
    if world.is_night:
        world.person.orders.mornings.spend_one()


def night(world):
    """The faults have stopped, and the person is asleep."""
    world.say("*", "the faults stop")
    world.stormy = False
    deadline = world.now + CALM_SECONDS
    while world.now < deadline and task_checkers.silent_tasks(world.watch):
        world.run_for(GLANCE_SECONDS)
    task_checkers.runs_end_or_call(world.watch)


def calm(world):
    world.say("*", "the person attends")
    world.stormy = False
    deadline, last_event, quiet_glances = world.now + CALM_SECONDS, world.watch.state.seq + CALM_EVENTS, 0
    while world.now < deadline and world.watch.state.seq < last_event and quiet_glances < 2:
        world.has_habits &= world.now < deadline - CALM_SECONDS + HABIT_SECONDS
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


def judge(world):
    for checker in (*checkers.AT_THE_END, *task_checkers.AT_THE_END):
        checker(world.watch)


def play(world):
    watch = world.watch
    storm(world)
    night(world)
    calm(world)
    checkers.nothing_runs_twice(watch)
    checkers.nothing_waits_in_silence(watch)
    world.has_habits = False
    # Quiet mail waits for company, which the person now gives it.
    world.accounts["claude"].used = 0
    world.person.open_claude()
    world.run_for(1)
    world.person.type_in_claude("Call get_messages.")
    calm(world)
    checkers.nothing_waits_in_silence(watch)
    before = checkers.spending(world)
    idle(world)
    checkers.idle_pair_spends_nothing(watch, before)
    judge(world)


@contextlib.contextmanager
def simulated(seed, tracing=False):
    world = Stage(seed, tracing)
    logging.disable()
    try:
        yield world
    finally:
        if life := world.daemon.life:
            world.daemon.crash()
            life.bury()
        world.daemon.db.close()
        logging.disable(logging.NOTSET)


def hang_up(*_):
    raise Hung


def failure_of(play, world, seconds=HUNG_SECONDS):
    """The invariant that the seed breaks, and how. None if it passes."""
    signal.signal(signal.SIGVTALRM, hang_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        play(world)
    except Violation as violation:
        return violation.invariant, str(violation)
    except (Exception, Hung) as error:
        kind = "hang" if isinstance(error, Hung) else "exception"
        return kind, f"{kind}: {traceback.format_exc(limit=-20)}"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def run_seeds(seeds, tracing=False):
    """Return the counts, the violation of each seed that has one, and the last seed's trace."""
    counts, failures = Counter(), {}
    for seed in seeds:
        with simulated(seed, tracing) as world:
            if failure := failure_of(forge.play if seed % FORGE_SEEDS == FORGE_SEEDS - 1 else play, world):
                failures[seed] = failure
            counts += world.counts
    return counts, failures, world.trace
