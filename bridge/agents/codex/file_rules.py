"""A policy's paths as Codex's rules.

On Linux, Codex looks at each path and then mounts something over it, for every command. If the path goes in between,
the command fails unrun. So no rule may name what another task makes and removes.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from bridge.agents.claude.confinement import is_left_by_sandbox
from bridge.sandbox.policy import Policy, is_within
from bridge.sandbox.site import Site

# In each writable directory Codex makes these while a command runs, to mount over them, unless a rule names them.
PLACEHOLDERS = (".git", ".agents", ".codex", ".aws")


def of(policy: Policy, *, may_ask: bool) -> dict[str, str]:
    """While something is denied, no command runs outside the sandbox, not even one that the person's `rules` allow.

    One that they approve keeps only the denials. If its directory were among those, it would start in their home.
    """
    rules = {":root": "read"} | dict.fromkeys(shared_placeholders(policy), "write")
    for path, right in policy.paths.items():
        if right != "hide":
            rules[path] = right
        elif policy.right_around(path) != "hide" and not (may_ask and policy.is_writable_within(path)):
            rules |= dict.fromkeys(denials(policy, path), "deny")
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


def is_passing(entry: os.DirEntry[str]) -> bool:
    """Either agent's sandbox makes such empty things in the checkout for a while."""
    with suppress(OSError):
        return not os.listdir(entry) if entry.name in PLACEHOLDERS else is_left_by_sandbox(entry.path)
    return False


def among_worktrees(policy: Policy, site: Site) -> Policy:
    """The others come and go, so no rule names one. Their directory is denied if this one has a file to hide.

    Otherwise it stays readable, for tools that look at what lies above their own. Seatbelt would stop more of those.
    """
    if not site.in_worktree:
        return policy
    if not any(is_within(path, os.path.realpath(site.top)) for path in policy.having("hide")):
        return policy.giving("read", [os.path.dirname(site.top)])
    # It can be denied whole only if all that is kept in it is writable.
    is_deniable = sys.platform == "linux" and policy.right_to(site.top) == "write"
    return policy.giving("write", site.set_aside) if is_deniable else policy
