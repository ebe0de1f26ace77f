"""Which files of a directory are specs, and which only go with one."""

import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bridge.specs.spec import SYNTAXES, suffix

# The files of one feature in Spec Kit, Kiro and OpenSpec. The first that is there has its criteria.
LEADS = ("spec.md", "requirements.md", "bugfix.md", "tasks.md", "proposal.md")
COMPANIONS = (*LEADS, "design.md", "plan.md", "data-model.md", "research.md", "quickstart.md")
# By a tool's own directory, where in it the work is.
ROOTS = {".taskmaster": "tasks", ".kiro": "specs", "openspec": "changes", "backlog": "tasks", ".backlog": "tasks"}
FINISHED = ("archive", "archived", "completed", "done")
# A CSV or JSONL file is read only if it is named, since most are data.
_SPECS = ("markdown", "json", "yaml", "gherkin")
_NO_SPEC = re.compile(
    r"(?:(?i:readme|(?:_|spec-|task-)?template)|AGENTS|CLAUDE|CHANGELOG|LICENSE)\.\w+|drafts|templates|node_modules"
)
# What Task Master and Ralph keep beside their lists.
_BESIDE = {"tasks.json": r"task_\d+.*\.(?:txt|md)", "prd.json": r"progress\.txt|(?i:prompt)\.md"}


class Found(NamedTuple):
    path: str
    role: Literal["spec", "finished", "other"] = "spec"


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts `task-2` before `task-10`."""
    return [(rest, int(digits or 0)) for digits, rest in re.findall(r"([0-9]{1,18})|([^0-9]+)", name.lower())]


def search(folder: str, *, split: bool) -> Iterator[Found]:
    """OSError if a directory cannot be listed."""
    inner = ROOTS.get(os.path.basename(os.path.abspath(folder)))
    # With specs of its own, the directory is the person's, whatever it is called.
    if (
        inner
        and os.path.isdir(os.path.join(folder, inner))
        and set(_outside_features(os.listdir(folder))) <= {"project.md"}
    ):
        folder = os.path.join(folder, inner)
    yield from _walk(folder, split)
    # Backlog.md moves finished tasks next door, and open ones still name them.
    completed = os.path.join(os.path.dirname(os.path.abspath(folder)), "completed")
    if os.path.basename(os.path.abspath(folder)) == "tasks" and os.path.isdir(completed):
        yield from _finished(os.path.normpath(os.path.join(folder, "..", "completed")))


def _outside_features(names: list[str]) -> list[str]:
    """The Markdown files that are no part of a feature."""
    return [name for name in names if suffix(name) == ".md" and name not in COMPANIONS and not _NO_SPEC.fullmatch(name)]


def _walk(folder: str, split: bool) -> Iterator[Found]:
    names = sorted((name for name in os.listdir(folder) if name[0] not in ".~" and name[-1] != "~"), key=natural)
    if lead := _feature_lead(names, split):
        yield Found(os.path.join(folder, lead))
        yield from (Found(os.path.join(folder, name), "other") for name in _outside_features(names))
        return
    beside = [pattern for name, pattern in _BESIDE.items() if name in names]
    for name in names:
        path = os.path.join(folder, name)
        if any(re.fullmatch(pattern, name) for pattern in beside):
            continue
        if _NO_SPEC.fullmatch(name) or (os.path.isdir(path) and os.path.islink(path)):
            yield Found(path, "other")
        elif os.path.isdir(path):
            yield from _finished(path) if name.lower() in FINISHED else _walk(path, split)
        else:
            is_file = os.path.isfile(path) or not os.path.exists(path)  # A broken link is reported, not passed over.
            yield Found(path, "spec" if is_file and SYNTAXES.get(suffix(name)) in _SPECS else "other")


def _finished(folder: str) -> Iterator[Found]:
    return (Found(os.path.join(folder, name), "finished") for name in sorted(os.listdir(folder), key=natural))


def _feature_lead(names: list[str], split: bool) -> str | None:
    """The file that stands for the directory, if all of it is about one feature."""
    known = [name for name in COMPANIONS if name in names]
    has_company = len(known) > 1 or "checklists" in names or {"proposal.md", "specs"} <= set(names)
    if not has_company or len(known) <= len(_outside_features(names)) or known[0] not in LEADS:
        return None
    return "tasks.md" if split and "tasks.md" in known else known[0]


def deltas(path: str) -> list[str]:
    """The requirements of an OpenSpec change, if this is its proposal."""
    inner = os.path.join(os.path.dirname(path), "specs", "")
    found = neighbours(path) if os.path.basename(path) == "proposal.md" else []
    return [each for each in found if each.startswith(inner) and os.path.basename(each) == "spec.md"]


def neighbours(path: str) -> list[str]:
    """The requirements and design files that go with a spec, the most telling first."""
    folder, own = os.path.split(path)
    if own not in LEADS:
        return []
    found = [os.path.join(folder, name) for name in COMPANIONS if name not in (own, "tasks.md")]
    # Only in an OpenSpec change is `specs` the feature's own.
    for inner in ("specs", "contracts") if os.path.isfile(os.path.join(folder, "proposal.md")) else ("contracts",):
        for parent, _, names in sorted(os.walk(os.path.join(folder, inner))):
            found += [os.path.join(parent, name) for name in sorted(names) if suffix(name) in SYNTAXES]
    # A link in a cloned repository must not put one of the person's other files into a prompt.
    home = os.path.join(os.path.realpath(folder), "")
    return [each for each in found if os.path.isfile(each) and os.path.realpath(each).startswith(home)]
