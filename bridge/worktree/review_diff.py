"""The diff that a reviewer reads: every changed file first, and then as much as fits, the source before all else."""

from bridge.worktree import globs
from bridge.worktree.changes import Change, Comparison, describe, totals
from bridge.worktree.snapshots import Snapshots

LOCK_FILES = globs.listed("""
    *.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json *.lock.hcl npm-shrinkwrap.json go.sum go.work.sum
    Package.resolved pylock*.toml
""")
GENERATED = globs.listed("""
    *.min.js *.min.css *.map *.snap *.pb.go *.pb.cc *.pb.h *_pb2.py *_pb2.pyi *_pb2_grpc.py *.generated.* *.g.dart
    generated/ __generated__/ __snapshots__/ dist/ vendor/ node_modules/ htmlcov/ *.egg-info/
""")
DATA = ("*.csv", "*.tsv", "*.jsonl", "*.ndjson", "*.geojson", "*.log", "*.svg", "*.har", "*.po")
# These hold settings when they are short, and data when they are long.
DATA_WHEN_LONG, LONG_LINES = ("*.json", "*.xml", "*.txt"), 500
# The least that is worth showing of a file, and about the least that a file's patch takes.
LEAST_CHARACTERS = 200

_NO_ROOM = " [not shown: no room]"
_CUT = "\n[The rest of this file's diff is cut. Read the file.]\n"


def render(store: Snapshots, old: str, new: str, limit: int) -> str:
    """At most `limit` characters."""
    comparison = Comparison(store, old, new)
    if not comparison.changes:
        return "No file changed.\n"
    generated = _generated(comparison)
    source: list[Change] = []
    bulk: list[Change] = []
    for change in comparison.changes:
        (bulk if change.path in generated or _is_bulk(change) else source).append(change)
    ordered = source + bulk
    room = limit - len(_index(ordered, {}, limit // 2))
    patches = _share(comparison, source, room)
    patches |= _fill(comparison, bulk, room - sum(map(len, patches.values())))
    return _index(ordered, patches, limit // 2) + "".join(patches.get(change.path, "") for change in ordered)


def _generated(comparison: Comparison) -> set[str]:
    """The work does not get to call itself generated."""
    if any(globs.matches(change.path, [".gitattributes"]) for change in comparison.changes):
        return comparison.old_marks.generated
    return comparison.old_marks.generated | comparison.new_marks.generated


def _lines(change: Change) -> int:
    return (change.added or 0) + (change.removed or 0)


def _is_bulk(change: Change) -> bool:
    is_long = _lines(change) > LONG_LINES
    return globs.matches(change.path, LOCK_FILES + GENERATED + DATA + (DATA_WHEN_LONG if is_long else ()))


def _index(changes: list[Change], patches: dict[str, str], limit: int) -> str:
    """Its length never grows as `patches` does."""
    lines, length = [totals(changes) + ":"], LEAST_CHARACTERS
    for number, change in enumerate(changes):
        line = f"  {describe(change)}"
        length += len(line) + len(_NO_ROOM) + 1
        if length > limit:
            lines.append(f"  and {len(changes) - number} more, too many to name here")
            break
        lines.append(line if change.hidden or change.path in patches else line + _NO_ROOM)
    return "\n".join(lines) + "\n\n"


def _shortest_first(changes: list[Change]) -> list[Change]:
    return sorted((change for change in changes if not change.hidden), key=_lines)


def _read(comparison: Comparison, change: Change, room: int) -> str:
    """The file's patch. It is longer than `room` if it does not fit: no character takes over four bytes."""
    return comparison.patch([change], 4 * (room + 1)).decode(errors="replace")


def _share(comparison: Comparison, changes: list[Change], room: int) -> dict[str, str]:
    """Short patches are shown whole, and the long ones are cut to equal shares of what is left."""
    shown = _shortest_first(changes)[: max(0, room) // LEAST_CHARACTERS]
    texts, spare = {}, room
    for change in shown:
        # Once they cannot all fit, no more is held than could be shown.
        most = room if spare > 0 else max(LEAST_CHARACTERS, 4 * room // len(shown))
        text = _read(comparison, change, most)
        texts[change.path] = text if len(text) <= most else text[:most] + _CUT
        spare -= min(len(text), room // 2)
    patches = {}
    for number, path in enumerate(sorted(texts, key=lambda path: len(texts[path]))):
        share = room // (len(texts) - number)
        patches[path] = texts[path] if len(texts[path]) <= share else texts[path][: share - len(_CUT)] + _CUT
        room -= len(patches[path])
    return patches


def _fill(comparison: Comparison, changes: list[Change], room: int) -> dict[str, str]:
    """Whole patches, or none."""
    patches = {}
    for change in _shortest_first(changes)[: max(0, room) // LEAST_CHARACTERS]:
        if room >= LEAST_CHARACTERS and len(text := _read(comparison, change, room)) <= room:
            patches[change.path] = text
            room -= len(text)
    return patches
