"""Races that need several faults at once, and so are too rare for a few hundred seeds to meet."""

import itertools

import pytest

from protocol import control
from protocol.events import mail, turns
from tests.simulation import checkers, stories
from tests.simulation.parts import GUESTS
from tests.simulation.run import calm, simulated
from tests.simulation.world import HAZARDS


def certain(world, *hazards):
    world.stormy, world.hazards = True, {name: name in hazards for name in HAZARDS}


def talk_once(world):
    certain(world)
    world.daemon.start()
    world.person.send("codex")
    calm(world)


def test_a_turn_that_begins_as_the_daemon_subscribes_is_logged_in_its_place():
    with simulated(0) as world:
        talk_once(world)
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


def begin_a_turn(world):
    """The person types in the thread of a pair that has talked. Returns that thread."""
    talk_once(world)
    world.person.type_in_codex()
    world.run_for(0.01)
    return world.person.terminal()


def test_a_return_to_a_thread_just_as_it_is_let_go_loses_nothing():
    with simulated(0) as world:
        left = begin_a_turn(world)
        world.person.new_thread()
        world.run_for(0.04)
        world.daemon.life.loop.thaws_at = world.now + 10
        world.codex.end(left, "completed")
        world.codex.submit(left, "Go on.", "typed_again")
        world.codex.speak(left, left.running, "commentary")
        world.run_for(0.04)
        world.codex.crash()
        calm(world)

        said = [event.text for event in checkers.of(world.watch, mail.MessageQueued) if event.sender == "codex"]
        assert said == [item["text"] for turn in left.turns for item in turn.items if "text" in item]
        assert world.watch.state.agents["codex"].conversation.thread == left.id


def test_a_return_to_a_thread_whose_last_turn_a_crash_wiped_out_is_followed():
    with simulated(0) as world:
        left = begin_a_turn(world)
        world.codex.crash()
        world.run_for(0.3)
        world.person.new_thread()
        world.run_for(0.1)
        world.codex.submit(left, "Go on.", "typed_again")
        calm(world)

        checkers.nothing_waits_in_silence(world.watch)
        assert world.watch.state.agents["codex"].conversation.thread == left.id
        spent = [event.input for event in checkers.of(world.watch, turns.TokensSpent) if event.agent == "codex"]
        assert sum(spent) == 100 * left.responses


def test_a_turn_that_died_is_repeated_to_a_claude_with_its_hooks_off():
    with simulated(0) as world:
        stories.claude_dies_with_two_messages(world, hooks_come_back=False)


def test_a_prompt_that_a_headless_claude_took_as_the_daemon_died_is_sent_again():
    with simulated(0) as world:
        stories.begin(world)
        stories.run_backlog(world, "Write b.py.", builder="claude")
        stories.strike_once(world, "crash before a commit", when=lambda: any(body.turn for body in world.bodies()))
        stories.until(world, lambda: world.watch.ends)
        assert (world.counts["daemon.started"], world.watch.ends["t1"].outcome) == (2, "approved")


def test_a_prompt_with_no_receipt_is_not_sent_again_to_a_session_that_was_stopped():
    with simulated(0) as world:
        stories.begin(world)
        certain(world, "lost receipt")
        stories.run_backlog(world, "Write b.py.", builder="codex")
        stories.until(world, lambda: world.watch.client_ids)
        world.person.orders.interrupt()
        world.run_for(0.01)
        assert world.counts["turn.ended cut"] == 1
        world.stormy = False
        stories.finish(world)
        assert world.watch.ends["t1"].outcome == "approved"


def test_mail_for_a_session_that_leaves_in_the_same_commit_is_reported_cancelled():
    with simulated(0) as world:
        stories.begin(world)
        stories.run_backlog(world, "Write b.py.", builder="codex")
        stories.until(world, lambda: world.counts["review.opened"])
        answers = []
        world.person.ask(control.Send("codex-t1", "One more thing."), answers.append)
        world.person.ask(control.CancelTask("t1"))
        world.run_for(1)
        assert [answer["state"] for answer in answers] == ["cancelled"]


def test_an_added_agents_session_that_once_fails_to_load_does_not_get_its_prompt_twice():
    with simulated(0) as world:
        world.invite(GUESTS[:1])
        stories.begin(world)
        stories.run_backlog(world, "Write b.py.", builder="third")
        stories.until(world, lambda: world.watch.client_ids)
        world.daemon.crash(1)
        stories.strike_once(world, "ACP agent has lost its session", "crash after a commit")
        stories.finish(world)
        assert (world.counts["daemon.started"], world.watch.ends["t1"].outcome) == (3, "approved")


def crash_in_a_merge(world, chance):
    """The daemon dies at one of its chances while anything is being merged: beside a commit, or work on files."""
    chances = itertools.count()

    def strikes(hazard):
        state = world.watch.state
        merging = state.board.spent_worktrees or any(task.step == "merging" for task in state.tasks.values())
        return bool(merging) and hazard.startswith("crash") and next(chances) == chance

    world.strikes = strikes


def test_a_crash_at_any_step_of_a_merge_merges_each_task_once():
    for chance in itertools.count():
        with simulated(0) as world:
            crash_in_a_merge(world, chance)
            stories.two_tasks_conflict(world)
            if world.counts["daemon.started"] == 1:
                break
    assert chance > 40


def test_a_task_has_its_own_tests_back_after_a_crash_in_a_run_of_the_old_ones():
    with simulated(0) as world:
        stories.the_daemon_dies_as_the_old_tests_run(world)


def crash_in_a_reset(world, chance):
    """At one of its chances while a branch starts again, or a commit is carried back onto it."""
    chances = itertools.count()

    def strikes(hazard):
        state = world.watch.state
        carrying = state.board.resets or any(task.round.carried for task in state.tasks.values())
        return bool(carrying) and hazard.startswith("crash") and next(chances) == chance

    world.strikes = strikes


@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=pytest.mark.soak)])
def test_a_crash_in_a_rebase_or_a_drop_loses_no_commit(stride):
    for chance in itertools.count(0, stride):
        with simulated(0) as world:
            crash_in_a_reset(world, chance)
            stories.a_branch_is_squashed_rebased_and_thinned(world)
            if world.counts["daemon.started"] == 1:
                break
    assert chance > 60
