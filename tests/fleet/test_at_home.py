"""What the person at home sees of their workers, and what they never see. The agents are stand-ins."""

import contextlib
import json
import os
import time

import msgspec
import pytest

from bridge.core import grants
from bridge.daemon.screen import Screen
from bridge.fleet.nats_links import without_paths
from bridge.standins.script import RateLimits, Shell, Window
from bridge.views.dashboard import Focus, Observer
from bridge.worktree.task_work import TaskWork
from cli.dashboard.board import page_with_diff
from protocol.events.fleet import Capacity
from store.pairs import pair_at
from tests.fleet.night import Night, events_of
from tests.fleet.test_hub import free_address, home  # noqa: F401
from tests.harness.project import make_repository
from tests.web import pages

SECRET = "rt9Xq2Lm7Vb4Kd8Zp3Nw6Hs1Fy5"


def test_no_secret_is_left_in_what_a_permission_would_cover_or_in_a_workers_trouble(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": os.defpath, "API_TOKEN": SECRET})
    screen, command = Screen(pair_at(str(tmp_path), "main", str(tmp_path / "state"))), f"deploy {SECRET}"
    asked = grants.for_the_person("codex", "1", grants.Request(kind="command", text=command, command=command))
    masked = msgspec.json.encode(screen((asked, Capacity(trouble=command)))).decode()
    assert SECRET not in masked and masked.count("deploy [secret") == 3


def test_a_frame_names_no_place_of_the_workers_owner(monkeypatch):
    monkeypatch.setenv("HOME", "/zoë")
    text = "in /zoë/a\n/zoë/b \x1b[1m/zoë file:///zoë/c /srv/abg/trees, not /zoës or src/zoë/d"
    told = json.loads(without_paths(msgspec.json.encode(text), pair_at("/", "main", "/srv/abg")))
    assert told == "in ~/a\n~/b \x1b[1m~ file://~/c $AGENTBRIDGE_STATE_DIR/trees, not /zoës or src/zoë/d"


def test_a_run_says_at_once_that_its_jobs_have_no_worker(home):  # noqa: F811
    def briefing():
        return home.abg("run", "spec.md", "--into", "night", "--jobs", "12", "--dry-run", check=False).stdout

    make_repository(home)
    home.use_standin_codex(), home.use_standin_claude()
    home.abg("hub", "start", "--listen", free_address())
    assert "There is no worker: see `abg hub invite --help`. At most 2 tasks at a time here." in briefing()
    home.abg("hub", "invite", "w1")
    assert "No worker is present yet: see `abg hub status`. At most 2" in briefing()


@pytest.mark.soak
def test_every_screen_shows_their_tasks_one_account_is_told_from_another_and_a_kill_stops_them(system_tools):
    with contextlib.closing(Night(system_tools)) as night:
        night.write("", "", "")
        del night.home.env["AGENTBRIDGE_WORKER_SECONDS"]
        here, gate, reset = night.home, night.home.gate(), int(time.time()) + 7200
        w1, w2, w3 = map(night.machine, ("w1", "w2", "w3"))
        for host, later, week in ((w1, 0, 10), (w2, 1, 11), (w3, 0, 45)):
            limits = RateLimits(Window(5, reset + later), Window(week, reset + 300_000 + later, 10080))
            for task in night.tasks:
                host.codex_script.on(f"Build task {task}.", limits, Shell("true"), gate, *night.work(host, task))
            night.admit(night.teach(host), "--jobs", "1", "--permissions", "all")
        night.run()
        for host in (w1, w2):
            night.wait_for_event("budget.shared", host, steps=1)
        night.wait_for(
            lambda: any(each["capacity"].get("accounts") for each in night.events("worker.heard", worker="w3"))
        )
        assert not events_of(w3, "budget.shared")

        (task,) = (each["task"] for each in night.events("task.granted", worker="w1"))
        assert f"codex-{task}@w1, its builder: busy" in here.abg("status").stdout
        pair, elsewhere = pair_at(str(here.project), "main", str(here.state)), "are on the worker w1"
        (view,) = (each for each in Observer(pair).look(Focus()).board.tasks if each.id == task)
        assert elsewhere in page_with_diff(TaskWork(pair), view).plain
        with here.namespace.entered(), pages.chromium() as browser:
            tab = pages.Tab(browser, "desktop", pages.Server(here).link)
            tab.visit("Board")
            tab.sees("Codex builder", f'[id="card.{task}"]')
            tab.page.locator(f'[id="open.{task}"]').click()
            tab.sees(elsewhere)

        w3.power_off()
        left = here.abg("kill").stderr
        assert "w3 has not heard of the stop" in left and "w1" not in left
        for host in (w1, w2):
            night.wait_for_event("turn.ended", host)
            assert not events_of(host, "task.reported")
