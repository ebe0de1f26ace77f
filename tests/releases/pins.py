"""A pin is one fact of an answer: a path such as `status.queued.codex`, and the value there.

An answer keeps its pins if it has them all, so a key may be added, but none removed or changed.
"""

import functools
import itertools
import json
from fnmatch import fnmatchcase
from pathlib import Path

RELEASES = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdigit())
MISSING = "<missing>"


def flatten(value, path):
    """Each path within a JSON value, and its fact."""
    if isinstance(value, dict):
        yield path, "<object>"
        for key, member in value.items():
            yield from flatten(member, f"{path}.{key}")
    elif isinstance(value, list):
        yield path, f"<list of {len(value)}>"
        for index, member in enumerate(value):
            yield from flatten(member, f"{path}.{index}")
    else:
        yield path, round(value, 6) if isinstance(value, float) else value


def facts(value, path=""):
    return dict(flatten(value, path))


def broken(pinned, found):
    """Each pin that `found` does not keep, with what it has there instead."""
    return {path: found.get(path, MISSING) for path, fact in pinned.items() if found.get(path, MISSING) != fact}


def uncorrected(release, prefix, pinned):
    """Without the pins that no longer hold."""
    patterns = corrections(release)
    return {path: fact for path, fact in pinned.items() if not any(fnmatchcase(prefix + path, p) for p in patterns)}


@functools.cache
def corrections(release):
    return json.loads((release / "corrections.json").read_text())


class Story:
    """A frozen log. `points` maps a seq to the pins of each question that was asked just after that event."""

    def __init__(self, path):
        self.path, self.name = path, path.name.removesuffix(".log.jsonl")
        self.format, self.rows = int(path.parent.name), read_lines(path)
        self.types = {row[2] for row in self.rows}
        self.pins_path = path.with_name(f"{self.name}.pins.jsonl")

    def __repr__(self):
        return f"{self.path.parent.name}/{self.name}"

    @property
    def events(self):
        return [json.loads(row[3]) for row in self.rows]

    @property
    def commit_ends(self):
        """The events of one commit have one time."""
        return [row[0] for row, later in itertools.pairwise([*self.rows, None]) if not later or later[1] != row[1]]

    @functools.cached_property
    def points(self):
        points, latest = {}, {}
        for seq, question, changed, gone in read_lines(self.pins_path):
            kept = {path: fact for path, fact in latest.get(question, {}).items() if path not in gone}
            latest[question] = kept | {question + path: fact for path, fact in changed.items()}
            pinned = uncorrected(self.path.parent, f"{self.name}@{seq} ", latest[question])
            points.setdefault(seq, {})[question] = pinned
        return points

    def save(self, points):
        """Each line has only what changed since the question was last asked."""
        lines, latest = [], {}
        for seq in sorted(points):
            for question, pinned in points[seq].items():
                before, latest[question] = latest.get(question, {}), pinned
                changed = {path.removeprefix(question): pinned[path] for path in broken(pinned, before)}
                lines.append([seq, question, changed, [path for path in before if path not in pinned]])
        write_lines(self.pins_path, lines)


def stories(*releases):
    return [Story(path) for release in releases for path in sorted(release.glob("*.log.jsonl"))]


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_lines(path, values):
    path.write_text("".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values))
