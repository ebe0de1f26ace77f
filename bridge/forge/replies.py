"""As much of the forges' replies as we read. Most have one shape on both."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct


class User(Struct):
    login: str
    id: int = 0
    type: str = ""

    @property
    def is_bot(self) -> bool:
        """Gitea has no such type. Its own users, such as that of Actions, have ids below zero."""
        return self.type == "Bot" or self.id < 0


class Rights(Struct):
    push: bool = False


class Repository(Struct):
    full_name: str
    default_branch: str
    archived: bool = False
    permissions: Rights | None = None


class Permission(Struct):
    permission: str

    @property
    def can_write(self) -> bool:
        return self.permission in ("write", "admin", "owner")


class Label(Struct):
    name: str


class Written(Struct, kw_only=True):
    id: int = 0
    html_url: str = ""
    user: User | None = None
    body: str | None = None
    original_author: str = ""  # Gitea puts what it has migrated under the name of whoever did that.


class Dependencies(Struct):
    total_blocked_by: int


class Issue(Written, kw_only=True):
    number: int
    title: str
    state: str
    labels: list[Label] | None = None
    pull_request: object = None
    issue_dependencies_summary: Dependencies | None = None

    def has_label(self, name: str) -> bool:
        return any(label.name.casefold() == name.casefold() for label in self.labels or ())


class Identified(Struct):
    id: int


class End(Struct):
    ref: str
    sha: str
    label: str | None = None
    repo: Identified | None = None


class Pull(Struct):
    number: int
    html_url: str
    state: str
    head: End
    base: End
    body: str | None = None
    draft: bool = False
    merged_at: str | None = None


class Comment(Written, kw_only=True):
    created_at: datetime
    pull_request_review_id: int | None = None
    path: str = ""
    line: int | None = None
    original_line: int | None = None
    position: int | None = None  # The line on Gitea, and an offset in the diff on GitHub.
    original_position: int | None = None
    resolver: User | None = None
    minimized: object = None


class Review(Written, kw_only=True):
    state: str
    submitted_at: datetime | None = None
    dismissed: bool = False
    comments_count: int = 0


class Status(Struct):
    id: int
    context: str
    state: str = ""
    status: str = ""  # Gitea's name for it.
    description: str | None = None
    target_url: str | None = None


class Statuses(Struct):
    """The `state` beside these is of no use. It is `pending` for none on GitHub, and covers one page on Gitea."""

    statuses: list[Status] | None = None

    def __iter__(self) -> Iterator[Status]:
        return iter(self.statuses or ())


class Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class App(Struct):
    slug: str = ""


class Run(Struct):
    """A check run, a workflow's run, or one of its jobs."""

    id: int
    name: str | None = None
    status: str | None = None
    conclusion: str | None = None
    html_url: str | None = None
    output: Output | None = None
    app: App | None = None


class Runs(Struct):
    check_runs: list[Run] = []
    workflow_runs: list[Run] | None = None
    jobs: list[Run] | None = None

    def __iter__(self) -> Iterator[Run]:
        return iter(self.check_runs or self.workflow_runs or self.jobs or ())
