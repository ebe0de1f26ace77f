"""Logging in, and what can stand in the way, with the real ssh and sshd."""

import pytest

from tests.harness import ABG
from tests.harness.programs import require
from tests.ssh.server import script


def refusal(server, *words, **options):
    answer = server.json(*words, check=False, **options)
    assert answer["ok"] is False
    return answer["code"], answer["error"]


@pytest.mark.parametrize("shell", ["zsh", "fish", "tcsh"])
def test_abg_is_found_through_any_login_shell_and_its_banner_spoils_no_answer(server, shell):
    server.log_in_with(require(shell))
    assert server.json("status")["cwd"].startswith(str(server.box.home))


def test_a_host_key_and_a_passphrase_are_asked_for_once_in_the_terminal(server):
    (server.keys / "known_hosts").unlink()
    server.box.run("ssh-keygen", "-q", "-p", "-a", "1", "-N", "open sesame", "-f", server.keys / "person")
    terminal = server.laptop.terminal(ABG, "inbox", "--on", "box")
    terminal.wait_for("continue connecting")
    terminal.send("yes\r")
    terminal.wait_for("Enter passphrase")
    terminal.send("open sesame\r")
    assert terminal.wait_exit() == 0
    assert "Nothing waits for you" in terminal.screen() and terminal.screen().count("passphrase") == 1


def test_each_obstacle_gives_its_remedy_and_nothing_is_started(server):
    box = server.box
    assert server.laptop.abg_json("status", "--on=-oProxyCommand=false", check=False)["code"] == "usage"
    assert refusal(server, "review")[0] == "usage"
    assert refusal(server, "approve", "a1", env={"AGENTBRIDGE_PAIR_DIR": "an agent's"})[0] == "not_the_person"
    assert refusal(server, "report")[0] == "not_sent"
    here = server.laptop.run("git", "branch", "--show-current").stdout.strip()
    assert refusal(server, "run", "spec.md", "--into", here)[0] == "checked_out"

    (box.bin / "codex").unlink()
    _, text = refusal(server, "run", "spec.md", "--to", "codex", "--permissions", "all")
    assert text.startswith("On box: Codex cannot start") and not list(box.state.glob("bridges/*/events.db"))

    (box.bin / "abg").unlink()
    assert refusal(server, "status")[0] == "no_abg"
    # Stand-ins for a release that has no --on, and for one that speaks differently.
    script(box.bin / "abg", "#!/bin/sh\necho \"abg: No such command 'over-ssh'.\" >&2; exit 1\n")
    assert refusal(server, "status")[0] == "other_version"
    script(box.bin / "abg", "#!/bin/sh\necho agentbridge-over-ssh 99 9.0.0 0\n")
    assert "box has abg 9.0.0" in refusal(server, "status")[1]
    (box.home / ".profile").write_text("exec sh")
    assert refusal(server, "status", env={"AGENTBRIDGE_SSH_SECONDS": "2"})[0] == "login_stuck"
    server.cut()  # It takes the call, and never speaks.
    assert refusal(server, "status", env={"AGENTBRIDGE_SSH_SECONDS": "1"})[0] == "ssh_failed"
    server.mend()
    (server.keys / "person.pub").write_text("")
    code, text = refusal(server, "status")
    assert code == "ssh_failed" and "Permission denied" in text
