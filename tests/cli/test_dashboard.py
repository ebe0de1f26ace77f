"""The dashboard under Textual's pilot, and once on a pseudo-terminal."""

import asyncio
import contextlib
import os
import time

import pytest
from textual.events import Paste

from bridge.standins.script import Shell
from bridge.views.dashboard import PAGE_MESSAGES, Focus, Observer
from cli.dashboard import app
from protocol.events import tasks
from tests.harness.waiting import DEADLINE_S
from tests.views.logs import HOSTILE, pair_of, write_night, writing

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def inside_the_sandbox(sandbox, monkeypatch):
    """The dashboard runs in this process, and may start a daemon."""
    for name in list(os.environ):
        if not name.startswith(("PYTEST", "ABG_TEST")):
            monkeypatch.delenv(name)
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(app, "LOOK_SECONDS", 0.1)


class Viewer:
    def __init__(self, pilot):
        self.app, self.press = pilot.app, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition, what):
        deadline = time.monotonic() + DEADLINE_S
        while not condition():
            assert time.monotonic() < deadline, f"waited for {what} on\n{self.screen}"
            await asyncio.sleep(0.02)

    async def sees(self, *texts, without=()):
        def shown():
            screen = self.screen
            return all(text in screen for text in texts) and not any(text in screen for text in without)

        await self.until(shown, f"{texts} without {without}")

    async def is_told(self, text):
        await self.until(lambda: any(text in note.message for note in self.app._notifications), text)

    async def fill(self, key, title, text):
        await self.press(key)
        await self.sees(title)
        self.app.post_message(Paste(text))
        await self.sees(text.split("\n")[-1])
        await self.press("enter")


@contextlib.asynccontextmanager
async def watching(pair, size=(120, 36), theme="dark"):
    observer = Observer(pair)
    async with app.Dashboard(observer, observer.look(Focus()), theme).run_test(size=size) as pilot:
        yield Viewer(pilot)


@pytest.mark.parametrize(("size", "theme"), [((80, 24), "light"), ((200, 50), "dark")])
async def test_one_screen_tells_the_night_with_the_daemon_down(sandbox, size, theme):
    write_night(pair := pair_of(sandbox))
    async with watching(pair, size, theme) as viewer:
        await viewer.sees("daemon down", "1 of 2 tasks approved", "5-hour 65%", "weekly 38%", "90%", "╌╌╌", "█", "107%")
        await viewer.sees("a1 question", "May the bar use colour?", "Claude → Codex queued")
        await viewer.sees("building · round 1", "✓ AC-1", "✗ AC-2", "approved ✓✓", "q quit")
        assert viewer.app.current_theme.dark == (theme == "dark")
    assert not sandbox.processes(), "looking starts nothing"


async def test_time_travel_shows_the_whole_screen_as_it_was(sandbox):
    write_night(pair := pair_of(sandbox))
    async with watching(pair) as viewer:
        await viewer.press("left")
        await viewer.sees("message.queued", "Codex busy", "building t2", without=["Waiting for you"])
        await viewer.fill("g", "Go to a time", "3h15m")
        await viewer.sees("Codex paused 40m · on quota", "5-hour 92%", "building · round 1", "✗ AC-2", without=["t2"])
        await viewer.press("left_square_bracket")
        await viewer.sees("Codex → Claude queued", "· AC-2", "5-hour 8%")
        await viewer.press("right", "right")
        await viewer.sees("Codex → Claude delivered")
        await viewer.press("p")
        await viewer.is_told("This is the past")
        await viewer.press("t")
        await viewer.sees("daemon down", "Waiting for you")


async def test_search_older_pages_and_another_pair(sandbox):
    write_night(pair_of(sandbox, "other"))
    with writing(pair := pair_of(sandbox)) as scribe:
        for number in range(PAGE_MESSAGES + 5):
            scribe.say("claude", "codex", f"note ({number})")
    async with watching(pair, (80, 24)) as viewer:
        await viewer.sees("note (64)")
        await viewer.press("home")
        await viewer.sees("note (5)")
        await viewer.until(lambda: len(viewer.app.talk.entries) > PAGE_MESSAGES, "another page")
        await viewer.press("home")
        await viewer.sees("note (0)")
        await viewer.fill("slash", "Search the", "(33)")
        await viewer.sees("1 with “(33)”", "note (33)", without=["note (0)"])
        await viewer.press("t")
        await viewer.sees("note (32)", "queued", without=["note (34)"])
        await viewer.press("o")
        await viewer.sees("Switch to")
        await viewer.press("enter")
        await viewer.sees("project · other", "May the bar use colour?")


async def test_foreign_text_stays_text(sandbox):
    write_night(pair := pair_of(sandbox), extra=f" {HOSTILE}")
    async with watching(pair, (240, 50)) as viewer:
        for keys in ([], ["enter"], ["escape", "tab", "enter"], ["escape", "tab", "enter"], ["escape", "r"]):
            await viewer.press(*keys)
            await viewer.sees("\\x1b]0;owned\\x07", "[bold red]red[/] [/nothing]", *["esc back"] * bool(keys))
            assert not {"\x1b", "\x9b", "\u202e"} & set(viewer.screen)


async def test_the_keys_drive_a_live_pair(standin):
    """It opens before the pair has a log. Both agents are stand-ins."""
    standin.codex_script.on("deploy", Shell("touch allowed", ask_approval=True), "Deployed.")
    standin.codex_script.on("destroy", Shell("touch forbidden", ask_approval=True), "Kept.")
    async with watching(pair_of(standin)) as viewer:

        async def confirm(key, question):
            await viewer.press(key)
            await viewer.sees(question)
            await viewer.press("y")

        await viewer.sees("nothing yet")
        await viewer.fill("s", "Message to Codex", "please\ndeploy")
        await viewer.sees("● live", "You → Codex delivered", "Codex waiting", "touch allowed", "a approve")
        await confirm("a", "y approve")
        await viewer.sees("Deployed.", "Codex idle", without=["Waiting for you"])

        await viewer.press("p")
        await viewer.sees("Pause the mail")
        await viewer.press("enter")
        await viewer.sees("Waiting for you (2)", "Codex paused")
        await viewer.fill("s", "Message to Codex", "never mind")
        await viewer.sees("You → Codex held")
        await confirm("x", "y cancel it")
        await viewer.sees("You → Codex cancelled")
        await viewer.press("c")
        await viewer.sees("Codex idle", without=["Waiting for you"])

        standin.standin_claude().call("ask_person", question="Which colour?")
        await viewer.sees("Which colour?", "r reply")
        await viewer.fill("r", "Answer a", "Green")
        await viewer.sees("My answer: Green", without=["Waiting for you"])

        await viewer.fill("s", "Message to Codex", "destroy")
        await viewer.sees("touch forbidden")
        await confirm("d", "y deny")
        await viewer.sees(without=["Waiting for you", "Codex waiting"])
    assert [path.name for path in standin.project.iterdir()] == ["allowed"]
    assert standin.codex_script.inputs() == ["please deploy", "destroy"]
    assert standin.events(type="attention.cleared")[-1]["how"] == "denied"
    assert {event["by"] for event in standin.events(type="control.taken")} == {"dashboard"}


async def test_a_long_request_is_approved_only_once_its_end_has_been_shown(standin):
    script = "true\n" * 100 + f"true {'x' * 4000}\ntouch the-end"
    standin.codex_script.on("deploy", Shell(script, ask_approval=True), "Deployed.")
    standin.abg("send", "codex", "deploy")
    async with watching(pair_of(standin), (80, 24)) as viewer:
        await viewer.sees("a approve")
        await viewer.press("a")
        await viewer.sees("y approve", without=["touch the-end"])
        for _ in range(30):
            if "touch the-end" not in viewer.screen:
                await viewer.press("y")
        await viewer.sees("touch the-end")
        assert not standin.events(type="attention.cleared")
        await viewer.press("y")
        await viewer.sees("Deployed.")


async def test_a_task_is_cancelled_and_a_refusal_is_shown(standin):
    with writing(pair := pair_of(standin)) as scribe:
        scribe.note(tasks.TaskAdded("t1", "A draft", "", (), (), "human"))
    async with watching(pair) as viewer:
        await viewer.press("tab", "x")
        await viewer.sees("y cancel it")
        await viewer.press("y")
        await viewer.sees("cancelled")
        await viewer.fill("s", "Message to Codex", " ")
        await viewer.is_told("empty")


def test_the_command_runs_on_a_terminal_and_refuses_a_pipe(sandbox):
    write_night(pair_of(sandbox), extra=f" {HOSTILE}")
    assert "needs a terminal" in sandbox.abg("watch", check=False).stderr
    terminal = sandbox.terminal("abg", "watch", rows=24, columns=80, env={"COLORFGBG": "0;15"})
    terminal.wait_for("May the bar use colour?")
    terminal.send("q")
    assert terminal.wait_exit() == 0
    assert b"\x1b]0;owned" not in terminal.output
