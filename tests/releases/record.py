"""`python -m tests.releases.record DIRECTORY` pins this code as a new release, given its logs there."""

import contextlib
import sys
import tempfile
from pathlib import Path

from bridge.standins import network
from tests.harness.sandbox import Sandbox, link_system_tools
from tests.releases import asking, night, pins, surface, tour

QUERIES = ("status", "budget", "inbox", "history -n 2", "task list")
# Of each log, about so many points are pinned.
POINTS = 16


def last_questions(story):
    tasks = [event["task"] for event in story.events if event["type"] == "task.added"]
    return ("history --from human", "stats", "report", *(f"task show {task}" for task in tasks[:3]))


def record_log(asker, story):
    ends = story.commit_ends
    asked = dict.fromkeys(ends[:: -max(1, len(ends) // POINTS)], QUERIES)
    asked[ends[-1]] += last_questions(story)
    story.save({seq: {question: asker.ask(story, seq, question) for question in asked[seq]} for seq in asked})


@contextlib.contextmanager
def standins():
    with tempfile.TemporaryDirectory() as tools:
        link_system_tools(Path(tools))
        with contextlib.closing(Sandbox(tools)) as sandbox:
            sandbox.use_standin_codex()
            sandbox.use_standin_claude()
            yield sandbox


def main(release):
    network.isolate()
    pins.write_lines(release / "command-lines.jsonl", surface.shown_command_lines())
    with standins() as sandbox:
        pins.write_lines(release / "tour.jsonl", tour.facts(sandbox).items())
        pins.write_lines(release / "tools.jsonl", surface.tools(sandbox).items())
    with standins() as sandbox:
        night.leave(sandbox)
        night.pack(sandbox, release / "night.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, asking.running_pair(Path(scratch)) as asker:
        for story in pins.stories(release):
            record_log(asker, story)
        pins.write_lines(release / "settings.jsonl", surface.settings())


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
