"""A copy of the person's directory, in which a check can run on other files than theirs. Every call blocks.

A sandbox treats it as a worktree. Their packages and data are only linked, and may only be read.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from bridge.sandbox import environments, policies
from bridge.sandbox.policy import Policy, is_within
from bridge.sandbox.site import Site
from bridge.worktree import disk, listing, outputs, restore
from bridge.worktree.objects import KEEP_BYTES
from bridge.worktree.old_tests import Version
from protocol.events.agents import Access
from store.pairs import work_dir

# Or else these would point the person's environment at the copy, which is soon gone.
NO_INSTALLS = {"UV_NO_SYNC": "1", "PIP_DRY_RUN": "1"}
# Test runners write these among the packages.
_WRITTEN_IN_PACKAGES = (".cache", ".vite", ".tmp")


class ScratchCopy:
    """Of `theirs`, the site of a check in place. `top` stands for the top of their checkout."""

    def __init__(self, theirs: Site, top: str) -> None:
        self.theirs, self.top = theirs, top
        self.site = Site(theirs.pair, self._copy_of(theirs.dir), theirs.temp)
        self.linked: list[str] = []

    def make(self, instead: Mapping[str, Version], access: Access, environ: Mapping[str, str]) -> Policy:
        """With other versions of some files. Returns the policy of a check there."""
        usual, dir = policies.for_check(self.theirs, access, environ), self.site.dir
        disk.make_directories(dir)
        ours = (self.theirs.pair.base, work_dir(self.theirs.pair))
        for path, is_linked in self._entries():
            if usual.right_to(path) != "hide" and not any(is_within(path, place) for place in ours):
                self._add(path, is_linked)
        for path, version in instead.items():
            if version:
                restore.write(dir, path, *version)
            else:
                restore.remove(dir, path)
        policy = policies.for_check(self.site, access, environ)
        hidden = [path for path in usual.having("hide") if any(is_within(path, outer) for outer in self.linked)]
        inner = policy.environment(environ)
        imports = [*filter(None, [inner.get("PYTHONPATH")]), *environments.imported_in(self.site)]
        variables = policy.variables | NO_INSTALLS | ({"PYTHONPATH": os.pathsep.join(imports)} if imports else {})
        return replace(policy, variables=variables).giving("read", self.linked).giving("hide", hidden)

    def _entries(self) -> Iterator[tuple[str, bool]]:
        """Each with whether a link will do."""
        project = dir = self.theirs.dir
        found = listing.of(project)
        yield from ((os.path.join(project, path), False) for path, _ in found.files())
        for name in sorted({*listing.ignored(project), *found.litter}):
            yield from _left_out(project, name)
        yield os.path.join(project, ".git"), True
        while dir != self.theirs.checkout:
            dir, own = os.path.split(dir)
            yield from ((os.path.join(dir, name), True) for name in os.listdir(dir) if name != own)

    def _add(self, path: str, is_linked: bool) -> None:
        if os.path.lexists(to := self._copy_of(path)) or not os.path.lexists(path):
            return
        os.makedirs(os.path.dirname(to), exist_ok=True)
        if os.path.basename(path) == "node_modules" and disk.is_directory(path):
            os.mkdir(to)
            for name in (name for name in os.listdir(path) if not name.startswith(_WRITTEN_IN_PACKAGES)):
                os.symlink(os.path.join(path, name), os.path.join(to, name))
            self.linked.append(path)
        elif is_linked and not os.path.islink(path):
            os.symlink(path, to)
            self.linked.append(path)
        else:
            with contextlib.suppress(PermissionError, FileNotFoundError, shutil.Error):  # The check will miss it.
                if disk.is_directory(path):
                    shutil.copytree(path, to, symlinks=True)
                else:
                    shutil.copy2(path, to, follow_symlinks=False)

    def _copy_of(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.top, os.path.relpath(path, self.theirs.checkout)))


def _left_out(project: str, name: str) -> Iterator[tuple[str, bool]]:
    """What no snapshot holds. A build must be able to write its output again, and makes its caches anew."""
    path = os.path.normpath(os.path.join(project, name))
    if not name.endswith("/"):
        yield path, not (os.path.isfile(path) and os.path.getsize(path) <= KEEP_BYTES)
    elif os.path.basename(path) == "node_modules" or os.path.isfile(os.path.join(path, "pyvenv.cfg")):
        yield path, True
    elif not (listing.is_litter(name) or os.path.isfile(os.path.join(path, "CACHEDIR.TAG"))):
        yield path, not outputs.is_built(name)
