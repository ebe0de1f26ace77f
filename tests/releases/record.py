"""`python -m tests.releases.record DIRECTORY` pins this code as a new release, given its logs there."""

import contextlib
import itertools
import sys
import tempfile
from pathlib import Path

from bridge.standins import network
from tests.harness.sandbox import Sandbox, link_system_tools
from tests.releases import asking, folds, pins, sequels, surface, tour

QUERIES = ("status", "budget", "inbox", "history -n 4", "task list", "check list", "stats", "report")
SEQUELS = tuple(f"then {name}" for name in sequels.SEQUELS)
# Every so many commits, beside the points that show what one fold does.
STRIDE = 7
# At how many points to look for a fold's effect. Sequels are cheap.
TRIES = {QUERIES: 12, SEQUELS: 100}


def commit_ends(story):
    """The events of one commit have one time."""
    return [row[0] for row, later in itertools.pairwise([*story.rows, None]) if not later or later[1] != row[1]]


def last_questions(story):
    tasks = sum(kind == "task.added" for _, _, kind, _ in story.rows)
    shown = (f"task show t{number}" for number in range(1, tasks + 1))
    return ("history --all", "history --from codex", "export", *shown, "then nothing happens")


def witness(asker, name, stories):
    """A point and a question whose answer depends on this fold. A query is a better witness than a sequel."""
    for questions, tries in TRIES.items():
        for (story, seq), question in itertools.product(
            folds.points_after(name, stories, commit_ends)[:tries], questions
        ):
            right = asker.ask(story, seq, question)
            with folds.disabled(name):
                if pins.broken(right, asker.ask(story, seq, question)):
                    return story, seq, question
    return None


def record_logs(asker, stories):
    asked = {story: {seq: list(QUERIES) for seq in commit_ends(story)[::-STRIDE]} for story in stories}
    for story in stories:
        asked[story][len(story.rows)] += last_questions(story)
    witnesses = {name: witness(asker, name, stories) for name in folds.folded_types()}
    if unseen := [name for name, found in witnesses.items() if not found]:
        raise SystemExit(f"Nothing shows what the folds of {unseen} do: add a log or a sequel in which they matter.")
    for story, seq, question in witnesses.values():
        asked[story].setdefault(seq, list(QUERIES)).append(question)
    for story, points in asked.items():
        story.save({seq: {question: asker.ask(story, seq, question) for question in points[seq]} for seq in points})


def record_surface(release, scratch):
    lines = dict.fromkeys(map(tuple, surface.command_lines(surface.root_command())))
    pins.write_lines(release / "command-lines.jsonl", lines)
    link_system_tools(scratch)
    with contextlib.closing(Sandbox(scratch)) as sandbox:
        pins.write_lines(release / "tour.jsonl", tour.facts(sandbox).items())
        pins.write_lines(release / "tools.jsonl", surface.tools(sandbox).items())


def main(release):
    network.isolate()
    with tempfile.TemporaryDirectory() as scratch:
        record_surface(release, Path(scratch))
    with tempfile.TemporaryDirectory() as scratch, asking.running_pair(Path(scratch)) as asker:
        record_logs(asker, pins.stories(release))
        pins.write_lines(release / "settings.jsonl", surface.settings())


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
