"""A policy's paths as Codex's rules.

On Linux, Codex looks at each path and then mounts something over it, for every command. If the path goes in between,
the command fails unrun. So rules avoid naming what another task makes and removes.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from bridge.agents.claude.confinement import is_left_by_sandbox
from bridge.sandbox.policy import Policy, is_within
from bridge.sandbox.site import Site
from bridge.worktree.trees import merge_tree

# In each writable directory Codex makes these while a command runs, to mount over them, unless a rule names them.
PLACEHOLDERS = (".git", ".agents", ".codex", ".aws")
# How many tasks before and after its own, and how many merges, have their worktrees denied before they are made.
NEIGHBOURS, MERGES = 100, 20


def of(policy: Policy, *, may_ask: bool) -> dict[str, str]:
    """While something is denied, no command runs outside the sandbox, not even one that the person's `rules` allow.

    One that they approve keeps only the denials. If its directory were among those, it would start in their home.
    """
    rules = {":root": "read"} | dict.fromkeys(shared_placeholders(policy), "write")
    for path, right in policy.paths.items():
        if right != "hide":
            rules[path] = right
        elif policy.right_around(path) != "hide" and not (may_ask and policy.is_writable_within(path)):
            rules |= dict.fromkeys(map(as_denial, denials(policy, path)), "deny")
    return rules


def shared_placeholders(policy: Policy) -> Iterator[str]:
    """Each session has its own TMPDIR, where Codex notes which are in use. So it would remove those of another."""
    own = [os.path.realpath(path) for path in (policy.dir, policy.temp)]
    for place in filter(os.path.isdir, policy.having("write")):
        if not any(is_within(path, place) for path in own):
            yield from (path for name in PLACEHOLDERS if not os.path.lexists(path := os.path.join(place, name)))


def denials(policy: Policy, path: str) -> Iterator[str]:
    """Within a denied directory Codex shows only what is writable. So around what is to be read, deny each entry."""
    if not any(is_within(kept, path) and policy.right_around(kept) == "hide" for kept in policy.having("read")):
        yield path
        return
    for entry in os.scandir(path):
        if not entry.is_symlink() and policy.right_to(entry.path) == "hide" and not is_passing(entry):
            yield from denials(policy, entry.path)


def as_denial(path: str) -> str:
    """Codex takes a path like `app/[id]/.env` for a pattern, which would not match it."""
    return as_pattern(path) if re.search(r"[][*?]", path) else path


def as_pattern(path: str, start: str = "") -> str:
    """On Linux a pattern finds only files."""
    return re.sub(r"[][*?{}\\]", "?", path.removeprefix(start)) + "/**" * os.path.isdir(path)


def is_passing(entry: os.DirEntry[str]) -> bool:
    """Either agent's sandbox makes such empty things in the checkout for a while."""
    with suppress(OSError):
        return not os.listdir(entry) if entry.name in PLACEHOLDERS else is_left_by_sandbox(entry.path)
    return False


def among_worktrees(policy: Policy, site: Site) -> Policy:
    """The others come and go, so a rule that names one is the last resort.

    Their directory is denied if this one has a file to hide. Otherwise it stays readable, for tools that look at what
    lies above their own. Seatbelt would stop more of those.
    """
    if not site.in_worktree:
        return policy
    if not hidden_in_worktree(policy, site):
        return policy.giving("read", [os.path.dirname(site.top)])
    return policy.giving("write", site.set_aside) if can_deny_all_others(policy, site) else policy


def hidden_in_worktree(policy: Policy, site: Site) -> list[str]:
    return [path for path in policy.having("hide") if is_within(path, os.path.realpath(site.top))]


def can_deny_all_others(policy: Policy, site: Site) -> bool:
    """Their directory can be denied whole only if all that is kept in it is writable."""
    return sys.platform == "linux" and policy.right_to(site.top) == "write"


def in_later_worktrees(policy: Policy, site: Site) -> list[str]:
    """Otherwise the worktrees of today are denied one by one, and these for the rest."""
    hidden, top = hidden_in_worktree(policy, site), os.path.realpath(site.top)
    if not (site.in_worktree and hidden) or can_deny_all_others(policy, site):
        return []
    parent, own = os.path.split(top)
    if sys.platform == "darwin":
        return [f"{parent}/*{as_pattern(path, top)}" for path in hidden]
    # On Linux a pattern costs a search for each command, and a mount for each file that it finds.
    number = int(own.removeprefix("t"))
    tasks = [f"t{other}" for other in range(max(1, number - NEIGHBOURS), number + NEIGHBOURS) if other != number]
    return [os.path.join(parent, name) for name in (*tasks, *map(merge_tree, range(MERGES)))]
