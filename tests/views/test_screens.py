"""The commands that people read, run as they would run them. The agents are stand-ins."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bridge.core import commands
from bridge.standins.script import Shell
from bridge.views import markdown
from tests.cli.test_dashboard import anyio_backend, inside_the_sandbox, watching  # noqa: F401 (fixtures)
from tests.cli.test_export import Outline
from tests.harness.project import SPEC, approval, done, task
from tests.views.logs import pair_of
from tests.views.night import GUESTS, Night


@pytest.fixture
def night(sandbox):
    with Night(sandbox) as night:
        night.play()
        night.do(commands.Post("human", "qwen", "Are you there?"))
        night.idle_turn("qwen")
        night.enrol(*GUESTS[:2])
    return night


def test_status_inbox_and_report_say_the_same_and_fit_80_columns(sandbox, night):
    def waiting(entries):
        return [[entry[key] for key in ("kind", "text", "command", "blocks")] for entry in entries]

    status, report = sandbox.status(), sandbox.abg_json("report")
    assert waiting(status["attention"]) == waiting(report["attention"]) == waiting(sandbox.abg_json("inbox")["entries"])
    assert [(entry["kind"], entry["blocks"]) for entry in report["attention"]] == [
        ("no_report", ["t4", "t5"]),
        ("daemon_down", []),
    ]
    agents = status["agents"]
    assert (agents["gemini"]["state"], agents["codex-t7"]["member"], agents["claude-t6"]["step"]) == (
        "off",
        "codex",
        "reviewing",
    )
    for command in ("status", "inbox", "report"):
        terminal = sandbox.terminal("abg", command, rows=80, columns=80)
        assert terminal.wait_exit() == 0
        lines = terminal.output.decode().splitlines()
        assert max(map(len, lines)) <= 80, command
        for fact in ("|     users(id, name)", "It holds up t4 and t5.", "$ abg answer a1 TEXT", "$ abg start"):
            assert any(line.endswith(fact) for line in lines), (command, fact)
    assert lines[0].startswith("t1: The old tests fail on this work") and "Claude accepts the change" in lines[1]
    assert lines[3:5] == ["The branch night has 2 of 7 tasks: t1 and t2.", "  $ git merge night"]


def test_agents_that_have_left_still_read_well(sandbox, night):
    history = sandbox.history("--all")
    assert {(entry["to"], entry["state"]) for entry in history if entry["to"] in ("qwen", "claude-t1")} == {
        ("qwen", "delivered"),
        ("claude-t1", "delivered"),
    }
    said = sandbox.abg("history", "--from", "codex", "--task", "t7").stdout
    assert "codex-t7 said" in said and "reading the parser" in said and "schema" not in said
    assert "gemini, opencode, qwen, human or bridge" in sandbox.abg("history", "--from", "bob", check=False).stderr
    stats = sandbox.abg_json("stats")
    totals = {name: tally and tally["total"] for name, tally in stats["byAgent"].items()}
    assert totals == {"claude": 200, "codex": 1500, "gemini": None, "opencode": None, "qwen": None}
    assert (stats["bySession"]["codex-t1"]["total"], stats["turnsWithUnknownUsage"]["qwen"]) == (1500, 1)
    page = sandbox.abg("export", "--format", "html").stdout
    assert "Person → Qwen" in page and "Codex-t7 said" in page and "test_a.py" in page


def test_doctor_names_an_agent_that_cannot_start_or_keeps_dying(sandbox):
    def found():
        checks = json.loads(sandbox.abg("doctor", "--json", check=False).stdout)["checks"]
        return next(
            (each["status"], each["detail"], each.get("hint")) for each in checks if each["name"] == "other agents"
        )

    (program := sandbox.bin / "helper").touch(0o755)
    sandbox.abg("agent", "add", "helper", "--", "helper")
    with Night(sandbox) as night:
        night.run("a")
        for _ in range(4):
            night.do(commands.Die("codex-t1", "it crashed"))
    assert "Helper   off, starts when it has mail" in sandbox.abg("status").stdout
    status, detail, hint = found()
    assert (status, hint) == ("warn", "Run `abg continue a1`.") and "Helper is off" in detail and "crashed" in detail
    program.unlink()
    assert found()[1] == "Helper cannot start: helper is not on PATH."


@pytest.mark.anyio
async def test_the_board_shows_every_task_and_what_each_session_does(night):
    async with watching(night.pair, (80, 24)) as viewer:
        await viewer.press("left")  # As the log has it, with the daemon up.
        await viewer.sees("Board · 2 running · 1 stuck · 2 waiting · 2 approved", "Gemini off")
        await viewer.sees("Claude-t6 reviewer busy", "Codex-t7 builder busy “I am reading the parser first.”")
        await viewer.sees("queued after t3", "on night", "changes tests")
        await viewer.press("escape", "b")
        await viewer.sees("Conversation", "Codex-t7 said", "r reply · c continue")
        await viewer.press("s", "tab", "tab")
        await viewer.sees("Message to Gemini")


@pytest.mark.anyio
async def test_a_backlog_from_its_one_alert_to_the_persons_merge(team):
    def branch():
        return team.abg_json("report")["branches"][0]

    (specs := team.root / "specs").mkdir()
    for name, title in (("t1", "First"), ("t2", "Second")):
        (specs / f"{title}.md").write_text(SPEC.replace("Greet the world", title).replace("hello.txt", "`hello.txt`"))
        team.codex_script.on(f"Build task {name}", Shell(f"echo hello > {name}.txt"), done(name), "I built it.")
        team.claude_script.on(f"Review task {name}", approval(name), "Fine.")
    team.env |= {"AGENTBRIDGE_ALERT_COMMAND": "cat >> alerts", "AGENTBRIDGE_ALERT_DESKTOP": "0"}
    team.abg("run", specs, "--into", "night", "--to", "codex", "--check", "tests:true", "--permissions", "all")
    team.wait_for(lambda: team.events(type="alert.settled"))
    [alert] = map(json.loads, (team.home / "alerts").read_text().splitlines())
    assert (alert["text"], alert["command"]) == (
        "Of 2 tasks: 2 approved. The work is on the branch night.",
        "abg report",
    )

    request = team.abg("export", "--task", "t2").stdout
    for fact in (
        "Approved by Claude",
        "# Second",
        "- **added** \\+1 -0 `t2.txt`",
        "AC-001: `hello.txt` says",
        "**passed** tests `true`",
    ):
        assert fact in request
    assert "report_done" not in request and "give_verdict" not in request and str(team.root) not in request
    async with watching(pair_of(team)) as viewer:
        await viewer.press("b", "enter")
        await viewer.sees("merged into night", "added +1 -0 t", "+hello")

    tip, command = team.run("git", "rev-parse", "night").stdout.strip(), branch()["command"]
    team.run("git", "branch", "-f", "night", "night~")
    assert "is no longer on the branch night." in team.abg("report").stdout
    assert sorted(each["approvalHolds"] for each in team.abg_json("report")["finished"]) == [False, True]
    team.run("git", "branch", "-f", "night", tip)
    team.run("sh", "-c", f"{command} && git branch -d night")
    assert (branch()["taken"], branch()["command"], task(team)["approvalHolds"]) == (True, None, True)


def test_files_that_changed_after_an_approval_are_named(team):
    team.codex_script.on("Build task t1", Shell("echo hello > hello.txt"), done(), "Built.")
    team.claude_script.on("Review task t1", Shell("touch scratch"), approval(), "Fine.")
    team.abg("run", "spec.md", "--to", "codex", "--unattended")
    (team.project / "scratch").write_text("no part of the work")
    assert (task(team)["approvalHolds"], task(team)["leftOut"]) == (True, [{"path": "scratch", "by": "claude"}])
    (team.project / "hello.txt").write_text("goodbye")
    (team.project / "new.txt").touch()
    for words in ("task show t1", "report", "export", "export --format html"):
        text = team.abg(*words.split()).stdout
        assert "which no longer matches them: hello.txt and new.txt." in text and "no checks" in text, words
    assert team.abg("pause").stdout.startswith("Paused Claude and Codex until")
    assert "name claude or codex" in team.abg("send", "bob", "Hello.", check=False).stderr


PIECES = ["`", "``", "```", "~~~", "\\", " ", "\n", "\n\n", "- ", "a", "@bob", "<img>", "[a](b)", "*a*", "# ", "|"]


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@example("a\n- ")
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_foreign_markdown_gives_text_lists_and_code_and_nothing_else(text):
    document = "\n\n".join([markdown.inline(text), f"x {markdown.code(text)}", *markdown.prose(text), "end"])
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(document)
    assert set(Outline(page).tags) <= {"p", "code", "pre", "ul", "li"} and page.endswith("<p>end</p>\n")
