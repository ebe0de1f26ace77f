"""Work that passes between machines stays the same work. The server and git are real, and the agents stand-ins."""

import contextlib

import pytest

from bridge.standins.script import Shell
from tests.fleet.night import PATIENCE_S, Night, approval, events_of
from tests.fleet.test_hub import free_address
from tests.harness import ABG, wait_for
from tests.harness.fleet import install_nats
from tests.harness.project import Run, done, make_repository
from tests.harness.sandbox import Sandbox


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


@pytest.mark.soak
def test_a_workers_task_becomes_a_pull_request_and_is_fixed_after_ci(sandbox, forge, system_tools):
    """On loopback, where the real Gitea is. Home has no agents, and the worker no token for the forge."""
    install_nats(sandbox)
    make_repository(sandbox)
    forge.adopt(sandbox)
    sandbox.env |= {"AGENTBRIDGE_FORGE_SECONDS": "1", "AGENTBRIDGE_CI_START_SECONDS": "2"}
    issue = forge.open_issue("Greet", "## Acceptance criteria\n\n- [ ] hello.txt greets\n", labels=["night"])
    with contextlib.ExitStack() as stack:
        worker = stack.enter_context(contextlib.closing(Sandbox(system_tools)))
        worker.use_standin_codex(), worker.use_standin_claude()
        worker.codex_script.on("helo is no word", Shell("cat hello.txt && echo hello > hello.txt"), done(), "Done.")
        worker.codex_script.on("Build task t1", Shell("echo helo > hello.txt"), done(), "Done.")
        for _ in range(2):
            worker.claude_script.on("Review task t1", approval("t1"), "Approved.")
        sandbox.abg("hub", "start", "--listen", free_address())
        stack.callback(sandbox.abg, "hub", "stop")
        (token := worker.root / "token").write_text(sandbox.abg("hub", "invite", "w1").stdout)
        worker.spawn(ABG, "worker", "join", "-", "--permissions", "all", stdin=stack.enter_context(open(token)))
        flags = ("--to", "codex", "--local-jobs", "0", "--permissions", "all", "--check", "says:test -f spec.md")
        run = Run(sandbox, "--issues", "night", "--pr", *flags)

        def until(condition):
            return wait_for(condition, timeout=PATIENCE_S, context=lambda: run.progress)

        def head():
            return forge.branches()[pull["head"]["label"]]

        (pull,) = until(forge.pulls)
        assert f"Closes #{issue}" in pull["body"]
        forge.status(first := head(), "failure", "spelling", "helo is no word")
        until(lambda: head() != first)
        forge.status(head(), "success", "spelling")
        assert run.end()[0] == 0, run.progress
        assert forge.git("show", f"{head()}:hello.txt") == "hello" and forge.git("rev-parse", f"{head()}~") == first
        assert len(events_of(sandbox, "task.received", worker="w1")) == 2


def test_with_no_hub_a_run_that_would_build_nothing_is_refused(sandbox):
    make_repository(sandbox)
    refused = sandbox.abg("run", "spec.md", "--local-jobs", "0", check=False)
    assert refused.returncode == 1 and "nothing would be built. There is no hub" in refused.stderr
