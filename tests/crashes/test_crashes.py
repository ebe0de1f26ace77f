"""A short storm, and crashes pinned on each side of Codex's receipt. All on the real app-server."""

import contextlib
import dataclasses

import psutil
import pytest

from .driver import SETTINGS, Storm, Tally


@pytest.mark.real
def test_a_short_storm_loses_and_doubles_nothing(sandbox):
    tally = Storm(sandbox, seed=7).run(faults=10)
    assert tally.problems() == {}
    assert {fault.split()[1] for fault in tally.faults} == {"daemon", "mcp", "app-server"}
    assert all(tally.accepted.values()) and tally.answers_given


CLEAN = Tally(
    accepted={"claude": ["c0", "c1"], "human": ["h0"], "note": ["n0", "n1"]},
    received=["c0", "h0", "c1"],
    runs=["c0", "h0", "c1"],
    repeated=set(),
    at_claude=["n0", "c0", "h0", "n1", "c1"],
    answers_given=["a0"],
    answers_logged=["a0"],
    answers_arrived=["a0"],
)


@pytest.mark.parametrize(
    ("planted", "problem"),
    [
        ({"received": ["c0", "c1"]}, "lost"),
        ({"at_claude": ["c0", "h0", "n1", "c1"]}, "lost"),
        ({"received": ["c1", "h0", "c0"]}, "out of order"),
        ({"at_claude": ["n1", "c0", "h0", "n0", "c1"]}, "out of order"),
        ({"runs": ["c0", "h0", "h0", "c1"]}, "run twice"),
        ({"repeated": {"c1"}}, "run twice"),
        ({"at_claude": ["n0", "c0", "n1", "c1"]}, "unanswered"),
        ({"answers_arrived": []}, "answers lost"),
        ({"answers_logged": ["a0", "a0"]}, "answers logged twice"),
    ],
)
def test_each_count_can_fail(planted, problem):
    assert CLEAN.problems() == {}
    assert list(dataclasses.replace(CLEAN, **planted).problems()) == [problem]


class Pinned:
    """A pair with a thread, whose app-server is frozen with one message written to it and not yet read."""

    def __init__(self, sandbox):
        sandbox.env |= SETTINGS
        self.sandbox, self.model = sandbox, sandbox.use_real_codex()
        sandbox.codex_script.on("cut short", "[IMPORTANT] The answer.")
        self.claude = sandbox.standin_claude()
        self.claude.call("reply", text="Warm up")
        self.claude.wait_for_push("echo:")
        now = sandbox.wait_for(lambda: (now := sandbox.status())["codex"]["state"] == "idle" and now)
        self.daemon, self.server = psutil.Process(now["daemon"]["pid"]), sandbox.app_server()

    def send_to_frozen_server(self, *steps):
        self.sandbox.codex_script.on("The question", *steps, "[IMPORTANT] The answer.")
        self.server.suspend()
        self.claude.call("reply", text="The question")
        self.sandbox.wait_for(lambda: self.state() == "sent")

    def state(self):
        return self.sandbox.history(text="The question")[0]["state"]

    def check_it_ran_once(self):
        self.claude.call("reply", text="The next")  # A second run would come before this one.
        self.claude.wait_for_push("The next")
        assert [request.text.split("\n")[-1] for request in self.model.saw("The question")] == ["The question"]
        assert len(self.sandbox.history(text="[IMPORTANT] The answer.")) == 1
        assert self.claude.wait_for_push("The answer.") and self.state() == "delivered"


@pytest.fixture
def pinned(sandbox):
    pinned = Pinned(sandbox)
    yield pinned
    for process in (pinned.daemon, pinned.server):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


@pytest.mark.real
@pytest.mark.parametrize("victim", ["daemon", "app-server"])
def test_a_crash_before_the_receipt(pinned, victim):
    pinned.send_to_frozen_server()
    assert not pinned.model.saw("The question")
    if victim == "daemon":
        pinned.sandbox.kill_daemon()
        pinned.server.resume()
    else:
        pinned.sandbox.kill_app_server()
    pinned.check_it_ran_once()


@pytest.mark.real
@pytest.mark.parametrize("victims", ["daemon", "both"])
def test_a_crash_after_codex_has_the_message_and_before_the_log_knows(pinned, victims):
    sandbox, gate = pinned.sandbox, pinned.sandbox.gate()
    pinned.send_to_frozen_server(gate)
    pinned.daemon.suspend()
    pinned.server.resume()
    sandbox.wait_for(gate.reached)
    assert pinned.state() == "sent"
    if victims == "both":
        sandbox.kill_app_server()
    gate.open()
    sandbox.kill_daemon()
    pinned.check_it_ran_once()
