"""Nights on a server, through the real ssh and sshd. Both agents are stand-ins."""

import datetime
import json
import os
import re
import signal
import zoneinfo

import pytest

from bridge.standins.script import CallTool, Shell, WriteFile
from bridge.system.client import daemon_pid
from store.pairs import all_pairs
from store.reader import Log
from tests.cli.test_backlogs import ALL, builds, git, write_spec
from tests.harness import ABG
from tests.harness.project import SPEC, Run, done

NIGHT = ("specs", "--into", "night", *ALL)
HOME_ZONE = "Asia/Kolkata"


def events(server, kind):
    found = []
    for pair in all_pairs(str(server.box.state)):
        with Log(pair.log) as log:
            found += [record.event for record in log.read() if type(record.event).__name__ == kind]
    return found


def story(*outputs):
    return re.findall(r"^\S*\d\d:\d\d\S*  ((?:Codex is to build|Task t\d is approved).*?)[.,]", "".join(outputs), re.M)


def commit(laptop, name):
    (laptop.project / name).write_text(name)
    git(laptop, "add", name)
    git(laptop, "commit", "-qm", f"Add {name}")
    return git(laptop, "rev-parse", "HEAD")


def test_three_dependent_tasks_merge_while_the_laptop_is_cut_off_and_the_next_night_follows_the_person(server):
    laptop, box = server.laptop, server.box
    alerts = {"AGENTBRIDGE_ALERT_COMMAND": "cat >> alerts"}
    server.log_in_with("/bin/sh", TZ="America/Los_Angeles", GIT_AUTHOR_NAME="The server", **alerts)
    laptop.env |= {"TZ": HOME_ZONE, "LAPTOP_TOKEN": "laptop-secret", "SSH_AUTH_SOCK": str(laptop.root / "agent")}
    laptop.spawn("ssh-agent", "-D", "-a", laptop.env["SSH_AUTH_SOCK"])
    git(laptop, "remote", "add", "origin", "https://me:laptop-secret@forge.example/me/shop.git")
    git(laptop, "config", "commit.gpgsign", "true")
    (laptop.project / ".git/info/exclude").write_text(".env\n.agentbridge\n")
    (laptop.project / ".agentbridge").mkdir()
    own = {
        ".env": "KEY=laptop-secret",
        ".worktreeinclude": ".env",
        ".agentbridge/config.json": '{"budget": {"pauseAt": 77}}',
    }
    for name, text in own.items():
        (laptop.project / name).write_text(text)
    for name, after in (("a", ""), ("b", "a"), ("c", "b")):
        write_spec(laptop, name, after)
    (laptop.project / "specs/keys.json").write_text('{"token": "laptop-secret"}')
    builds(box, "t1", gate := box.gate(), WriteFile("a", "1"))
    for reminder in ("cut short", "Build task t1:"):  # After the crash.
        box.codex_script.on(reminder, WriteFile("a", "1"), done("t1"), "Built.", once=True)
    builds(box, "t2", Shell("cp a b"))
    builds(box, "t3", Shell("cp b c"))
    check = """quoted:test "it's a b" = 'it'"'"'s a b' -a "$TZ" = America/Los_Angeles"""
    until = datetime.datetime.now(zoneinfo.ZoneInfo(HOME_ZONE)).replace(second=0, microsecond=0)
    until += datetime.timedelta(hours=5)

    laptop.env["AGENTBRIDGE_SSH_SECONDS"] = "6"
    run = Run(laptop, *NIGHT, "--check", check, "--until", f"{until:%H:%M}", "--on", "box")
    del laptop.env["AGENTBRIDGE_SSH_SECONDS"]
    box.wait_for(lambda: (gate.reached() and story(run.progress)) or run.process.poll())
    assert run.process.poll() is None, run.end()
    assert server.visitors()
    server.cut()
    status, result = run.end()
    assert (status, result["code"]) == (255, "link_lost") and "`abg --on box report`" in result["error"]
    box.wait_for(lambda: not server.visitors(), "the follower to go")
    refused = laptop.abg_json("run", *NIGHT, check=False)
    assert refused["code"] == "under_way_elsewhere" and "twice: a, b" in refused["error"]
    # With no follower and no watchdog, the server's daemon crashes.
    os.kill(daemon_pid(all_pairs(str(box.state))[0]), signal.SIGKILL)
    box.wait_for(lambda: events(server, "WatchdogRestarted"), "the daemon to start again")
    gate.open()
    box.wait_for(lambda: events(server, "RunEnded"), timeout=120)
    alert = box.wait_for(lambda: (file := box.home / "alerts").exists() and file.read_text(), "an alert")
    assert json.loads(alert)["command"] == "abg --on box report", alert

    assert run.progress.startswith("Your signing key stays here")
    assert "stay here, so the tasks will lack them: .env" in run.progress and f"{until:%H:%M}" in run.progress
    assert abs(events(server, "RunStarted")[0].until - until.timestamp()) < 30
    (copy,) = server.copies
    assert box.run("git", "remote", "get-url", "origin", cwd=copy).stdout == "https://forge.example/me/shop.git\n"
    assert "77" in (copy / ".agentbridge/config.json").read_text()
    assert box.run("grep", "-rl", "laptop-secret", box.root, check=False).stdout == ""
    assert "SSH_AUTH_SOCK" not in (server.keys / "crossed").read_text()
    assert git(laptop, "branch", "--list", "night") == ""

    server.mend()
    report = server.abg("report")
    assert "The branch night has 3 tasks" in report.stdout and "$ git merge night" in report.stdout
    assert git(laptop, "show", "night:c") == "1"
    assert git(laptop, "log", "--format=%an %ae %cn", "HEAD..night").splitlines() == ["T t@example.org T"] * 3
    again = server.abg("run", *NIGHT, "--check", check)
    assert "3 of 3 tasks merged into night" in again.stdout and len(events(server, "TaskAdded")) == 3
    told = [line for n in "123" for line in (f"Codex is to build t{n}", f"Task t{n} is approved")]
    assert story(run.progress, report.stderr, again.stderr) == told

    # The person squashes the branch, and adds a spec. It starts again from their work.
    git(laptop, "config", "commit.gpgsign", "false")
    first_night = git(laptop, "rev-parse", "night")
    git(laptop, "merge", "--squash", "night")
    git(laptop, "commit", "-q", "--no-edit")
    here = laptop.abg("run", *NIGHT)
    assert "Left out (built on box): a, b, c." in here.stderr and "No task is left" in here.stdout
    write_spec(laptop, "d", "c")
    builds(box, "t4", Shell("cat c .env > /dev/null && cp c d"))
    second = server.abg("run", *NIGHT, "--send-included")
    assert git(laptop, "rev-parse", "night~1") == git(laptop, "rev-parse", "HEAD") and git(laptop, "show", "night:d")
    assert git(laptop, "rev-parse", re.search(r"old tip is kept as (\S+)\.", second.stderr)[1]) == first_night


def test_a_commit_of_the_persons_is_built_on_and_one_that_they_add_meanwhile_is_never_overwritten(server):
    laptop, box = server.laptop, server.box
    git(laptop, "branch", "night")
    git(laptop, "switch", "-q", "night")
    before = commit(laptop, "mine")
    git(laptop, "switch", "-q", "-")
    write_spec(laptop, "e")
    builds(box, "t1", gate := box.gate(), Shell("cp mine e"))
    run = Run(laptop, *NIGHT, "--on", "box")
    box.wait_for(gate.reached)
    git(laptop, "switch", "-q", "night")
    meanwhile = commit(laptop, "meanwhile")
    gate.open()
    status, result = run.end()
    assert (status, result["ok"], result["reason"]) == (3, False, "not_home")
    assert git(laptop, "rev-parse", "night") == meanwhile and git(laptop, "rev-parse", "abg/on/box/night~1") == before
    laptop.run("sh", "-c", re.search("join them with `(.*)`", run.progress)[1])
    assert "stays as it is" not in server.abg("task", "list").stderr
    assert box.run("git", "rev-parse", "night", cwd=server.copies[0]).stdout.strip() == git(
        laptop, "rev-parse", "night"
    )


def test_the_person_steers_one_task_from_a_subdirectory_and_only_ctrl_c_stops_it(server):
    laptop, box = server.laptop, server.box
    (outside := laptop.root / "my specs").mkdir()
    (spec := outside / "greet.md").write_text(SPEC)
    (below := laptop.project / "docs").mkdir()
    command = ("run", spec, "--into", "night", *ALL, "--on", "box")
    gate = box.gate()
    box.codex_script.on("Build task t1.", gate, once=True)
    box.codex_script.on("cut short", CallTool("ask_person", {"question": "Which greeting?"}), "Asked.", once=True)
    builds(box, "t1")

    closed = laptop.terminal(ABG, *command)
    box.wait_for(gate.reached)
    closed.wait_for("building")
    closed.close()
    box.wait_for(lambda: not server.visitors(), "the follower to go")
    assert events(server, "RunEnded") == []
    assert all("TZ" not in process.environ() for process in box.processes())

    terminal = laptop.terminal(ABG, *command, cwd=below)
    terminal.wait_for("Task t1 goes on. Ctrl-C stops it")
    terminal.press("\x03")
    terminal.wait_for("Go on with `abg --on box run t1`")
    assert terminal.wait_exit() == 130 and [end.reason for end in events(server, "RunEnded")] == ["interrupted"]

    watch = laptop.terminal(ABG, "watch", "--on", "box")
    watch.wait_for("Greet the world")
    watch.press("q")
    assert watch.wait_exit() == 0
    shell = laptop.terminal(ABG, "task", "open", "t1", "--shell", "--on", "box")
    shell.wait_for("This is a shell in")
    shell.send("echo draft > left.txt; exit 7\r")
    assert shell.wait_exit() == 7

    run = Run(laptop, "t1", "--on", "box")
    box.wait_for(lambda: "abg --on box answer" in run.progress or run.process.poll() is not None)
    (entry,) = server.json("inbox", cwd=below)["entries"]
    assert entry["command"] == f"abg --on box answer {entry['id']} TEXT"
    words = """--say "it's" $HOME; `héllo` \\!"""
    box.codex_script.on(words, WriteFile("hello.txt", "hello world"), done("t1"), "Built.")
    server.abg("answer", entry["id"], "--", words, cwd=below)
    run.end()
    assert server.json("run", "t1")["ok"] and git(laptop, "show", "night:left.txt") == "draft"
    assert "+hello world" in server.abg("task", "diff", "t1").stdout

    added = server.json("task", "add", "-", input=SPEC.replace("Greet", "Thank"))
    assert added["task"]["title"] == "Thank the world"
    script = f"while read id; do {ABG} --on box task show $id --json; done"
    shown = laptop.run("sh", "-c", script, input="t2\nt9\n", check=False)
    second, unknown = map(json.loads, shown.stdout.splitlines())
    assert second["task"]["kind"] == "worktree", "work in the copy's own files would never come home"
    assert (shown.returncode, unknown["code"]) == (1, "unknown_task") and "`abg --on box task list`" in unknown["error"]


@pytest.mark.soak
def test_a_plan_is_edited_in_the_persons_own_editor(server):
    box = server.box
    box.codex_script.on("Plan task t1", "Write the words.")
    box.claude_script.on("plan, below", "Sound.")
    builds(box, "t1")
    assert server.json("run", "spec.md", "--plan", "--no-input", *ALL, check=False)["reason"] == "plan"
    (entry,) = (each for each in server.json("inbox")["entries"] if each["kind"] == "plan")
    assert server.json("approve", "a99", "--edit", env={"EDITOR": "true"}, check=False)["code"] == "unknown_id"
    assert server.json("approve", entry["id"], "--edit", env={"EDITOR": "false"}, check=False)["code"] == "editor"
    approved = server.abg("approve", entry["id"], "--edit", env={"EDITOR": "sed -i.old 's/words/`abg run` tests/'"})
    assert "with your plan" in approved.stdout
    server.abg("run", "t1", check=False)
    assert any("Write the `abg run` tests." in text for text in box.codex_script.inputs() if "Build task" in text)
