"""Work that passes between machines stays the same work. The server and git are real, and the agents stand-ins."""

import contextlib

import pytest

from bridge.standins.script import Shell
from tests.fleet.night import Night


@pytest.mark.soak
def test_a_conflict_whose_builder_is_gone_goes_to_a_new_one_with_all_of_the_work(system_tools):
    with contextlib.closing(Night(system_tools)) as night:
        home, hosts = night.home, {}
        (home.project / "shared").write_text("start\n")
        night.write("", "")
        (home.project / ".git" / "info" / "exclude").write_text("kept\n")  # Only home ignores it.
        first, second, fix = home.gate(), home.gate(), home.gate()
        for name in ("w1", "w2"):
            host = hosts[name] = night.machine(name)
            host.codex_script.on("Fix task t2: other", fix, Shell("echo both > shared"), *night.work(host, "t2"))
            more = Shell("echo two > shared; echo kept > kept; chmod +x kept; ln -s shared link; rm spec.md")
            night.admit(
                night.teach(host, t1=[first, Shell("echo one > shared")], t2=[second, more]),
                "--jobs",
                "1",
                "--permissions",
                "all",
            )
        run = night.run("--permissions", "all")
        night.wait_for(lambda: first.reached() and second.reached())
        first.open()
        night.wait_for_event("task.ended", task="t1")
        second.open()
        night.wait_for(fix.reached)
        hosts.pop(night.events("task.granted", task="t2")[0]["worker"]).power_off()
        night.wait_for_event("task.taken_back", task="t2", cause="gone")
        fix.open()

        assert set(night.builders(run)) == hosts.keys()
        assert home.run("git", "show", "night:shared", "night:kept").stdout == "both\nkept\n"
        changes = home.run("git", "show", "--format=", "--summary", "night").stdout
        assert all(line in changes for line in ("100755 kept", "120000 link", "delete mode 100644 spec.md"))
        assert f"built on {next(iter(hosts))}" in home.abg("report").stdout
