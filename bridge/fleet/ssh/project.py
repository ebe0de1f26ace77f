"""The project at home: what names its copy on a server, and what is sent there beside its commits."""

import json
import os
import re
import secrets
from collections.abc import Iterator

from bridge import config
from bridge.fleet.ssh import NOTES, files
from bridge.fleet.ssh.messages import Open, Write
from bridge.sandbox.policy import is_within
from bridge.worktree import disk, includes
from bridge.worktree.repository import LFS, Repository
from store.pairs import directory_mark, up_to_work_tree


class Project:
    """Its notes lie in git's directory for this work tree, and so follow a rename."""

    def __init__(self, directory: str) -> None:
        self.repository = Repository(directory, "")
        self.top, self.directory = self.repository.top, directory
        self.notes = os.path.join(self.repository.git.line("rev-parse", "--absolute-git-dir"), NOTES)
        self.repository.private = self.notes

    def copy(self) -> Open:
        """By chance, so that no other laptop or project has it. A copy of this directory gets its own."""
        place = {"top": self.top, "mark": directory_mark(self.top)}
        with disk.locked(os.path.join(self.notes, "copy.lock")):
            known = json.loads(disk.read(os.path.join(self.notes, "copy")) or "{}")
            if not place.items() & known.items():
                name = re.sub(r"[^\w.-]+", "-", os.path.basename(self.top)).strip(".-")[:64] or "project"
                known = {"id": secrets.token_hex(6), "name": name}
            if known | place != known:
                self.note("copy", json.dumps(known | place))
        return Open(known["id"], known["name"])

    def note(self, name: str, text: str) -> None:
        disk.save(os.path.join(self.notes, name), os.fsencode(text))

    def noted(self, name: str) -> list[str]:
        """Its lines. A branch's name may hold any white space but ASCII's."""
        return [line for line in disk.read(os.path.join(self.notes, name)).split("\n") if line]

    def seen(self) -> dict[str, int]:
        """The last event of each log that the person has been told of."""
        return {name[5:]: int(self.noted(name)[0]) for name in os.listdir(self.notes) if name.startswith("seen-")}

    def in_copy(self, path: str) -> str:
        """Where a file of this machine lies on the server, from the top of the copy."""
        inside = os.path.relpath(path, self.top)
        return files.ELSEWHERE + os.path.abspath(path) if inside.split("/")[0] in ("..", ".git") else inside

    def spelt_there(self, path: str) -> str:
        """The same, from the command's directory. As far as it can be, it is as typed."""
        there = os.path.relpath(os.path.join("/top", self.in_copy(path)), os.path.join("/top", self.repository.prefix))
        return path if there == os.path.normpath(path) else f"./{there}"

    def configs(self) -> list[str]:
        return [config.config_paths(directory)[1] for directory in up_to_work_tree(self.directory)]

    def included(self) -> list[str]:
        paths = includes.to_copy(self.top, self.repository.prefix)
        return [path for path in paths if os.path.isfile(os.path.join(self.top, path))]

    def include_lists(self) -> list[str]:
        return [os.path.join(place, includes.FILE) for place in {self.top, self.directory}]

    def write(self, path: str) -> Write:
        if os.path.isdir(path):
            return Write(self.in_copy(path), None)
        with open(path, "rb") as file:
            return Write(self.in_copy(path), file.read(), bool(os.stat(path).st_mode & 0o100))

    def left_behind(self, sent: list[str]) -> Iterator[str]:
        """The uncommitted changes that do not cross."""
        crossing = [self.in_copy(path) for path in sent]
        for path in self.repository.uncommitted():
            if not any(is_within(each, path) for each in crossing):
                yield path

    def settings(self) -> dict[str, str]:
        """For the copy's git: who the person is, where the project's forge is, and which files have a filter."""
        found = {
            name.removeprefix("GIT_").lower().replace("_", "."): value
            for name, value in self.repository.identity().items()
        }
        found |= {"user.name": found["author.name"], "user.email": found["author.email"]}
        git = self.repository.git
        if git.settings(r"^remote\.origin\.url$") and (url := without_login(git.line("remote", "get-url", "origin"))):
            found |= {"remote.origin.url": url, "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*"}
        # The bridge runs none of these, but must know their files, so as not to commit one unfiltered.
        return found | {f"filter.{name}.clean": "cat" for name in self.repository.filters - {LFS}}


def without_login(url: str) -> str:
    """Only SSH's user stays, since a token may stand in the place of any other. A local path comes to nothing."""
    if not re.match(r"[\w+.-]+://", url):
        return url if re.fullmatch(r"([\w.-]+@)?[\w.-]+:[^:@]+", url) else ""
    scheme, _, rest = url.partition("://")
    login, _, place = rest.rpartition("@")  # A password may hold a slash.
    user = f"{login.partition(':')[0]}@" if login and "ssh" in scheme else ""
    return "" if scheme == "file" else f"{scheme}://{user}{re.split('[?#]', place)[0]}"
