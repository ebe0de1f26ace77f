"""Faults that must not wedge the pair's Codex. Codex is the real one, against a mock model; Claude is the stand-in."""

import contextlib
import os
import shlex
import shutil

import psutil
import pytest

from bridge.standins.script import CallTool, Fail, Shell
from tests.harness import agents
from tests.harness.project import approval, done, make_repository, waiting
from tests.real.lifelike import need_a_sandbox
from tests.real.watching import entries

pytestmark = pytest.mark.real


@pytest.fixture
def model(sandbox):
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    return sandbox.use_real_codex()


def answer_to(sandbox, text):
    __tracebackhide__ = True
    return sandbox.abg_json("send", "codex", text, "--wait")["answer"]


def hang(sandbox, text, *after):
    sandbox.codex_script.on(text, gate := sandbox.gate(), *after, once=True)
    sandbox.abg("send", "codex", text)
    sandbox.wait_for(gate.reached)
    return gate


def exits(sandbox):
    return [event["detail"].partition(" (")[0] for event in sandbox.events(type="server.exited")]


def count_the_sheep(sandbox):
    """Return the gate that holds the turn, and its thread's file."""
    sandbox.codex_script.on("cut short", "Carried on.", once=True)
    gate = hang(sandbox, "count the sheep", "Counted.")
    sandbox.wait_for(lambda: sandbox.history(text="count the sheep", state="delivered"))
    [rollout] = sandbox.codex_home.rglob(f"rollout-*{sandbox.status()['codex']['threadId']}.jsonl")
    return gate, rollout


def test_a_turn_that_outlives_its_file_is_not_run_beside_itself(sandbox, model):
    gate, rollout = count_the_sheep(sandbox)
    rollout.write_bytes(b"")
    sandbox.wait_for(lambda: "cannot read thread" in sandbox.abg("logs").stdout, timeout=60)
    gate.open()
    sandbox.wait_for(lambda: sandbox.history(text="Counted."))
    assert not model.saw("cut short")


def test_such_a_turn_is_stopped_if_no_daemon_can_hear_it(sandbox, model):
    _, rollout = count_the_sheep(sandbox)
    watcher = sandbox.codex_client()
    watcher.resume(sandbox.status()["codex"]["threadId"])
    sandbox.kill_daemon()
    rollout.write_bytes(b"")
    sandbox.abg("start")
    sandbox.wait_for(lambda: sandbox.history(text="Carried on."))
    assert watcher.wait("turn/completed")["turn"]["status"] == "interrupted"


def test_a_thread_that_cannot_be_opened_gives_way_to_a_new_one(sandbox, model):
    # Emptied, with a turn under way. The new thread is told what was asked.
    count_the_sheep(sandbox)[1].write_bytes(b"")
    sandbox.kill_app_server()
    sandbox.wait_for(lambda: sandbox.history(text="Carried on."))
    assert "count the sheep" in model.requests[-1].text
    sandbox.abg(*shlex.split(waiting(sandbox, "thread_lost")["command"])[1:])
    assert entries(sandbox) == []

    # Deleted under a live server, and then while none runs.
    shutil.rmtree(sandbox.codex_home / "sessions")
    sandbox.kill_daemon()
    sandbox.abg("start")
    sandbox.wait_for(lambda: len(sandbox.events(type="thread.lost")) == 2)
    assert answer_to(sandbox, "second").endswith("second")
    sandbox.abg("kill")
    shutil.rmtree(sandbox.codex_home / "sessions")
    sandbox.abg("start")
    assert answer_to(sandbox, "third").endswith("third")
    assert [len(model.saw(text)) for text in ("second", "third")] == [1, 1]
    assert len(sandbox.events(type="thread.lost")) == 3


def test_dead_tools_and_a_full_context_cost_only_a_moment(sandbox, model):
    assert answer_to(sandbox, "hello") == "echo: hello"
    [tools] = [child for child in sandbox.app_server().children() if "mcp" in child.cmdline()]
    tools.kill()
    sandbox.codex_script.on("budget", CallTool("get_budget"), gate := sandbox.gate(), CallTool("get_budget"), "Seen.")
    sandbox.abg("send", "codex", "budget")
    sandbox.wait_for(gate.reached)
    assert model.saw("Transport closed")
    sandbox.wait_for(lambda: any("mcp" in child.cmdline() for child in living_children(sandbox.app_server())))
    gate.open()
    sandbox.wait_for(lambda: sandbox.history(text="Seen."))
    assert "Codex" in "".join(model.requests[-1].tool_results.values())
    assert model.requests[-1].mentions("Repeat the call that failed")

    sandbox.codex_script.on("a long one", Fail("context"), once=True)
    sandbox.codex_script.on("cut short", "Done after all.")
    assert answer_to(sandbox, "a long one") == "Done after all."
    assert (len(sandbox.events(type="session.compacted")), entries(sandbox)) == (1, [])


def living_children(process):
    return [child for child in process.children() if child.status() != psutil.STATUS_ZOMBIE]


def test_a_cleaned_tmp_is_noticed(sandbox, model):
    sandbox.env["AGENTBRIDGE_STATE_DIR"] = str(sandbox.state.joinpath(*["too deep for a socket's path"] * 4))

    def clean():
        """Only this pair's sockets: Codex's own, and the directory that holds the daemon's."""
        link = sandbox.status()["codex"]["socket"]
        assert not link.startswith(str(sandbox.root))
        os.unlink(os.path.realpath(link))
        shutil.rmtree(os.path.dirname(link))

    gate = hang(sandbox, "slow", "Not cut short.")
    daemon = sandbox.status()["daemon"]["pid"]
    clean()
    refusal = sandbox.abg("codex", check=False).stderr
    assert "socket was deleted" in refusal and "try again" in refusal
    gate.open()
    sandbox.wait_for(lambda: sandbox.history(text="Not cut short."))
    terminal = sandbox.terminal("abg", "codex")
    terminal.wait_for("Not cut short.")
    terminal.close()
    assert sandbox.status()["daemon"]["pid"] == daemon

    # A new daemon cannot reach the turn, so it is cut and carried on.
    sandbox.codex_script.on("cut short", "Carried on.")
    hang(sandbox, "slower")
    sandbox.kill_daemon()
    clean()
    sandbox.abg("start")
    sandbox.wait_for(lambda: sandbox.history(text="Carried on."))
    assert (exits(sandbox), entries(sandbox)) == (["its socket was deleted"] * 2, [])


def test_an_upgrade_that_removes_the_running_version(sandbox, model):
    def install(version):
        """A copy of the program, since a link would not lose it."""
        (directory := sandbox.root / version).mkdir()
        for name in ("codex-path", "codex-resources", "codex-package.json"):
            (directory / name).symlink_to(agents.real_codex().parents[1] / name)
        (directory / "bin").mkdir()
        try:
            os.link(agents.real_codex(), directory / "bin/codex")
        except OSError:
            shutil.copy(agents.real_codex(), directory / "bin/codex")
        (sandbox.bin / "codex").unlink()
        (sandbox.bin / "codex").symlink_to(directory / "bin/codex")
        return directory

    if not (agents.real_codex().parents[1] / "codex-package.json").exists():
        pytest.skip("this Codex is not a directory that can be copied")
    old = install("old")
    gate = hang(sandbox, "slow", "Not cut short.")
    new = install("new")
    shutil.rmtree(old)
    sandbox.codex_script.on("compile", Shell("echo it-ran"), "Worked.")
    sandbox.abg("send", "codex", "compile")
    assert "its program was removed" in sandbox.abg("doctor", check=False).stdout
    gate.open()
    sandbox.wait_for(lambda: sandbox.history(text="Worked."))
    assert sandbox.history(text="Not cut short.") and model.saw("it-ran")
    assert sandbox.app_server().exe() == str(new / "bin/codex")

    # What `doctor` advises for those who will not wait.
    hang(sandbox, "slower")
    install("newer")
    shutil.rmtree(new)
    assert "abg restart codex --now" in sandbox.abg("doctor", check=False).stdout
    sandbox.abg("restart", "codex", "--now")
    assert answer_to(sandbox, "compile again") == "Worked." and len(model.saw("it-ran")) == 2


def test_a_session_whose_tools_start_slowly_gets_its_first_prompt_once(sandbox, model):
    # Every process of ours runs this file first, and `abg mcp` is slow to start, as on a loaded machine.
    (sandbox.root / "sitecustomize.py").write_text("import sys, time\ntime.sleep(4 * ('--role' in sys.orig_argv))\n")
    sandbox.env["PYTHONPATH"] = str(sandbox.root)
    sandbox.use_standin_claude()
    make_repository(sandbox)
    sandbox.codex_script.on("Build task", building := sandbox.gate())
    sandbox.abg("run", "spec.md", "--to", "codex", "--worktree", "--detach")
    sandbox.wait_for(building.reached, timeout=60)
    assert len(sandbox.events(type="message.sent", to="codex-t1")) == 1
    assert not sandbox.events(type="message.requeued")
    assert model.requests[0].mentions("mcp__agentbridge")


def start_review(sandbox, *flags):
    sandbox.use_standin_claude()
    make_repository(sandbox)
    sandbox.claude_script.on("Build task", Shell("echo hello > hello.txt"), done(), "Built.")
    sandbox.abg("run", "spec.md", "--to", "claude", "--detach", *flags)


def reviewers_turns(sandbox):
    """How they ended, once the task is approved with no reminder."""
    sandbox.wait_for(lambda: sandbox.events(type="task.ended") or sandbox.events(type="task.nudged"), timeout=90)
    assert not sandbox.events(type="task.nudged")
    return [end["status"] for end in sandbox.events(type="turn.ended") if end["agent"].startswith("codex")]


def kill_tools(sandbox):
    """Those of the app-server that was started last."""
    for tools in psutil.Process(sandbox.events(type="server.started")[-1]["pid"]).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if "mcp" in tools.cmdline():
                tools.kill()


@pytest.mark.parametrize("flags", [["--worktree"], []], ids=["a session", "the pair's"])
def test_tools_that_die_twice_under_a_reviewer_do_not_count_against_it(sandbox, model, flags):
    @model.respond
    def review(request):
        if not request.text:
            return None
        if len([each for each in model.requests if each.text]) <= 2:
            kill_tools(sandbox)
        return [approval(), "Approved."]

    start_review(sandbox, *flags)
    assert reviewers_turns(sandbox) == ["cut", "cut", "completed"] and len(model.saw("Transport closed")) == 2


def test_nor_do_tools_that_die_with_the_daemon(sandbox, model):
    """The turn goes on to its end, and only its history tells the next daemon."""
    sandbox.codex_script.on("Review task", reviewing := sandbox.gate(), approval(), "Approved.", once=True)
    sandbox.codex_script.on("[abg:", approval(), "Approved.")
    start_review(sandbox, "--worktree")
    sandbox.wait_for(reviewing.reached, timeout=60)
    [turn] = sandbox.wait_for(lambda: sandbox.events(type="turn.started", agent="codex-t1"))
    watcher = sandbox.codex_client(sandbox.events(type="server.started")[-1]["socket"])
    watcher.resume(turn["thread"])
    sandbox.kill_daemon()
    kill_tools(sandbox)
    reviewing.open()
    watcher.wait("turn/completed")
    sandbox.abg("start")
    assert reviewers_turns(sandbox) == ["cut", "completed"] and model.saw("Transport closed")


def test_nor_do_tools_that_die_as_they_start(sandbox, model):
    # The first `abg mcp` of the reviewer dies once its first turn has been asked for.
    once, go = sandbox.root / "once", sandbox.gate()
    (sandbox.root / "sitecustomize.py").write_text(
        f"import os, sys, time\nif 'codex-t1' in sys.orig_argv and not os.path.exists('{once}'):\n"
        f"    open('{once}', 'w')\n    while not os.path.exists('{go.gate}'): time.sleep(0.05)\n    os._exit(1)\n"
    )
    sandbox.env["PYTHONPATH"] = str(sandbox.root)
    model.respond(lambda request: [approval(), "Approved."] if request.text else None)
    start_review(sandbox, "--worktree")
    sandbox.wait_for(lambda: once.exists() and sandbox.events(type="turn.started", agent="codex-t1"), timeout=90)
    go.open()
    assert reviewers_turns(sandbox)[-1] == "completed"


def test_what_other_tasks_make_and_remove_does_not_fail_a_command(sandbox, model):
    need_a_sandbox(sandbox)
    sandbox.use_standin_claude()
    make_repository(sandbox)
    # Codex takes this for the system's. It holds one command between Codex's look at the paths and the mounts.
    mounting, real = sandbox.gate(), agents.real_codex().parents[1] / "codex-resources/bwrap"
    hold = sandbox.command_until(mounting).command
    shim = sandbox.bin / "bwrap"
    shim.write_text(f'#!/bin/bash\ncase "$*" in *it-ran*) {hold};; esac\nexec -a bwrap {real} "$@"\n')
    shim.chmod(0o700)
    (staging := sandbox.project / ".claude/.cc-writes").mkdir(parents=True)
    sandbox.codex_script.on("Build task t1", first := sandbox.gate(), Shell("echo hello > hello.txt"), done(), "Ok.")
    sandbox.claude_script.on("Review task", approval(), "Yes.")
    sandbox.codex_script.on("Build task t2", Shell("ls -A $XDG_CACHE_HOME && echo it-ran"), second := sandbox.gate())
    (other := sandbox.root / "other.md").write_text("# Other\n\n## Acceptance criteria\n\n- It runs\n")
    for spec, gate in (("spec.md", first), (other, mounting)):
        sandbox.abg("run", spec, "--to", "codex", "--worktree", "--detach")
        sandbox.wait_for(gate.reached, timeout=60)

    first.open()
    sandbox.wait_for(lambda: sandbox.events(type="worktree.removed", task="t1"))
    assert not staging.parent.exists()  # Claude's session has cleared it away.
    mounting.open()
    sandbox.wait_for(second.reached)
    [output] = model.requests[-1].tool_results.values()
    assert "it-ran" in output
    # Codex's own placeholders, in the caches that all tasks share, would go when the first command ends.
    assert not [word for word in output.split() if word.startswith(".")]
