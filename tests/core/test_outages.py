"""A provider that fails, or drops a login, costs time and nothing else."""

import pytest
from msgspec.structs import replace

from bridge.core import commands, decide
from bridge.core.pending_work import work_owed
from bridge.views import alerts, report, status
from protocol import control
from protocol.events.attention import AttentionRaised
from protocol.events.runs import RunEnded
from protocol.events.tasks import Limits, TaskNudged, TaskParked, TaskPassed, Terms
from protocol.events.turns import ThreadLost, ToolUsed
from tests.core.driver import NIGHT, Driver, other

ALONE = replace(NIGHT, reviewers=("codex",))


def woken(pair, account):
    return [name for name, agent in pair.state.agents.items() if agent.account == account and agent.mail.unread]


def fail(pair, name, fault="outage"):
    text = pair.begin(name)
    pair.end(name, "cut", error="503 At capacity.", fault=fault)
    return text


def fail_for(pair, account, seconds, fault="outage"):
    """Return who tried, and how long after the start."""
    start, tries = pair.now, []
    while pair.now < start + seconds:
        for name in woken(pair, account):
            tries.append((name, pair.now - start))
            fail(pair, name, fault)
        pair.wait(1)
    return tries


def next_probe(pair, account):
    for _ in range(301):
        if names := woken(pair, account):
            (name,) = names
            return name
        pair.wait(1)
    raise AssertionError(f"nobody tries {account} again")


@pytest.mark.parametrize("fault", ["outage", "login"])
def test_reviews_wait_with_one_probe_at_a_time_and_the_run_goes_on(pair, builder, fault):
    reviewer = other(builder)
    pair.run("a", "b", builder=builder, jobs=2, no_input=True, limits=Limits(turns=3))
    pair.build(task="t1")
    pair.build(task="t2")
    tries = fail_for(pair, reviewer, 500, fault)
    pair.restart()
    tries += [(name, 500 + at) for name, at in fail_for(pair, reviewer, 600, fault)]
    assert [at for _, at in tries] == [0, 0, 2, 10, 42, 170, 470, 770, 1070]
    assert [name[-2:] for name, _ in tries] == ["t1", "t2"] * 4 + ["t1"]

    (entry,) = pair.found(AttentionRaised)
    assert (entry.kind, entry.agent) == (fault, reviewer) and alerts.is_cause(pair.state, entry)
    assert all("At capacity" in view["providerWait"] and not view["needsYou"] for view in pair.reports())
    assert status.activity(pair.state, reviewer, attached=True) == "paused" and work_owed(pair.state, pair.now)

    # Its first response frees the others, long before its turn ends.
    pair.begin(probe := next_probe(pair, reviewer))
    assert not woken(pair, reviewer)
    pair.spend(probe, 10)
    pair.review(task="t1")
    pair.verdict(probe, task="t2")
    pair.end(probe)
    assert [end.reason for end in pair.found(RunEnded)] == ["approved"]
    assert (pair.waiting(), pair.found((TaskNudged, TaskParked))) == ([], [])
    (pause,) = report.pauses(pair.log, pair.state)
    assert (pause.agent, pause.cause, pause.until - pause.since) == (reviewer, fault, 1370)


def test_a_brief_outage_starts_nothing_moves_nothing_and_calls_nobody(pair):
    pair.run("a", jobs=2)
    fail(pair, "codex-t1")
    pair.run("b", jobs=2)
    assert {name for name, _ in fail_for(pair, "codex", 60)} == {"codex-t1"}
    assert not pair.get("t2").has_begun and "At capacity" in pair.reports()[1]["providerWait"]
    next_probe(pair, "codex")
    pair.finish("t1")
    pair.finish("t2")
    assert pair.found((AttentionRaised, TaskPassed)) == []


def test_in_one_that_lasts_the_other_agent_builds_the_backlog(pair, builder):
    pair.run("a", "b", builder=builder, jobs=1)
    fail_for(pair, builder, 171)
    assert pair.build(task="t1").startswith("Take over task t1")
    pair.build(task="t2")
    for _ in range(2):
        pair.review(task=pair.state.task_of(next_probe(pair, builder)).id)
    assert [end.reason for end in pair.found(RunEnded)] == ["approved"]


def test_a_member_whose_task_has_passed_on_is_not_sent_back_to_it(pair, builder):
    pair.add(builder)
    fail_for(pair, builder, 171)
    pair.build()
    pair.wait_until_woken(builder)
    assert "cut short" not in pair.review()
    assert not pair.state.tasks and not pair.wait_until_woken(builder)


def test_with_both_down_work_stays_put_until_the_deadline(pair):
    pair.run("a", until=pair.now + 3600)
    pair.post("human", "claude", "Hello")
    for _ in range(4000):
        for name in (*woken(pair, "codex"), *woken(pair, "claude")):
            fail(pair, name)
        pair.wait(1)
    assert ([end.reason for end in pair.found(RunEnded)], pair.found(TaskPassed)) == (["deadline"], [])
    assert sorted(entry.agent for entry in pair.found(AttentionRaised)) == ["claude", "codex"]
    assert pair.waiting() == ["outage"]  # Nothing waits for Codex any more.


def test_a_provider_that_answers_and_fails_by_turns_is_one_outage(pair):
    pair.codex_works()
    pair.end("codex", "cut", error="503", fault="outage")
    for _ in range(8):
        pair.begin(next_probe(pair, "codex"))
        pair.spend("codex", 10)
        pair.end("codex", "cut", error="503", fault="outage")
    assert len(pair.found(AttentionRaised, agent="codex")) == 1 and pair.got("claude") == ["outage"]
    assert not pair.wait_until_woken("codex", 299)


def test_the_person_need_not_wait_for_the_next_probe(pair):
    pair.run("a", "b", terms=ALONE, jobs=2)
    fail_for(pair, "codex", 60, "login")
    pair.do(control.Continue())
    assert (woken(pair, "codex"), pair.waiting()) == (["codex-t1", "codex-t2"], [])


def test_only_a_lone_review_stops_waiting_for_a_login(pair):
    pair.run("", terms=Terms("review", reviewers=("codex",)), builder="", checks=())
    fail_for(pair, "codex", 169, "login")
    assert not pair.found(RunEnded)
    fail_for(pair, "codex", 2, "login")
    assert [(end.reason, end.stalled) for end in pair.found(RunEnded)] == [("login", True)]


def test_an_outage_that_turns_out_to_be_a_lost_login_says_so(pair):
    pair.post("human", "codex", "Hello")
    fail_for(pair, "codex", 171)
    fail(pair, next_probe(pair, "codex"), "login")
    assert pair.waiting() == ["login"]


def test_a_probe_that_cannot_start_leaves_it_to_the_next(pair):
    pair.run("a", "b", terms=ALONE, jobs=2)
    fail_for(pair, "codex", 1)
    pair.do(control.Raise("blocked", "It is in Plan mode.", "codex-t1"))
    assert next_probe(pair, "codex") == "codex-t2"


def test_a_refused_conversation_is_left_for_a_fresh_one_with_the_whole_prompt(pair, builder):
    pair.run("a", builder=builder)
    name = pair.get("t1").actor
    for _ in range(4):
        assert pair.wait_until_woken(name, 60) and "Spec of a." in fail(pair, name, "conversation")
        pair.do(commands.Bind(name, name))
    assert len(pair.found(ThreadLost)) == 4
    # So it was not the conversation.
    assert "At capacity" in next(entry.text for entry in pair.state.inbox.values() if entry.kind == "restarts")
    assert not pair.state.outages


def test_the_persons_own_conversation_is_never_dropped():
    pair = Driver(headless=False)
    pair.post("human", "claude", "Hello")
    fail(pair, "claude", "conversation")
    assert (pair.state.agents["claude"].conversation.thread, pair.waiting()) == ("claude", ["failed"])


@pytest.mark.parametrize(("terms", "name"), [(NIGHT, "codex-t1"), (Terms(), "codex")], ids=["worktree", "in place"])
def test_a_turn_that_would_retry_for_ever_is_ended_and_its_work_passes_on(pair, terms, name):
    pair.run("a", terms=terms, limits=Limits(turns=4))
    while not pair.found(TaskPassed):
        pair.begin(next_probe(pair, "codex"))
        pair.in_turn(commands.Retry, name, "Connection failed", 35)
        assert not pair.state.agents[name].turn.interrupting
        pair.wait(75)
        pair.in_turn(commands.Retry, name, "Connection failed", 75)
        assert pair.state.agents[name].turn.interrupting
        pair.restart()
        pair.end(name, "interrupted")
    assert (pair.waiting(), pair.found(TaskNudged)) == (["outage"], [])


def test_the_persons_own_turn_may_retry_for_as_long_as_they_like(pair):
    pair.types("codex")
    pair.in_turn(commands.Retry, "codex", "Connection failed", 600)
    assert not (pair.state.agents["codex"].turn.interrupting or pair.state.outages)


def test_a_login_that_is_back_and_lost_again_in_one_reading_of_history_is_announced_anew():
    pair = Driver()
    pair.post("claude", "codex", "work")
    fail(pair, "codex", "login")
    pair.post("claude", "codex", "more")
    good, bad = (("codex", "codex", turn) for turn in ("good", "bad"))
    lost = commands.Finish(*bad, "cut", error="401", fault="login")
    pair.do(commands.Begin(*good), commands.Finish(*good, "completed"), commands.Begin(*bad), lost)
    assert pair.waiting() == ["login"] and len(pair.found(AttentionRaised, kind="login")) == 2


def test_rules_that_never_come_to_rest_are_an_error(monkeypatch):
    def restless(state, now):
        yield ToolUsed("codex")

    pair = Driver()
    monkeypatch.setattr(decide, "RULES", (restless,))
    with pytest.raises(RuntimeError, match="restless"):
        decide.react(pair.state, pair.now, lambda event: None)
