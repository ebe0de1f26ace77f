"""Races that need several faults at once, and so are too rare for a few hundred seeds to meet."""

from protocol.events import turns
from tests.simulation import checkers, seams
from tests.simulation.run import calm, simulated
from tests.simulation.world import HAZARDS


def certain(world, *hazards):
    world.stormy, world.hazards = True, {name: name in hazards for name in HAZARDS}


def test_a_turn_that_begins_as_the_daemon_subscribes_is_logged_in_its_place():
    with seams.installed(), simulated(0) as world:
        certain(world)
        world.daemon.start()
        world.person.send("codex")
        calm(world)
        certain(world, "lost turn/completed", "lost receipt")
        world.daemon.crash(1)
        world.run_for(0.994)
        world.person.type_in_codex()  # Its first frames go unheard, and history has yet to show it.
        world.run_for(0.07)
        world.codex.end(thread := world.person.terminal(), "completed")
        world.run_for(0.01)
        world.person.send("codex")
        world.run_for(0.1)
        calm(world)

        checkers.nothing_waits_in_silence(world.watch)
        begun = [event.turn for event in checkers.of(world.watch, turns.TurnStarted) if event.agent == "codex"]
        assert begun == [turn.id for turn in thread.turns]
