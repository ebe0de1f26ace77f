"""A few seeds, and the proof that each of the fleet's checkers can fail: a story ends well until its bug is planted."""

import anyio
import pytest
from msgspec.structs import replace

from bridge.core.fleet import assignments, bulletins, copies, facts, home, places, rights, worker
from bridge.core.tasks import flow
from bridge.daemon.fleet.home import Home
from protocol import control
from protocol.errors import Refused
from protocol.events import fleet
from protocol.events.files import MergeQueued
from protocol.events.tasks import Terms
from protocol.fleet import Brief, Holding
from tests.simulation.checkers import of
from tests.simulation.disk import TESTS
from tests.simulation.fleet import run
from tests.simulation.fleet.broker import Link
from tests.simulation.mornings import BRANCH
from tests.simulation.orders import CRITERIA, Backlog
from tests.simulation.stories import until
from tests.simulation.world import Violation

SEEDS = 20


def test_every_invariant_holds_and_most_faults_fire():
    counts, failures, _ = run.run_seeds(range(SEEDS))
    assert not failures, f"See it with: python -m tests.simulation --fleet --seed {min(failures)}"
    assert len(missed := run.missed(counts)) < len(run.EXPECTED) / 3, missed


def test_a_seed_repeats_itself():
    assert run.run_seeds([3, 1], tracing=True)[2] == run.run_seeds([1], tracing=True)[2]


def begin(world, count=1, workers=("w1",), **order):
    """Until the first task is being built. No fault strikes but the story's own."""
    world.stormy = world.has_habits = False
    world.local_jobs, world.worker_seconds = 0, 600
    world.home.settings = replace(world.home.settings, worker_seconds=600)
    world.home.daemon.start()
    for machine in (world.home, *map(world.join, workers)):
        for account in machine.accounts.values():
            account.used = 0
    items = tuple(control.Item(f"item{n}", f"Write f{n}.py.", CRITERIA, f"item{n}") for n in range(count))
    request = control.StartRun(items, checks=(TESTS,), terms=Terms("worktree", into=BRANCH), **{"jobs": 4} | order)
    world.home.person.orders.start(Backlog(request, 0))
    until(world, lambda: any(body.turn for each in world.workers.values() for body in each.bodies()))


def finish(world):
    for act in (run.night, run.calm, run.judge):
        act(world)
    assert all(end.outcome == "approved" for end in world.home.watch.ends.values())


def a_plain_night(world):
    begin(world, count=3, permissions="all")
    finish(world)


def one_job_on_two_workers(world):
    begin(world, count=2, workers=("w1", "w2"), jobs=1)
    finish(world)


def a_partition_with_a_late_result(world):
    begin(world)
    world.broker.cut("w1", 700)
    until(world, lambda: of(world.workers["w1"].watch, fleet.TaskDelivered))
    # The next worker is granted the task, and is slow to say anything of it.
    world.run_for(590 - world.now)
    world.join("w2")
    until(world, lambda: len(of(world.home.watch, fleet.TaskGranted)) == 2)
    world.broker.cut("w2", 200)
    finish(world)
    assert [each.cause for each in of(world.home.watch, fleet.TaskTakenBack)] == ["gone"]


def the_broker_is_away_for_long(world):
    begin(world)
    world.broker.cut("w1", 1400)
    world.run_for(400)
    world.broker.cut("", 700)
    finish(world)
    assert not of(world.home.watch, fleet.TaskTakenBack)


def home_sleeps_while_a_worker_is_missing(world):
    begin(world)
    world.broker.cut("w1", 1000)
    world.run_for(100)
    run.freeze(world.home, 700)
    finish(world)
    assert not of(world.home.watch, fleet.TaskTakenBack)


def a_note_crosses_a_delivery(world):
    begin(world)
    world.broker.cut("w1", 300)
    until(world, lambda: of(world.workers["w1"].watch, fleet.TaskDelivered))
    world.home.person.ask(control.NoteTask("t1", world.home.watch.new_text()))
    # Home hears the worker before the worker hears home.
    carry, heard_at = world.broker.carry, world.now + 400
    world.broker.carry = lambda sender, *rest: (sender != "home" or world.now > heard_at) and carry(sender, *rest)
    finish(world)


def a_worker_stays_away(world):
    begin(world)
    world.retire(world.workers["w1"])
    world.join("w2")
    run.night(world)
    assert world.home.watch.ends["t1"].outcome == "approved"


def test_finished_work_outwaits_a_full_disk_at_home_and_is_asked_for_ever_more_seldom(monkeypatch):
    fetch, tries = Link.fetch, []

    async def with_no_room(link, peer, commit):
        if peer == "w1" and world.now < 1000:
            tries.append(commit)
            raise Refused("disk_full", "There is no room.")
        await fetch(link, peer, commit)

    monkeypatch.setattr(Link, "fetch", with_no_room)
    with run.simulated(0) as world:
        begin(world)
        finish(world)
        assert 1 < len(tries) < 15 and not of(world.home.watch, fleet.TaskTakenBack)


def start_on_an_offer(plant):
    assignment = assignments.assignment

    def with_a_brief(state, task, lease, event_at):
        given = assignment(state, task, lease, event_at)
        return given if given.granted else replace(given, brief=Brief(task.terms.base, (event_at(task.spec.seq),)))

    plant(assignments, "assignment", with_a_brief)
    plant(worker, "commits_needed", lambda *_: ())
    plant(bulletins, "answers", lambda *_: ())


def believe_any_attempt(plant):
    def lease_for(state, name, said):
        lease = state.board.fleet.leases.get(said.task)
        return lease if isinstance(said, Holding) or (lease and lease.worker == name) else None

    plant(copies, "lease_for", lease_for)
    plant(bulletins.Outbox, "confirm", lambda self, through: None)
    # A worker that is back hears of its loss before it speaks. This one is slow to let go.
    release, late = worker.release, iter(range(3))
    plant(worker, "release", lambda state, task: iter(()) if next(late, None) is not None else release(state, task))


def count_while_the_broker_is_away(plant):
    presence = Home.presence
    plant(Home, "presence", lambda self, peer, told: presence(self, peer, "missing" if told == "unknown" else told))


def count_while_asleep(plant):
    async def count_absence(self, peer, scope):
        with scope:
            await anyio.sleep(seconds := self.engine.state.settings.worker_seconds)
            self.missed[peer] = seconds
            self.changed.set()

    plant(Home, "count_absence", count_absence)


def land_what_is_delivered(plant):
    def to_fetch(state):
        leases = state.board.fleet.leases
        return [(task, leases[task.id]) for task in places.away(state) if task.delivered]

    def fetch(state, fact, now):
        if state.board.fleet.leases[fact.task].stage == "granted":
            yield fleet.WorkFetched(fact.task, fact.commit)

    plant(assignments, "to_fetch", to_fetch)
    plant(facts, "DECIDERS", facts.DECIDERS | {facts.Fetch: fetch})


def obey_twice(plant):
    carry_out = worker.carry_out
    plant(worker, "carry_out", lambda *given: (step for _ in range(2) for step in carry_out(*given)))


def copy_repeats(plant):
    take = copies.take_holding

    def take_again(state, task, lease, bulletin, holding):
        again = tuple(replace(copy, seq=copy.seq + 1) for copy in holding.copies[-1:])
        return take(state, task, lease, bulletin, replace(holding, copies=(*holding.copies, *again)))

    plant(copies, "take_holding", take_again)


def deliver_unreviewed_work(plant):
    ask = flow.ask

    def ask_no_reviewer(state, task, move, now):
        yield from [MergeQueued(task.id)] if move.role == "reviewer" else ask(state, task, move, now)

    plant(flow, "ask", ask_no_reviewer)


def ignore_the_owner(plant):
    plant(rights, "narrowed", lambda conditions, allowed: conditions)


def count_only_homes_jobs(plant):
    plant(home.scheduling, "has_job", lambda *_: True)


def never_give_up_on_a_worker(plant):
    plant(Home, "count_absence", lambda self, peer, scope: anyio.sleep_forever())


BUGS = {
    start_on_an_offer: (a_plain_night, "holder"),
    believe_any_attempt: (a_partition_with_a_late_result, "copies"),
    count_while_the_broker_is_away: (the_broker_is_away_for_long, "absence"),
    count_while_asleep: (home_sleeps_while_a_worker_is_missing, "absence"),
    land_what_is_delivered: (a_note_crosses_a_delivery, "crossing"),
    obey_twice: (a_note_crosses_a_delivery, "crossing"),
    copy_repeats: (a_plain_night, "copies"),
    deliver_unreviewed_work: (a_plain_night, "proof"),
    ignore_the_owner: (a_plain_night, "rights"),
    count_only_homes_jobs: (one_job_on_two_workers, "jobs"),
    never_give_up_on_a_worker: (a_worker_stays_away, "runs"),
}


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.__name__)
def test_its_story_ends_well_until_it_is_planted(bug, monkeypatch):
    story, invariant = BUGS[bug]
    with run.simulated(0) as world:
        story(world)
    bug(monkeypatch.setattr)
    with pytest.raises(Violation, match=f"^({invariant}):"), run.simulated(0) as world:
        story(world)
