"""Members beside the pair's two: they join and leave, cannot be steered, and may not show what they were sent."""

import pytest
from msgspec.structs import replace

from bridge.core import commands, pending_work, sessions
from protocol import control
from protocol.events.agents import AgentJoined, Traits
from protocol.events.attention import AttentionRaised
from protocol.events.mail import MessageCancelled, MessageQueued, MessagesSent
from protocol.events.tasks import Terms
from protocol.events.turns import AskSettled, InterruptRequested
from tests.core.driver import NIGHT

TRAITS = Traits("turns", overheard=True, acks_resume=False, resumes_itself=False, shows_history=False, steers=False)
GUEST = AgentJoined("guest", "acp", "guest", TRAITS, "claude")


@pytest.fixture
def team(pair):
    pair.do(commands.Enrol((GUEST,)))
    return pair


def post(team, text, sender="human", **options):
    return team.do(commands.Post(sender, "guest", text, **options)).id


def inbox(team):
    return {entry.kind: entry for entry in team.state.inbox.values()}


def test_an_answer_goes_to_whoever_asked(team):
    asked = post(team, "From the person")
    team.begin("guest")
    team.say("guest", "[IMPORTANT] For you")
    team.end("guest")
    assert team.found(MessageQueued, to="human", in_reply_to=asked) and team.found(AskSettled, outcome="answered")
    assert not team.found(MessageQueued, to="claude") and not sessions.is_wanted(team.state, "guest")
    post(team, "From Claude", "claude")
    team.begin("guest")
    team.say("guest", "For Claude")
    assert team.begin("claude") == "For Claude"


def test_a_steer_waits_for_the_turn_and_an_interrupt_needs_no_receipt(team):
    post(team, "First")
    team.do(commands.Begin("guest", "guest", "one"))
    post(team, "Second", on_busy="steer")
    assert len(team.found(MessagesSent)) == 1
    post(team, "Third", on_busy="interrupt")
    assert team.found(InterruptRequested) and len(team.found(MessagesSent)) == 1


@pytest.mark.parametrize("again", [True, False])
def test_a_doubtful_send_waits_for_the_person(team, again):
    asked = post(team, "Deploy", "claude")
    post(team, "Later")
    team.do(commands.Doubt("guest", asked, searched=True))
    team.wait(3600)
    assert list(inbox(team)) == ["doubt"] and len(team.found(MessagesSent)) == 1
    assert not pending_work.work_owed(team.state, team.now)
    team.do(control.Permit(inbox(team)["doubt"].id, allow=again))
    assert team.begin("guest") == ("Deploy" if again else "Later")
    assert team.is_woken("claude") != again


@pytest.mark.parametrize("searched", [True, False])
def test_a_whole_history_settles_a_doubt_if_it_could_be_read(pair, searched):
    pair.do(commands.Enrol((replace(GUEST, traits=replace(TRAITS, shows_history=True)),)))
    pair.do(commands.Doubt("guest", post(pair, "Deploy"), searched))
    assert (len(pair.found(MessagesSent)), list(inbox(pair))) == ((2, []) if searched else (1, ["doubt"]))


def test_a_resume_repeats_what_was_asked_and_the_lead_sleeps_on(team):
    post(team, "Count the bugs")
    for _ in range(3):
        text = team.begin("guest")
        assert text.count("Count the bugs") == 1
        team.end("guest", "limited")
        assert not team.is_woken("guest") and team.wait_until_woken("guest")
    assert not team.found(MessageQueued, to="claude")


def test_the_reason_for_a_refusal_follows_as_a_message(team):
    post(team, "Tidy up")
    team.begin("guest")
    entry = team.do(control.Raise("permission", "rm -r build", "guest", "1"))
    team.do(control.Permit(entry, allow=False, text="Use make clean."))
    team.end("guest")
    assert "Use make clean." in team.begin("guest")


def test_a_member_leaves_once_no_task_needs_it_and_its_senders_are_told(team):
    task = team.add(terms=replace(NIGHT, fallback="guest"))
    post(team, "Running", "claude")
    team.begin("guest")
    waiting = post(team, "Waiting")
    team.do(commands.Enrol(()))
    assert "guest" in team.state.agents
    team.do(control.CancelTask(task))
    team.do(commands.Enrol(()))
    assert "guest" not in team.state.agents and team.found(MessageCancelled, id=waiting)
    assert "Guest was removed" in team.begin("claude") and waiting in inbox(team)["failed"].text


def test_two_interrupts_do_not_keep_each_other_from_arriving(team):
    post(team, "Work")
    team.begin("guest")
    first, second = (post(team, text, on_busy="interrupt") for text in ("First", "Second"))
    team.end("guest", "interrupted")
    team.do(commands.Begin("guest", "guest", "for the first"))
    assert len(team.found(InterruptRequested)) == 1
    team.do(commands.Receive("guest", (first,), "item", "guest"))
    team.end("guest", "interrupted")
    assert (len(team.found(InterruptRequested)), list(team.state.agents["guest"].mail.unread)) == (2, [second])


def test_the_loop_guard_and_an_allowance_hold_its_mail(team):
    team.configure(loop_guard_rounds=1, pair_tokens=100)
    post(team, "Ping", "claude")
    team.begin("guest")
    team.say("guest", "Pong")
    team.spend("guest", 100)
    team.end("guest")
    post(team, "Ping", "claude")
    assert {hold.kind for hold in team.state.holds.values()} == {"loop_guard", "allowance"}
    assert not sessions.is_wanted(team.state, "guest")


def test_a_run_in_place_starts_the_lead_only_once_it_may_be_needed(team):
    team.run("a", terms=Terms(reviewers=("codex",)), builder="guest")
    assert not sessions.is_wanted(team.state, "claude")
    team.begin("guest")
    team.end("guest", "limited")
    assert sessions.is_wanted(team.state, "claude")


def test_one_that_starts_for_mail_that_was_long_held_is_not_called_absent(team):
    team.do(control.Pause(("guest",)))
    post(team, "For later")
    team.wait(3600)
    team.do(control.Continue())
    assert team.begin("guest") == "For later"
    assert not team.found(AttentionRaised)
