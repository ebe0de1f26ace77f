"""What a forge tells us, in the same words for every forge. Its people's text has lost its hidden markup."""

from typing import Literal

from protocol.value import Value

# The right of whoever wrote something. `ours` bears our mark, and may stand under the person's own account.
Standing = Literal["writer", "stranger", "bot", "ours"]
ResultState = Literal["pending", "passed", "failed", "skipped"]
CiState = Literal["none", "pending", "passed", "failed"]


class Repository(Value, frozen=True):
    forge: str  # Its address, such as https://github.com.
    name: str  # OWNER/NAME

    @property
    def url(self) -> str:
        return f"{self.forge}/{self.name}"


class Blocker(Value, frozen=True):
    number: int | None  # None for an issue of another repository.
    url: str
    open: bool


class Issue(Value, frozen=True):
    number: int
    url: str
    title: str
    body: str
    revision: str  # A digest of that title and body.
    author: str
    standing: Standing
    open: bool
    labels: tuple[str, ...]
    blockers: tuple[Blocker, ...] = ()


class PullRequest(Value, frozen=True):
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    branch: str
    head: str  # The branch's commit. Once merged, the last that it had.
    base: str  # A branch.
    draft: bool = False
    lost_base: bool = False  # Nobody closed it but the forge, when its base was deleted. It cannot be reopened.


class CiResult(Value, frozen=True):
    """The latest of one status or check run. One that is neutral has passed, and one that is skipped is no CI."""

    name: str
    state: ResultState
    description: str = ""
    url: str = ""
    id: str = ""  # Another for each run of it.
    log: str = ""  # The end of it, if it failed, was asked for and can be had.


class Ci(Value, frozen=True):
    commit: str
    results: tuple[CiResult, ...] = ()

    @property
    def state(self) -> CiState:
        """`pending` until all have ended, so that the builder hears of every failure at once."""
        states = {result.state for result in self.results}
        order: tuple[CiState, ...] = ("pending", "failed", "passed")
        return next((state for state in order if state in states), "none")

    @property
    def failed(self) -> tuple[CiResult, ...]:
        return tuple(result for result in self.results if result.state == "failed")


class Comment(Value, frozen=True):
    id: str  # Unique in the repository, across the kinds. An edit does not change it.
    kind: Literal["comment", "review", "inline"]
    url: str
    author: str
    standing: Standing
    text: str  # Only a writer's.
    path: str = ""  # Where an inline one points.
    line: int | None = None
    approval: bool = False  # An approving review, or an inline remark of one.
    settled: bool = False  # Dismissed or resolved on the forge.
    answered: bool = False  # One of ours answers it.

    @property
    def is_feedback(self) -> bool:
        """Whether the builder is to hear it."""
        return self.standing == "writer" and bool(self.text) and not (self.approval or self.settled or self.answered)


class Trouble(Value, frozen=True):
    """Why a forge did not do something, sorted by whose that is to mend.

    - `refused`: the person's, and the text names the remedy.
    - `wait`: nobody's. It is down or limits us. What was asked may have happened all the same.
    - `gone`: the issue or pull request is no longer there.
    - `moved`: the branch is not where we left it, so nothing was pushed.
    """

    kind: Literal["refused", "wait", "gone", "moved"]
    text: str
    seconds: float = 0  # How long to wait, from now.


class ForgeError(Exception):
    def __init__(self, trouble: Trouble) -> None:
        super().__init__(trouble.text)
        self.trouble = trouble
