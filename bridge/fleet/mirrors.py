"""A worker's repository and pair for each project of its hub's."""

import os
import re

from bridge.fleet import records
from bridge.fleet.records import Membership, Project
from bridge.sandbox.places import expanded
from bridge.worktree import disk
from bridge.worktree.errors import listed
from bridge.worktree.git import NO_CONFIG, Git
from protocol.errors import Refused
from store.pairs import DEFAULT_NAME, Pair, pair_at, register


def root(membership: Membership) -> str:
    """Not in the state directory, which the sandbox hides."""
    parent = expanded("$XDG_DATA_HOME/agentbridge", os.environ)
    return os.path.join(os.path.realpath(parent), f"{membership.name}-{membership.id[:8]}")


def prepare(base: str, membership: Membership, project: Project) -> Pair:
    """It blocks, and may be repeated."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", project.name).strip("-")[:40] or "project"
    top = os.path.join(root(membership), f"{name}-{project.id}")
    dir = _inside(top, project.prefix.removesuffix("/")) if project.prefix else top
    if not os.path.exists(os.path.join(top, ".git", "HEAD")):
        disk.make_directories(top)
        Git(top, NO_CONFIG).run("init", "--quiet", "--template=", f"--object-format={project.algorithm}")
    # Commits are the person's at home, so the owner's key must not sign them.
    settings = {"user.name": project.author[0], "user.email": project.author[1], "commit.gpgsign": "false"}
    for key, value in settings.items():
        Git(top).run("config", "--local", "--", key, value)
    disk.make_directories(dir)
    if lacking := [path for path in project.included if not os.path.lexists(_inside(top, path, followed=False))]:
        raise Refused(
            "lacks_files",
            f"Its .worktreeinclude names files that never leave home: {listed(lacking)}. "
            f"Put this worker's own in {top}.",
        )
    register(pair := pair_at(dir, DEFAULT_NAME, base))
    records.save(records.post_file(pair), records.ServedProject(project.id, membership.id))
    return pair


def _inside(top: str, path: str, *, followed: bool = True) -> str:
    """Home has named `path`, and its commits may have put links on the way."""
    full, parts = os.path.join(top, path), path.lower().split("/")
    reached = full if followed else os.path.dirname(full)
    if {"", ".", "..", ".git"} & {*parts} or os.path.realpath(reached) != reached:
        raise Refused("bad_path", f"Home names {path!r}, which is no plain path in a repository.")
    return full
