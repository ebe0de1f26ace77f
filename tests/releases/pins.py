"""A pin is one fact of an answer: a path such as `status.queued.codex`, and the value there.

An answer keeps its pins if it has them all, so a key may be added, but none removed or changed.
"""

import functools
import json
from fnmatch import fnmatchcase
from pathlib import Path

RELEASES = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdigit())
# Of these, only the JSON type is pinned: sentences may be reworded, and the rest tells of the machine.
LOOSE = (
    "*.command", "*.attention.*.text", "inbox.entries.*.text", "*.pauseReason", "*.claudeAdvice", "*.pauses.*.reason",
    "then *.text", "then *.reason", "then *.key", "then *.work.*", "*.error",
    "*.pairId", "*.cwd", "*.log", "*.socket", "*.daemon.pid",
)  # fmt: skip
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
    elif value is not None and is_loose(path):
        yield path, f"<{type(value).__name__}>"
    else:
        yield path, round(value, 6) if isinstance(value, float) else value


@functools.cache
def is_loose(path):
    # A check's command is the person's own text, and no advice of ours.
    return ".checks." not in path and any(fnmatchcase(path, pattern) for pattern in LOOSE)


def facts(question, answer):
    return dict(flatten(answer, question))


def broken(pinned, found):
    """Each pin that `found` does not keep, with what it has there instead."""
    return {path: found.get(path, MISSING) for path, fact in pinned.items() if found.get(path, MISSING) != fact}


def uncorrected(release, prefix, pinned):
    """Without the pins that were wrong results."""
    patterns = corrections(release)
    return {path: fact for path, fact in pinned.items() if not any(fnmatchcase(prefix + path, p) for p in patterns)}


@functools.cache
def corrections(release):
    return json.loads((release / "corrections.json").read_text())


class Story:
    """A frozen log. `points` maps a seq to the pins of each question that was asked just after that event."""

    def __init__(self, path):
        self.path, self.name = path, path.name.removesuffix(".log.jsonl")
        self.rows = read_lines(path)
        self.pins_path = path.with_name(f"{self.name}.pins.jsonl")

    def __repr__(self):
        return f"{self.path.parent.name}/{self.name}"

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
