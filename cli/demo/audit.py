"""Checks the night against git, and against what the stand-in agents really received."""

import re
import subprocess

from bridge.runtime.replay import replay
from bridge.standins.stage import Stage
from cli.demo import project
from cli.demo.night import CHECK
from protocol.events.mail import MessageQueued
from protocol.events.process import DaemonStarted, DaemonStopped
from store.reader import Log


def audit(stage: Stage, log: Log, inputs: list[str]) -> list[tuple[bool, str]]:
    """Each claim, and whether it holds. `inputs` are the turns that both agents ran."""
    commits = stage.git("rev-list", "--reverse", f"HEAD..{project.BRANCH}").split()
    titles = [stage.git("log", "-1", "--format=%s", commit).strip() for commit in commits]
    expected = [project.SPECS[name][1] for name in ("1-slug", "2-words", "4-card")]
    prompts = [record.event.id for record in log.select(MessageQueued) if record.event.kind == "task"]
    fresh = [text for text in inputs if "cut short" not in text]  # A continuation quotes the prompt that it carries on.
    runs = [sum(bool(re.search(rf"{prompt}\b", text)) for text in fresh) for prompt in prompts]
    lives = [type(record.event) for record in log.select(DaemonStarted, DaemonStopped)]
    waiting = [entry.task for entry in replay(log).inbox.values()]
    return [
        (titles == expected, f"{project.BRANCH} has one commit for each of the 3 finished specs, in a right order"),
        (all(passes(stage, commit) for commit in commits), "the check passes on each of them, in a fresh copy"),
        (stage.git("status", "--porcelain") == " M blog.py\n", "your checkout is as you left it"),
        (lives[:2] == [DaemonStarted, DaemonStarted], "the daemon crashed, and came back by itself"),
        (set(runs) == {1}, f"each of the {len(prompts)} prompts was run exactly once"),
        (waiting == ["t3"], "the question of t3 waits in your inbox"),
    ]


def passes(stage: Stage, commit: str) -> bool:
    clone = stage.directory(f"audit/{commit}")
    stage.git("archive", "-o", f"{clone}.tar", commit)
    command = f"tar -xf {commit}.tar -C {commit} && cd {commit} && {CHECK}"
    return subprocess.run(command, shell=True, cwd=stage.directory("audit"), env=stage.env, check=False).returncode == 0
