"""What a task does to files that git ignores. No snapshot holds them, so nothing else would notice. Every call blocks.

The files are noted when the task begins, by size and time. Their contents are never read for that.
"""

import contextlib
import itertools
import os
import posixpath
from collections.abc import Callable, Iterator

import msgspec

from bridge.worktree import disk, globs, listing, outputs, restore
from bridge.worktree.errors import explained
from bridge.worktree.git import terminated
from bridge.worktree.objects import Files, read_file
from bridge.worktree.trees import Trees
from store.files import write_atomically

# A directory with more files than this is data or a download. Only its loss is noticed.
WALKED_FILES = 2000
DIRECTORY, UNWALKED = "directory", "directory, not walked"

_WRITTEN = (
    "py pyi ts tsx mts cts jsx vue svelte astro scss sass less go rs rb php java kt kts scala swift dart cs fs c h cc "
    "cpp hpp m mm ex exs erl hs ml clj lua pl r jl zig nim sh bash ps1 sql proto graphql tf"
)
# Builds make these too, so they are source only where no build has put them.
_WRITTEN_OR_BUILT = "js mjs cjs css html md rst yaml yml toml j2 jinja tmpl erb hbs example sample template"
_SCRIPTS = "ts tsx mts cts jsx vue svelte"
_COMPILED_FROM = {"js": _SCRIPTS, "mjs": _SCRIPTS, "cjs": _SCRIPTS, "css": "scss sass less", "html": "md rst"}
_OUTPUT = ("dist/", "build/", "_build/", "out/", "target/", "obj/", "coverage/", "htmlcov/", "site/", "*-report/")
_GENERATED = (".*/", "*generated*", "gen/", "CMakeFiles/", "*.d.ts", "*.min.*", "*_pb2*", "*.pb.*", "_version.py")
# These change by themselves.
_RESTLESS = (*_OUTPUT, ".idea/", ".vscode/", ".cache/", ".next/", "*.log", "*.sw?", "*~", "*.pid", "nohup.out")


class IgnoredNote(msgspec.Struct):
    """`stamps` tell of each file at the start. The set-up and the checks have made the `generated` ones since."""

    task: str = ""
    stamps: dict[bytes, str] = {}
    generated: set[bytes] = set()


class IgnoredFiles:
    """Those under `dir`, but for the directories `ours`. `path` is where the note of them is.

    `shared` lists those that checks are known to make in any worktree.
    """

    def __init__(self, task: str, dir: str, path: str, ours: tuple[str, ...], shared: str = "") -> None:
        self.task, self.dir, self.path, self.shared = task, os.path.realpath(dir), path, shared
        self.ours = tuple(f"{os.path.relpath(place, self.dir)}/" for place in ours)

    @classmethod
    def of_worktree(cls, trees: Trees, name: str) -> "IgnoredFiles":
        return cls(name, trees.top(name), trees.ignored_note(name), ours=(), shared=trees.generated_note)

    def begin(self) -> None:
        with explained(self.dir):
            paths, unwalked = self._list()
            stamps = {path: self._stamp(path) for path in paths} | dict.fromkeys(unwalked, UNWALKED)
            self._save(IgnoredNote(self.task, {os.fsencode(path): stamp for path, stamp in stamps.items()}))

    def changed(self) -> list[str]:
        """Deleted ones too. A directory that is gone is named in place of its files."""
        with explained(self.dir):
            stamps = {os.fsdecode(path): stamp for path, stamp in self._note().stamps.items()}
            paths = [path for path, stamp in stamps.items() if self._stamp(path) != stamp.partition(",")[0]]
        gone = tuple(path for path in paths if path.endswith("/"))
        named = (path for path in paths if path in gone or not path.startswith(gone))
        return sorted(path for path in named if not globs.matches(path, _RESTLESS))

    def new_source(self) -> list[str]:
        """New files that look like source, and that no set-up or check is known to have made."""
        if not (note := self._note()).task:
            return []
        known = {*map(os.fsdecode, (*note.stamps, *note.generated)), *self._shared()}
        unwalked = tuple(os.fsdecode(path) for path, stamp in note.stamps.items() if stamp == UNWALKED)
        with explained(self.dir):
            new = (path for path in self._list()[0] if path not in known and not path.startswith(unwalked))
            return sorted(filter(_looks_written, new))

    def note_generated(self, before: list[str]) -> None:
        """A set-up or a check has run, and `before` was the `new_source`."""
        if made := {*self.new_source()} - {*before}:
            note = self._note()
            note.generated |= {*map(os.fsencode, made)}
            with explained(self.dir):
                self._save(note)

    def share_generated(self) -> None:
        """A check has run where no agent has written. Tasks that skip it may still make the same files themselves."""
        with explained(self.dir):
            if made := {*filter(_looks_written, self._list()[0])} - self._shared():
                with disk.locked(f"{self.shared}.lock"):
                    write_atomically(self.shared, terminated(made | self._shared()))

    def _shared(self) -> set[str]:
        return set(disk.read_list(self.shared))

    def hidden(self, work: Callable[[], Files]) -> list[str]:
        """The new source, less what a build that the agent ran itself has copied or compiled from the `work`."""
        if not (new := self.new_source()):
            return []
        with explained(self.dir):
            entries = {path: read_file(os.path.join(self.dir, path))[0] for path in new}
        origins = {path: {entry.id, *_sources_of(path)} for path, entry in entries.items() if entry and entry.kept}
        sought = {origin for each in origins.values() for origin in each}
        found = sought.intersection(word for path, e in work().walk() for word in (e.id, posixpath.basename(path)))
        return [path for path, each in origins.items() if found.isdisjoint(each)]

    def copy(self, paths: list[str], to: str) -> None:
        with explained(to):
            for path in paths:
                entry, data = read_file(os.path.join(self.dir, path))
                if entry and entry.kept:
                    disk.make_directories(to)
                    restore.write(to, path, entry.mode, data)

    def _list(self) -> tuple[list[str], list[str]]:
        """The files and the topmost directories, and those directories that are too big to walk."""
        paths, unwalked = [], []
        for path in itertools.filterfalse(self._is_passed_over, listing.ignored(self.dir)):
            inner = list(itertools.islice(self._walk(path), WALKED_FILES + 1)) if path.endswith("/") else []
            if len(inner) > WALKED_FILES:
                unwalked.append(path)
            else:
                paths += [path, *inner]
        return paths, unwalked

    def _walk(self, directory: str) -> Iterator[str]:
        entries = []
        with contextlib.suppress(OSError):
            entries = list(os.scandir(os.path.join(self.dir, directory)))
        for entry in entries:
            path = directory + entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
            if not self._is_passed_over(path):
                yield from self._walk(path) if path.endswith("/") else (path,)

    def _is_passed_over(self, path: str) -> bool:
        is_ours = path.startswith(self.ours) or bool({listing.NOTES, ".git"} & {*path.split("/")})
        return is_ours or (outputs.is_installed(self.dir, path) if path.endswith("/") else listing.is_litter(path))

    def _stamp(self, path: str) -> str:
        with contextlib.suppress(OSError):
            status = os.lstat(os.path.join(self.dir, path))
            return DIRECTORY if path.endswith("/") else f"{status.st_size} {status.st_mtime_ns}"
        return ""

    def _note(self) -> IgnoredNote:
        """A blank one for a task that began before there were notes."""
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError), open(self.path, "rb") as file:
            if (note := msgspec.msgpack.decode(file.read(), type=IgnoredNote)).task == self.task:
                return note
        return IgnoredNote()

    def _save(self, note: IgnoredNote) -> None:
        disk.save(self.path, msgspec.msgpack.encode(note))


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1][1:].lower()


def _sources_of(path: str) -> list[str]:
    """The names of the files from which a build could have made it."""
    stem = posixpath.splitext(posixpath.basename(path))[0]
    return [f"{stem}.{suffix}" for suffix in _COMPILED_FROM.get(_suffix(path), "").split()]


def _looks_written(path: str) -> bool:
    if _suffix(path) in _WRITTEN_OR_BUILT.split():
        return not globs.matches(path, _GENERATED + _OUTPUT)
    return _suffix(path) in _WRITTEN.split() and not globs.matches(path, _GENERATED)
