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
_NO_SPEC = re.compile(
    r"(?:readme|index|agents|claude|changelog|license|(?:.*[-_.])?template)\.\w+|progress\.txt|prompt\.md"
    r"|drafts|templates|node_modules",
    re.I,
)
# Task Master writes each task of `tasks.json` out again.
_GENERATED = re.compile(r"task_\d+.*\.(?:txt|md)")


class Found(NamedTuple):
    path: str
    role: Literal["spec", "finished", "other"] = "spec"


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `task-2` before `task-10`."""
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"([0-9]{1,18})|([^0-9]+)", name.lower())]


def search(folder: str, *, split: bool) -> Iterator[Found]:
    """OSError if a directory cannot be listed."""
    inner = os.path.join(folder, ROOTS.get(os.path.basename(os.path.abspath(folder)), "\0"))
    if os.path.isdir(inner) and not any(suffix(name) == ".md" and _is_loose(name) for name in os.listdir(folder)):
        folder = inner
    yield from _walk(folder, split)
    # Backlog.md moves finished tasks next door, and open ones still name them.
    completed = os.path.join(os.path.dirname(os.path.abspath(folder)), "completed")
    if os.path.basename(os.path.abspath(folder)) == "tasks" and os.path.isdir(completed):
        yield from _finished(os.path.normpath(os.path.join(folder, "..", "completed")))


def _is_loose(name: str) -> bool:
    """Whether it shows the directory to be a person's own, whatever it is called."""
    return not _NO_SPEC.fullmatch(name) and name != "project.md"


def _walk(folder: str, split: bool) -> Iterator[Found]:
    names = sorted((name for name in os.listdir(folder) if name[0] not in ".~" and name[-1] != "~"), key=natural)
    if lead := _feature_lead(names, split):
        yield Found(os.path.join(folder, lead))
        return
    for name in names:
        path = os.path.join(folder, name)
        if "tasks.json" in names and _GENERATED.fullmatch(name):
            continue
        if _NO_SPEC.fullmatch(name) or (os.path.isdir(path) and os.path.islink(path)):
            yield Found(path, "other")
        elif os.path.isdir(path):
            yield from _finished(path) if name.lower() in FINISHED else _walk(path, split)
        else:
            is_file = os.path.isfile(path) or not os.path.exists(path)  # A broken link is reported, not passed over.
            yield Found(path, "spec" if is_file and SYNTAXES.get(suffix(name), "other") != "other" else "other")


def _finished(folder: str) -> Iterator[Found]:
    return (Found(os.path.join(folder, name), "finished") for name in sorted(os.listdir(folder), key=natural))


def _feature_lead(names: list[str], split: bool) -> str | None:
    """The file that stands for the directory, if all of it is about one feature."""
    known = [name for name in COMPANIONS if name in names]
    others = [name for name in names if suffix(name) == ".md" and name not in known and _is_loose(name)]
    is_feature = len(known) > 1 and len(known) > len(others) if others else len(known) > 1 or "checklists" in names
    if not is_feature or not known or known[0] not in LEADS:
        return None
    return "tasks.md" if split and "tasks.md" in known else known[0]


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
