"""Talking to GitHub and Gitea. Importing this package loads no HTTP library: `connection.connect` does."""

from collections.abc import Collection, Sequence
from typing import Protocol

from protocol.forge import Ci, Comment, Issue, PullRequest, Repository


class Forge(Protocol):
    """One repository on its forge. Every call may raise `ForgeError`, and every call is safe to make again."""

    repository: Repository

    async def default_branch(self) -> str: ...

    async def issues(self, label: str) -> list[Issue]:
        """The open ones with this label, oldest first."""

    async def issue(self, number: int) -> Issue: ...

    async def pulls(self, numbers: Collection[int]) -> dict[int, PullRequest]:
        """One that is gone is left out."""

    async def find_pull(self, branch: str) -> PullRequest | None:
        """The open one from this branch, or else the latest, unless that has `lost_base`."""

    async def open_pull(self, branch: str, base: str, title: str, body: str, *, draft: bool = False) -> PullRequest:
        """If the branch has ever had one, even one that somebody closed, that is the answer and nothing is made."""

    async def edit_pull(self, number: int, *, base: str | None = None, body: str | None = None) -> PullRequest:
        """Whatever people have written in its description stays."""

    async def ci(self, commit: str, *, logs: bool = False) -> Ci: ...

    async def comments(self, number: int) -> list[Comment]:
        """Of all three kinds and by anybody, oldest first."""

    async def answer(self, number: int, comments: Sequence[str], text: str) -> None:
        """Post one answer to the comments with these ids, unless they have one."""

    async def fetch(self, branch: str) -> str | None:
        """Bring the branch's commit into the project's repository, and name it. None if there is no such branch."""

    async def push(self, branch: str, commit: str, *, lease: str | None) -> None:
        """Move the branch from `lease`, or make it if that is None. If it holds the commit already, do nothing."""

    async def aclose(self) -> None: ...
