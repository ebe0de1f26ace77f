"""Nights on a forge, and a planted bug for each of their checkers."""

import pytest
from msgspec.structs import replace

from bridge.core import decide
from bridge.core.evolve.table import FOLDS
from bridge.core.pulls import effects, issues, landing, looks, stacks, standing
from bridge.core.tasks import jobs
from protocol.events.pulls import RoundBegan
from protocol.forge import Comment
from tests.simulation.run import FORGE_SEEDS, run_seeds

SEEDS = range(FORGE_SEEDS - 1, 40 * FORGE_SEEDS, FORGE_SEEDS)


def test_every_invariant_holds():
    counts, failures, _ = run_seeds(SEEDS[:8])
    assert not failures, f"See it with: python -m tests.simulation --seed {min(failures)}"
    assert counts["pull.opened"] and counts["crash after a post"] and counts["pull.answered"]


def trust_every_issue(plant):
    plant(issues, "may_be_built", lambda state, offer: True)


def trust_every_comment(plant):
    plant(Comment, "is_feedback", property(lambda self: self.standing != "ours" and not self.answered))


def push_the_candidate_unchecked(plant):
    checked = jobs.candidate_job
    plant(jobs, "candidate_job", lambda task, candidate: None if task.round.carried else checked(task, candidate))


def build_on_our_own_last_commit(plant):
    def onto(state, task):
        pull = state.forge.pull_of(task.id)
        return (pull.pushed or pull.footing.commit) if pull and not pull.into else ""

    plant(stacks, "onto", onto)
    plant(landing, "lease_for", lambda pull, task: pull.lease if pull.into else pull.head)


def forget_what_the_builder_heard(plant):
    fold = FOLDS[RoundBegan]

    def forgetful(state, event, at):
        fold(state, event, at)
        state.forge.pulls[event.pull].posts.heard.clear()

    plant.item(FOLDS, RoundBegan, forgetful)


def post_with_no_intent(plant):
    def begin(state, command, now):
        yield from ()
        return True

    plant.item(decide.DECIDERS, effects.Begin, begin)


def never_answer(plant):
    plant(effects, "answer", lambda pull: None)


def wait_for_ci_that_has_passed(plant):
    plant(standing, "is_pull_busy", lambda state, pull: True)


def take_an_old_heads_ci_for_the_new(plant):
    see = looks.see

    def stale(state, command, now):
        head = state.forge.pulls[command.pull].head
        return see(
            state,
            replace(
                command, request=replace(command.request, head=head), ci=command.ci and replace(command.ci, commit=head)
            ),
            now,
        )

    plant.item(decide.DECIDERS, looks.SeePull, stale)


BUGS = {
    trust_every_issue: "stranger",
    trust_every_comment: "stranger",
    push_the_candidate_unchecked: "unchecked",
    build_on_our_own_last_commit: "lost",
    forget_what_the_builder_heard: "once",
    post_with_no_intent: "intent",
    never_answer: "pulls",
    wait_for_ci_that_has_passed: "runs",
    take_an_old_heads_ci_for_the_new: "pulls",
}


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.__name__)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    def plant(*target):
        monkeypatch.setattr(*target)

    plant.item = monkeypatch.setitem
    bug(plant)
    found = (failure for seed in SEEDS for failure, _ in run_seeds([seed])[1].values())
    assert BUGS[bug] in found
