"""`abg demo --web`: the morning after the story, with stand-ins that go on with whatever the person does."""

import contextlib
import os
import signal
import subprocess

import msgspec

from bridge.standins.script import Shell, Step
from bridge.standins.stage import Stage
from bridge.system import environment
from cli.demo.night import done, verdict
from cli.terminal import output
from cli.web.access import Access
from protocol.errors import Refused

# The story's four, and those that the person may add.
TASKS = 12


def script(stage: Stage) -> None:
    for agent in (stage.script, stage.claude_script):
        os.remove(agent.path)
        for task in (f"t{number}" for number in range(TASKS, 0, -1)):  # So that t12 is not taken for t1.
            agent.on(f"Review task {task}", verdict(task))
            for step in ("Build", "Fix", "Take over"):
                agent.on(f"{step} task {task}", *work(task))
        agent.on("My answer", *work("t3"))


def work(task: str) -> tuple[Step, Step]:
    change = Shell(f"echo '# A stand-in was here.' >> {task}.py")
    return change, done(task, f"As a stand-in, I only added to {task}.py.")


def serve(stage: Stage) -> None:
    """The server has the stage's environment, and the browser the person's own."""
    script(stage)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the stage is cleared away.
    command = environment.abg_command("web", "--port", "0", "--json")
    with subprocess.Popen(command, env=stage.env, cwd=stage.project, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            answer = msgspec.json.decode(server.stdout.readline())
            if not answer["ok"]:
                raise Refused(answer["code"], answer["error"])
            print(f"\nAnswer the question of t3, and read the night:\n{answer['url']}", flush=True)
            Access(stage.pair.base).open_in_browser(answer["url"])
            output.note("Ctrl-C ends the demo.")
            with contextlib.suppress(KeyboardInterrupt):
                server.wait()
        finally:
            server.terminate()
