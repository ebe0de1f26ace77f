"""`--issues` and `--pr` on a server: the real ssh, sshd and Gitea, with stand-ins for both agents."""

import pytest

from bridge.standins.script import WriteFile
from tests.cli.test_backlogs import ALL, builds, git
from tests.harness.forges import KEY
from tests.harness.project import SPEC, Run
from tests.ssh.test_night import events


@pytest.mark.soak
def test_an_issue_becomes_a_pull_request_with_the_servers_token_while_the_laptop_is_away(server, forge):
    laptop, box = server.laptop, server.box
    forge.adopt(laptop)
    del laptop.env[KEY]
    url = git(laptop, "remote", "get-url", "origin")
    git(laptop, "remote", "set-url", "origin", url.replace("://", "://me:laptop-secret@"))
    forge.commit("develop", {"only-there.txt": "1"}, start="main")
    number = forge.open_issue("Greet", SPEC, labels=["night"])
    builds(box, "t1", gate := box.gate(), WriteFile("hello.txt", "hello world"))
    command = ("--issues", "night", "--pr", "--base", "develop", *ALL)

    assert "`abg --on box forge add" in server.abg("doctor", check=False).stdout
    assert "`abg --on box forge add" in server.json("run", *command, check=False)["error"]
    timers = {"AGENTBRIDGE_FORGE_SECONDS": "1", "AGENTBRIDGE_CI_START_SECONDS": "2"}
    server.log_in_with("/bin/sh", **timers, **{KEY: forge.token})
    server.abg("forge", "add", forge.address, "--key", KEY)
    run = Run(laptop, *command, "--on", "box")
    box.wait_for(lambda: gate.reached() or run.process.poll())
    assert run.process.poll() is None, run.end()
    server.drop_connections()
    assert run.end()[0] == 255
    laptop.env[KEY] = forge.token
    assert "may have been taken on box" in laptop.abg_json("run", *command, check=False)["error"]
    gate.open()
    box.wait_for(lambda: events(server, "RunEnded"), timeout=120)

    (pull,) = forge.pulls()
    assert pull["base"]["ref"] == "develop" and f"Closes #{number}" in pull["body"]
    assert forge.git("log", "-1", "--format=%an", pull["head"]["sha"]) == "T"
    report = server.abg("report")
    assert pull["html_url"] in report.stdout and pull["html_url"] in report.stderr
    assert server.json("run", *command)["ok"] and len(forge.pulls()) == 1
    assert f"{number} was taken on box" in laptop.abg_json("run", *command, check=False)["error"]
    assert box.run("grep", "-rl", "laptop-secret", box.root, check=False).stdout == ""

    server.abg("run", *command, "--watch", "--detach")
    forge.edit_issue(number, state="closed")
    assert "on box may be watching the label" in laptop.abg_json("run", *command, "--watch", check=False)["error"]
    server.abg("run", "--stop")
    assert laptop.abg_json("run", *command, "--watch", "--dry-run", check=False).get("code") != "under_way_elsewhere"
