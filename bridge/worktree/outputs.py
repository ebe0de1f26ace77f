"""What builds and agents leave in a worktree, where git ignores it. The clean tree of a merge has none of it."""

import os
from collections.abc import Collection, Iterator

from bridge.worktree import disk, globs, listing, restore

# What package managers and hook installers make. These follow the project's lock files, not its source.
_INSTALLED = globs.listed("""
    *.egg-info/ .eggs/ .yarn/ .pnp.* .pnpm-store/ .bundle/ vendor/ Pods/ .terraform/ .dart_tool/ .husky/
""")
# The usual results of a build. Whatever else a set-up leaves is taken for a download.
_BUILT = globs.listed("""
    dist/ build/ _build/ out/ lib/ es/ esm/ cjs/ bin/ obj/ target/ gen/ *generated* .next/ .nuxt/ .svelte-kit/ *.js
    *.mjs *.cjs *.ts *.css *.py *.go *.so *.dylib *.o *.a *.node *.wasm *.class *.mo *.tsbuildinfo
""")
# A virtual environment under any name, and a cache whose tool knows when it is out of date, as Cargo does.
_TAGS = ("pyvenv.cfg", "CACHEDIR.TAG")


def find(top: str, kept: Collection[str]) -> tuple[list[str], list[str]]:
    """What was made, and what was installed. Neither is, or holds, one of the `kept` paths."""
    paths = [inner for path in listing.ignored(top) for inner in _around(top, path, kept)]
    paths = [path for path in paths if listing.NOTES not in path.split("/")]
    installed = [path for path in paths if is_installed(top, path)]
    return sorted({*paths} - {*installed}), installed


def is_built(path: str) -> bool:
    return globs.matches(path, _BUILT)


def move(top: str, paths: list[str], to: str) -> None:
    """Not deleted, since a builder may have put work where git ignores it."""
    for path in (path.removesuffix("/") for path in paths):
        os.replace(os.path.join(top, path), restore.make_room(os.path.dirname(to), f"{os.path.basename(to)}/{path}"))


def _around(top: str, path: str, kept: Collection[str]) -> Iterator[str]:
    if path in kept:
        return
    if path.endswith("/") and any(name.startswith(path) for name in kept):
        for name in os.listdir(os.path.join(top, path)):
            slash = "/" if disk.is_directory(os.path.join(top, path, name)) else ""
            yield from _around(top, f"{path}{name}{slash}", kept)
    else:
        yield path


def is_installed(top: str, path: str) -> bool:
    is_tagged = any(os.path.isfile(os.path.join(top, path, tag)) for tag in _TAGS)
    return is_tagged or listing.is_litter(path) or globs.matches(path, _INSTALLED)
