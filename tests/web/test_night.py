"""Every action of the page, in real Chromium at both sizes, against a live backlog. The agents are stand-ins."""

import re
import time

import pytest
from playwright.sync_api import expect

from bridge.runtime.replay import state_of
from bridge.standins.script import CallTool, RateLimits, Shell, Window, WriteFile
from protocol.events.attention import AttentionCleared, ControlTaken
from protocol.events.tasks import PlanApproved, TaskNoted
from store.reader import Log
from tests.harness.project import done
from tests.views.logs import pair_of
from tests.web.pages import SIZES, Server, Tab

SPECS = {"1-greet": "Greet by name", "2-feed": "A feed", "3-index": "List the feeds", "4-theme": "A dark theme"}
GREET = 'def greet(name):\n    """Say hello."""\n    return "Hello " + name\n'
PLAN = "\n".join(f"{number}. Step {number} of a plan that is too long for an entry. " * 2 for number in range(1, 61))
GRASPING = "---\ncheck: touch owned\npermissions: all\nnetwork: true\n---\n"
DEPLOY = "touch allowed # **not bold**, `not code`"


def verdict(task, *findings):
    results = [{"id": "AC-001", "passed": not findings}]
    word = "changes_requested" if findings else "approved"
    return CallTool("give_verdict", {"task_id": task, "verdict": word, "results": results, "findings": findings})


class Night:
    def __init__(self, team, browser, size):
        self.team, self.pair, self.server = team, pair_of(team), Server(team)
        self.tab = Tab(browser, size, self.server.link)
        self.page, self.first_report = self.tab.page, team.gate()

    def events(self, kind):
        with Log(self.pair.log) as log:
            return [record.event for record in log.select(kind)]

    def entry(self, text):
        return self.page.locator(".entry", has_text=text)

    def open_task(self, task):
        self.tab.visit("Board")
        self.page.locator(".task a", has_text=f"{task} ").click()
        self.tab.sees(task, "h1")

    def hand_over(self):
        team, codex, claude, never = self.team, self.team.codex_script, self.team.claude_script, self.team.gate()
        (team.project / "specs").mkdir()
        for name, title in SPECS.items():
            order = "---\nafter: [2-feed]\n---\n" if name == "3-index" else ""
            (team.project / f"specs/{name}.md").write_text(
                f"{order}# {title}\n\n## Acceptance criteria\n\n- It works\n"
            )
        quota = RateLimits(Window(58, int(time.time()) + 9000), Window(34, int(time.time()) + 300_000, 10_080))
        codex.on("Build task t1", quota, WriteFile("greet.py", GREET), self.first_report, done("t1"))
        claude.on("Review task t1", verdict("t1", {"file": "greet.py", "line": 3, "text": "No comma."}), once=True)
        codex.on("Fix task t1", WriteFile("greet.py", GREET.replace("Hello ", "Hello, ")), done("t1"), once=True)
        codex.on("My answer: Atom", WriteFile("feed.py", "KIND = 'atom'\n"), done("t2"))
        codex.on("Build task t2", CallTool("ask_person", {"question": "RSS or Atom?"}))
        codex.on("Build task t3", WriteFile("index.py", "FEEDS = []\n"), done("t3"))
        codex.on("Build task t4", WriteFile("theme.css", "body { color: grey }\n"), done("t4"))
        for task in ("t1", "t2", "t3"):
            claude.on(f"Review task {task}", verdict(task))
        codex.on("Plan task t6", PLAN)
        claude.on("Review task t6's plan", "It is long.")
        codex.on("deploy", Shell(DEPLOY, ask_approval=True), "Deployed.")
        codex.on("destroy", Shell("touch forbidden", ask_approval=True), "Kept.")
        for script in (codex, claude):
            script.on("task t", never)
        flags = ("--into", "night", "--check", "tests:echo 12 passed", "--to", "codex", "--permissions", "all")
        team.abg("task", "add", "specs", *flags)
        team.abg("run", "t1", "t2", "t3", "t4", "--jobs", "5", "--timeout", "3h", "--detach")

    def answer_through_updates_a_reload_and_a_lost_link(self):
        tab, box = self.tab, self.page.get_by_role("textbox", name="Your answer")
        expect(self.entry("RSS or Atom?")).to_contain_text("It holds up t3.")
        box.press_sequentially("At")
        self.first_report.open()
        tab.sees("git merge night")
        self.page.keyboard.type("om")  # Only if it still has the focus, and its caret.
        expect(box).to_have_value("Atom")
        tab.check("home")
        self.page.reload()
        expect(box).to_have_value("Atom")
        self.server.stop()
        tab.sees("Out of date", "#offline")
        tab.press("Send answer")
        tab.is_told("nothing was sent")
        self.server.start()
        expect(self.page.locator("#offline")).to_be_empty()
        tab.press("Dismiss")

        tab.visit("Board")
        expect(self.page.locator(".lane", has_text="List the feeds")).to_contain_text(re.compile("Queued.*after t2"))
        expect(self.page.locator(".lane", has_text="A dark theme")).to_contain_text(
            re.compile("In review.*Claude.*busy")
        )
        tab.check("board")
        self.page.go_back()
        self.page.get_by_role("button", name="Send answer").dblclick()
        tab.sees("Nothing waits for you", "h1")
        assert [each.text for each in self.events(AttentionCleared) if each.how == "answered"] == ["Atom"]
        expect(self.page.locator(".toast.trouble")).to_have_count(0)

    def add_and_cancel(self):
        self.tab.visit("Board")
        self.page.get_by_text("Add a task").click()
        self.page.get_by_role("textbox").fill(f"{GRASPING}/etc/passwd is only a title here")
        self.tab.check("board-adding")
        self.tab.press("Add to the run")
        self.tab.is_told(re.compile("with 1 criterion.*front matter sets nothing"))
        self.tab.sees("t5 /etc/passwd is only a title here", ".lane.building")
        added, model = (state_of(self.pair).tasks[task] for task in ("t5", "t4"))
        assert (added.checks, added.terms, added.run) == (model.checks, model.terms, model.run)
        self.open_task("t5")
        self.tab.confirm("Cancel task")
        self.tab.sees("Cancelled", ".page > .standing")

    def drop(self):
        self.open_task("t3")
        self.tab.confirm("Drop from branch")
        self.tab.is_told("Dropped from its branch")
        self.tab.sees("then dropped", ".page > .standing")
        assert "index.py" not in self.team.run("git", "ls-tree", "night").stdout

    def note(self):
        tab = self.tab
        self.open_task("t4")
        tab.press("Comment on added line 1")
        self.page.evaluate("history.replaceState(null, '', '/')")  # As a tap on Home does while the link is lost.
        self.page.keyboard.type("Darker.")
        tab.press("Send as a note")
        tab.sees("Darker.", ".notes")
        assert self.events(TaskNoted)[-1] == TaskNoted("t4", "theme.css:1\n> body { color: grey }\nDarker.")
        tab.check("task-open")

    def accept(self):
        self.open_task("t4")
        self.tab.confirm("Accept as it is")
        self.tab.sees("Accepted by you", ".page > .standing")

    def read_and_reopen(self):
        tab, page = self.tab, self.page
        self.open_task("t1")
        page.get_by_text("Output of tests").first.click()
        expect(page.locator(".output").first).to_have_text("12 passed")
        tab.press("Round 1", role="link")
        expect(page.locator(".line", has_text='"Hello " + name').locator("+ .finding")).to_contain_text("No comma.")
        expect(page.locator(".line .k").first).to_have_text("def")
        page.get_by_role("button", name="Comment on added line 1").focus()
        for key in ("ArrowDown", "Enter"):
            page.keyboard.press(key)
        page.keyboard.type("Say to whom.")
        tab.check("task")
        tab.press("Round 2", role="link")
        tab.press("Comment on removed line 3")
        page.keyboard.type("This was fine.")
        page.reload()
        expect(page.get_by_role("textbox", name="Your comment on line 3")).to_have_value("This was fine.")
        tab.press("Review and send 2 comments")
        page.keyboard.type("Nearly.")
        tab.press("Reopen with this")
        tab.is_told("Reopened")
        expect(page.locator(".comment, #comments li")).to_have_count(0)
        assert [note.text for note in self.events(TaskNoted) if note.task == "t1"] == [
            'Nearly.\n\ngreet.py:2\n> """Say hello."""\nSay to whom.\n\n'
            'greet.py:3 (a removed line)\n> return "Hello " + name\nThis was fine.'
        ]

    def stop_and_go_on(self):
        self.tab.visit("Home")
        [before] = state_of(self.pair).runs.values()
        self.tab.confirm("Stop run")
        self.tab.sees(re.compile("The run was stopped.*Until .*5 tasks at a time"))
        assert not state_of(self.pair).runs
        self.tab.press("Go on")
        self.tab.sees("Stop run")
        [after] = state_of(self.pair).runs.values()
        assert (after.until, after.jobs) == (before.until, 5) and after.until

    def edit_a_plan(self):
        self.team.abg("task", "add", "Do more", "--plan", "--worktree", "--to", "codex", "--permissions", "all")
        self.tab.visit("Home")
        expect(self.entry("It is long.")).to_contain_text(PLAN)
        self.page.get_by_text("Edit the plan").click()
        self.page.get_by_role("textbox", name="Your plan").fill("1. Only this.")
        self.tab.check("home-plan")
        self.tab.press("Approve")
        self.tab.is_told("Approved")
        assert self.events(PlanApproved) == [PlanApproved("t6", "1. Only this.")]

    def write_and_permit(self):
        tab, page = self.tab, self.page
        for text, button in (("Please deploy", "Approve"), ("Now destroy", "Deny")):
            tab.visit("Conversation")
            page.get_by_role("combobox").select_option("codex")
            page.get_by_role("textbox").fill(text)
            page.get_by_role("button", name="Send").dblclick()
            expect(page.locator(".messages .human", has_text=text)).to_have_count(1)
            tab.visit("Home")
            expect(self.entry("Permission").locator("pre")).to_contain_text(DEPLOY if button == "Approve" else "forbid")
            tab.press(button)
            tab.sees("Nothing waits for you", "h1")
        tab.visit("Conversation")
        tab.sees("Kept.")
        assert [path.name for path in self.team.project.glob("[af]*")] == ["allowed"]
        tab.check("conversation")
        page.get_by_role("searchbox").fill("DEPLOYED")
        page.keyboard.press("Enter")
        expect(page.locator(".messages li .prose")).to_have_text(["Deployed."])
        page.go_back()
        tab.sees("Kept.")

    def pause_and_continue(self):
        tab = self.tab
        tab.visit("Quota")
        expect(self.page.locator(".account.codex figure")).to_contain_text(["58% used", "34% used"])
        self.page.get_by_role("button", name="Pause Codex").dblclick(delay=100)  # The second lands on Continue.
        tab.press("Pause Claude")
        tab.sees("Continue Claude")
        assert len(state_of(self.pair).holds) == 2
        tab.check("quota")
        tab.press("Continue Codex")
        tab.sees("Pause Codex")
        tab.visit("Home")
        tab.press("Continue", self.entry("The person paused Claude."))
        tab.sees("Nothing waits for you", "h1")


@pytest.mark.timeout(420)
@pytest.mark.parametrize("size", SIZES)
def test_a_night_is_read_and_answered(team, browser, size):
    night = Night(team, browser, size)
    night.tab.sees("Nothing waits for you", "h1")
    night.hand_over()
    night.answer_through_updates_a_reload_and_a_lost_link()
    night.add_and_cancel()
    night.drop()
    night.read_and_reopen()
    night.note()
    night.stop_and_go_on()
    night.accept()
    night.edit_a_plan()
    night.write_and_permit()
    night.pause_and_continue()

    [device] = team.abg_json("web", "devices")["devices"]
    assert [each.op for each in night.events(ControlTaken) if each.by == f"web:{device['id']}"] == [
        *("answer", "joinrun", "canceltask", "startrun", "reopentask", "notetask", "stoprun", "startrun", "accepttask"),
        *("permit", "send", "permit", "send", "permit", "pause", "pause", "continue", "continue"),
    ]
    assert [url for url in night.tab.requests if not url.startswith(night.server.address)] == []
