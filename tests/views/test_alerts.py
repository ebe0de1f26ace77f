"""Which events of a night call the person. The real core writes the log, and nothing is sent."""

import contextlib
from types import SimpleNamespace

import anyio
import pytest

from bridge.daemon.alerts import Alerts
from bridge.daemon.notifiers import Notifier
from protocol import control
from protocol.events.base import Record
from tests.views.night import Night


class Called(Night):
    """It stands in for the engine, whose commits the daemon's `Alerts` follows."""

    def __init__(self, sandbox):
        self.on_commit, self.batch = [], []
        super().__init__(sandbox)
        self.alerts = Alerts(self, Notifier(self.pair, dict))

    def clock(self):
        return self.now

    def append(self, event):
        super().append(event)
        self.batch.append(Record(self.state.seq, self.now, event))

    def settle(self):
        super().settle()
        batch, self.batch = self.batch, []
        for listener in self.on_commit:
            listener(batch)

    def news(self):
        async def gather():
            found = []
            with contextlib.suppress(anyio.WouldBlock):
                while True:
                    found.append(await self.alerts.alert_for(self.alerts.causes.receive_nowait()))
            return [(alert["kind"], alert["reason"], alert["text"]) for alert in found if alert]

        self.log.commit()
        return anyio.run(gather)


@pytest.fixture
def night(tmp_path):
    with (
        Called(SimpleNamespace(project=tmp_path, state=tmp_path / "state")) as night,
        night.alerts.inlet,
        night.alerts.causes,
    ):
        yield night


def test_fifty_tasks_call_for_the_first_that_is_stuck_for_the_stall_and_for_the_end(night):
    night.run(*(f"spec{number}" for number in range(50)))
    stuck = [f"t{number}" for number in range(5, 51, 5)]
    for task in list(night.state.tasks):
        night.stop_with(task, "What now?") if task in stuck else night.finish(task)
    first, stall = night.news()
    assert first[:2] == ("needed", "no_report") and "task t5 done" in first[2]
    assert stall == (
        "needed",
        "no_report",
        "Of 50 tasks: 40 approved, 10 unfinished. The work is on the branch night. "
        "All that is left waits for you (no report).",
    )
    for task in stuck:
        night.do(control.Continue(task))
    for task in stuck:
        night.finish(task)
    assert night.news() == [("ended", "approved", "Of 50 tasks: 50 approved. The work is on the branch night.")]


def test_a_run_of_one_task_calls_once_as_it_stalls_and_once_as_it_ends(night):
    night.run("only")
    night.stop_with("t1", "What now?")
    night.do(control.Continue())
    night.finish("t1")
    assert [alert[:2] for alert in night.news()] == [("needed", "no_report"), ("ended", "approved")]


def test_a_pause_is_announced_for_the_member_and_not_for_its_sessions(night):
    night.run("a", "b", "c", jobs=3, until=night.now + 100)
    for task in night.state.tasks.values():
        night.begin(task.actor)
    night.quota("claude", 99)
    night.quota("codex", 99)
    assert sum(bool(agent.pause) for agent in night.state.agents.values()) == 5
    for task in night.state.tasks.values():
        night.read(task.actor)
        night.end(task.actor)
    night.wait(1000)
    assert [alert[:2] for alert in night.news()] == [("paused", "quota"), ("paused", "quota"), ("ended", "deadline")]


def test_an_entry_that_waited_behind_another_calls_once_that_has_settled_itself(night):
    night.run("a", "b")
    for name in ("codex-t1", "codex-t2"):
        night.begin(name)
        night.do(control.Raise("permission", f"May {name}?", name, "request"))
    assert [alert[2] for alert in night.news()] == ["May codex-t1?"]
    night.do(control.Clear("permission", "codex-t1"))
    assert [alert[2] for alert in night.news()] == ["May codex-t2?"]
