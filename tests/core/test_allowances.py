"""Allowances and the loop guard, decided by the core."""

import pytest

from bridge.core import commands
from bridge.runtime.replay import replay
from protocol import control
from protocol.events.attention import AllowanceWarned
from protocol.events.tasks import Limits
from tests.core.driver import other


@pytest.fixture(params=["pair", "task", "flag"])
def allow(request, pair):
    """Starts a task under an allowance, set in each of the three ways."""

    def start(builder, unit, amount):
        if request.param == "flag":
            return pair.add(builder, limits=Limits(**{unit: amount}))
        pair.configure(**{f"{request.param}_{unit}": amount})
        return pair.add(builder)

    return start


def test_there_is_no_allowance_by_default(pair):
    pair.add()
    pair.build(tokens=10**10)
    assert (pair.waiting(), pair.is_woken("claude")) == ([], True)


def test_the_turn_that_crosses_the_line_finishes_and_the_next_waits(pair, allow, builder):
    allow(builder, "tokens", 1000)
    pair.build(tokens=799, passes=False)
    assert pair.waiting() == []
    pair.build(tokens=1, passes=False)
    assert pair.waiting() == ["allowance_warning"]
    pair.build(tokens=500)
    assert (pair.waiting(), pair.is_woken(other(builder))) == (["allowance"], False)
    assert len(list(pair.log.select(AllowanceWarned))) == 1

    pair.do(control.Continue())
    pair.review(approves=False, tokens=999)
    pair.build(tokens=1)
    assert pair.waiting() == ["allowance"]


def test_tokens_counted_after_the_verdict_still_hold_the_fix(pair):
    pair.add("codex", limits=Limits(tokens=1000))
    pair.build()
    pair.begin("claude")
    pair.verdict("claude", approves=False)
    pair.spend("claude", 1000)
    pair.end("claude")
    assert (pair.waiting(), pair.is_woken("codex")) == (["allowance"], False)


def test_a_turn_is_reserved_before_it_is_sent_so_a_restart_gives_none_back(pair, allow, builder):
    allow(builder, "turns", 2)
    pair.build(passes=False)
    pair.state = replay(pair.log)
    pair.restart()
    pair.build()
    assert (pair.waiting(), pair.is_woken(other(builder))) == (["allowance"], False)


def test_a_larger_allowance_lifts_the_hold(pair):
    pair.add(limits=Limits(tokens=100))
    pair.build(tokens=100)
    pair.do(control.StartTasks(tasks=("t1",), limits=Limits(tokens=1000)))
    assert (pair.waiting(), pair.is_woken("claude")) == ([], True)


def test_the_end_of_a_task_lifts_its_hold(pair):
    pair.add(limits=Limits(turns=1))
    pair.build()
    pair.do(control.CancelTask("t1"))
    pair.add()
    assert (pair.waiting(), pair.is_woken("codex")) == ([], True)


def chat(pair, rounds, meanwhile=lambda: None):
    for _ in range(rounds):
        if not pair.is_woken("codex"):
            pair.do(commands.Post("claude", "codex", "Thanks!"))
        pair.begin("codex")
        meanwhile()
        pair.say("codex", "No, thank you!")
        pair.end("codex")
        pair.idle_turn("claude")


def test_the_loop_guard_holds_the_thirteenth_idle_round(pair):
    for _ in range(2):
        chat(pair, 12)
        assert pair.waiting() == []
        pair.do(commands.Post("claude", "codex", "Thanks!"))
        assert (pair.waiting(), pair.is_woken("codex")) == (["loop_guard"], False)
        pair.do(control.Continue())
        assert pair.is_woken("codex")
        chat(pair, 1, lambda: pair.do(commands.Work("codex")))
        pair.do(commands.Work("claude"))


@pytest.mark.parametrize("what", ["work", "person", "off"])
def test_the_loop_guard_spares_real_work(pair, what):
    events = {
        "work": lambda: pair.do(commands.Work("codex")),
        "person": lambda: pair.in_turn(commands.TypeIn, "codex"),
        "off": lambda: pair.configure(loop_guard_rounds=0),
    }
    for _ in range(4):
        chat(pair, 1, events[what])
        chat(pair, 9)
    assert pair.waiting() == []
