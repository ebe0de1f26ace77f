"""What is the same on every forge. A dialect fills in the rest."""

import contextlib
import hashlib
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urljoin

from msgspec.structs import replace

from bridge.core import forge_text
from bridge.forge import markup, replies
from bridge.forge.branches import Branches
from bridge.forge.errors import Rejected, refused
from bridge.forge.http import Http
from protocol.forge import (
    Blocker,
    Ci,
    CiResult,
    Comment,
    ForgeError,
    Issue,
    PullRequest,
    Repository,
    ResultState,
    Standing,
    Trouble,
)
from protocol.visible import COLOUR, clip, one_line, safe

Item = TypeVar("Item")

RIGHTS_SECONDS = 300  # How long somebody's right to write is taken as known.
LOG_BYTES = 256 * 1024  # Read, since a runner's clean-up follows the failure.
LOG_CHARACTERS = 32_000  # More than a builder gets, so that the last cut comes after secrets are masked.
TITLE_CHARACTERS = 240  # Both forges take about 255.
_STATES: dict[str, ResultState] = {"pending": "pending", "success": "passed", "warning": "passed", "skipped": "skipped"}
_STAMP = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ")


class Client(ABC):
    blockers_path: str
    scopes: str  # What a token needs, in that forge's words.
    write_paths: tuple[str, ...]  # One for each right that posting needs.

    def __init__(self, repository: Repository, http: Http, branches: Branches) -> None:
        self.repository, self.http, self.branches = repository, http, branches
        self.root = f"/repos/{repository.name}"
        self.rights: dict[str, tuple[float, bool]] = {}
        self.default = ""

    @abstractmethod
    async def pulls_from(self, branch: str) -> list[replies.Pull]:
        """There may be others among them."""

    @abstractmethod
    def branch_of(self, pull: replies.Pull) -> str: ...

    @abstractmethod
    def titled(self, title: str, draft: bool) -> dict[str, object]: ...

    @abstractmethod
    async def remarks(self, number: int, reviews: list[replies.Review]) -> list[replies.Comment]:
        """The inline comments of these reviews."""

    @abstractmethod
    async def log_of(self, commit: str, result: CiResult) -> str: ...

    @abstractmethod
    async def protection_of(self, branch: str) -> str:
        """The rule that would stop our pushes, if the token can see one."""

    @abstractmethod
    async def has_label(self, label: str) -> bool: ...

    async def cautions(self) -> list[str]:
        """What the token cannot do, though a run can do without."""
        return []

    async def has_lost_base(self, number: int) -> bool:
        """Whether the forge itself closed it, when the branch that it was for was deleted."""
        return False

    async def aclose(self) -> None:
        await self.http.client.aclose()

    async def get(self, path: str, kind: type[Item]) -> Item:
        return await self.confirmed(self.http.get(self.root + path, kind))

    async def listed(self, path: str, kind: type[Iterable[Item]], **query: Any) -> list[Item]:
        """All of its pages, or the first `most`."""
        return await self.confirmed(self.http.pages(self.root + path, kind, **query))

    async def confirmed(self, asking: Awaitable[Item]) -> Item:
        """A token that has lost the repository gets 404 too, and then nothing is gone."""
        try:
            return await asking
        except Rejected as rejection:
            if rejection.status == 404:
                await self.about()
            raise

    async def about(self) -> replies.Repository:
        about = await read_repository(self.http, self.repository)
        self.default = about.default_branch
        return about

    async def default_branch(self) -> str:
        return (await self.about()).default_branch

    # People

    async def standing_of(self, written: replies.Written) -> Standing:
        if not written.user or written.original_author:
            return "stranger"
        if written.user.is_bot:
            return "bot"
        login = written.user.login
        if not 0 <= time.time() - self.rights.get(login, (0, False))[0] < RIGHTS_SECONDS:
            self.rights[login] = time.time(), await self.can_write(login)
        return "writer" if self.rights[login][1] else "stranger"

    async def can_write(self, login: str) -> bool:
        path = f"/collaborators/{quote(login, safe='')}/permission"
        found = await unless(self.get(path, replies.Permission), 404)
        return bool(found and found.can_write)

    # Issues

    async def labelled(self, label: str) -> list[replies.Issue]:
        """Gitea ignores a label that it does not know, and both take a comma for a list. So we choose ourselves."""
        query = {"state": "open"} | ({} if "," in label else {"labels": label})
        found = await self.listed("/issues", list[replies.Issue], **query)
        chosen = {issue.number: issue for issue in found if issue.has_label(label) and not issue.pull_request}
        return [chosen[number] for number in sorted(chosen)]

    async def issues(self, label: str) -> list[Issue]:
        return [await self._issue(issue) for issue in await self.labelled(label)]

    async def issue(self, number: int) -> Issue:
        found = await self.get(f"/issues/{number}", replies.Issue)
        if found.pull_request:
            raise refused(f"#{number} is a pull request, and no issue. Give the address of an issue.")
        home = found.html_url.lower().rpartition("/issues/")[0]
        # GitHub answers for a transferred issue with the one in its new home.
        is_here = home.endswith(f"/{self.repository.name.lower()}")
        if not (is_here or home.endswith(f"/{(await self.about()).full_name.lower()}")):
            raise ForgeError(Trouble("gone", f"Issue #{number} has moved to another repository."))
        return await self._issue(found)

    async def _issue(self, issue: replies.Issue) -> Issue:
        title, body = one_line(markup.without_invisible(issue.title)), markup.visible(issue.body or "")
        return Issue(
            number=issue.number,
            url=issue.html_url,
            title=title,
            body=body,
            revision=hashlib.sha256(f"{title}\n{body}".encode()).hexdigest()[:32],
            author=author_of(issue),
            standing=await self.standing_of(issue),
            open=issue.state == "open",
            labels=tuple(label.name for label in issue.labels or ()),
            blockers=await self._blockers(issue),
        )

    async def _blockers(self, issue: replies.Issue) -> tuple[Blocker, ...]:
        if issue.issue_dependencies_summary and not issue.issue_dependencies_summary.total_blocked_by:
            return ()
        # A forge may be too old for them, or have them switched off.
        found = await unless(self.listed(f"/issues/{issue.number}/{self.blockers_path}", list[replies.Issue]), 404)
        home = issue.html_url.rsplit("/", 2)[0]
        return tuple(
            Blocker(
                each.number if each.html_url.rsplit("/", 2)[0] == home else None, each.html_url, each.state == "open"
            )
            for each in found or ()
        )

    # Pull requests

    def pull_from(self, pull: replies.Pull) -> PullRequest:
        return PullRequest(
            number=pull.number,
            url=pull.html_url,
            state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
            branch=self.branch_of(pull),
            head=pull.head.sha,
            base=pull.base.ref,
            draft=pull.draft,
        )

    async def with_cause(self, pull: PullRequest) -> PullRequest:
        may_have = pull.state == "closed" and pull.base != self.default
        return replace(pull, lost_base=may_have and await self.has_lost_base(pull.number))

    async def pulls(self, numbers: Collection[int]) -> dict[int, PullRequest]:
        found = [await unless(self.get(f"/pulls/{number}", replies.Pull), 404, 410) for number in numbers]
        return {pull.number: await self.with_cause(self.pull_from(pull)) for pull in found if pull}

    async def find_pull(self, branch: str) -> PullRequest | None:
        # Anybody can give a branch of their fork the same name.
        own = [self.pull_from(pull) for pull in await self.pulls_from(branch) if pull.head.repo == pull.base.repo]
        from_branch = (pull for pull in own if pull.branch == branch)
        last = max(from_branch, key=lambda pull: (pull.state == "open", pull.number), default=None)
        return last if last and not (await self.with_cause(last)).lost_base else None

    async def open_pull(self, branch: str, base: str, title: str, body: str, *, draft: bool = False) -> PullRequest:
        if found := await self.find_pull(branch):
            return found
        title = clip(forge_text.quiet_plain(one_line(title)), TITLE_CHARACTERS)
        wanted = {"head": branch, "base": base, "body": forge_text.described(body), **self.titled(title, draft)}
        try:
            return self.pull_from(await self.http.write("POST", f"{self.root}/pulls", wanted, replies.Pull))
        except Rejected as rejection:
            if found := await self.find_pull(branch):
                return found
            remedy = "Run it without --draft" if "draft" in str(rejection).lower() else "Check that both are there"
            raise refused(f"No pull request can be opened from {branch} into {base}: {rejection} {remedy}.") from None

    async def edit_pull(self, number: int, *, base: str | None = None, body: str | None = None) -> PullRequest:
        old = (await self.get(f"/pulls/{number}", replies.Pull)).body or ""
        wanted = ({"base": base} if base else {}) | ({"body": forge_text.described(body, old)} if body else {})
        editing = self.http.write("PATCH", f"{self.root}/pulls/{number}", wanted, replies.Pull)
        try:
            return self.pull_from(await self.confirmed(editing))
        except Rejected:
            # Gitea moves a merged parent's child by itself, and refuses us if it has just done so.
            now = self.pull_from(await self.get(f"/pulls/{number}", replies.Pull))
            if not base or (now.base != base and now.state == "open"):
                raise
            return await self.edit_pull(number, body=body) if body else now

    # CI

    async def ci(self, commit: str, *, logs: bool = False) -> Ci:
        results = []
        for result in await self.results_of(commit):
            log = ""
            if logs and result.state == "failed":
                with contextlib.suppress(Rejected):  # It has expired, or is not ours to read.
                    log = await self.log_of(commit, result)
            name, description = (markup.without_invisible(text) for text in (result.name, result.description))
            results.append(replace(result, name=one_line(name), description=description, log=self._end_of(log)))
        return Ci(commit, tuple(sorted(results, key=lambda result: (result.name, result.id))))

    async def results_of(self, commit: str) -> list[CiResult]:
        path = f"/commits/{quote(commit)}/status"
        found = await self.listed(path, replies.Statuses)
        return [
            CiResult(
                name=status.context,
                state=_STATES.get(status.state or status.status, "failed"),
                description=status.description or "",
                url=(status.target_url and urljoin(self.repository.forge, status.target_url)) or "",
                id=f"status-{status.id}",
            )
            for status in found
        ]

    async def job_log(self, job: int | str) -> str:
        url = f"{self.http.api}{self.root}/actions/jobs/{job}/logs"
        return (await self.http.tail(url, LOG_BYTES)).decode(errors="replace")

    def _end_of(self, log: str) -> str:
        """Up to its last error, without the time on each line."""
        log = markup.without_invisible(COLOUR.sub("", _STAMP.sub("", self.http.masked(log))))
        log = log[: log.find("\n", at) + 1 or None] if (at := log.rfind("##[error]")) >= 0 else log
        return safe(log).strip()[-LOG_CHARACTERS:]

    # Comments

    async def comments(self, number: int) -> list[Comment]:
        said = await self.listed(f"/issues/{number}/comments", list[replies.Comment])
        dated = [(each.created_at, await self._comment("comment", each, settled=bool(each.minimized))) for each in said]
        dated += await self._reviews(number)
        found = [comment for _, comment in sorted(dated, key=lambda pair: pair[0])]
        answered = await self._answered(said)
        return [replace(comment, answered=comment.id in answered) for comment in found]

    async def reviews(self, number: int) -> list[replies.Review]:
        found = await self.listed(f"/pulls/{number}/reviews", list[replies.Review])
        return [review for review in found if review.state not in ("PENDING", "REQUEST_REVIEW")]

    async def _reviews(self, number: int) -> list[tuple[datetime, Comment]]:
        reviews = {review.id: review for review in await self.reviews(number)}
        remarks = await self.remarks(number, list(reviews.values())) if reviews else []
        dated = []
        for review in reviews.values():
            approval, dismissed = review.state == "APPROVED", review.dismissed or review.state == "DISMISSED"
            if review.submitted_at:
                comment = await self._comment("review", review, approval=approval, settled=dismissed)
                dated.append((review.submitted_at, comment))
            # A remark whose review is not listed is unsent, or came a moment ago and is read with it next time.
            for remark in (remark for remark in remarks if remark.pull_request_review_id == review.id):
                comment = await self._comment(
                    "inline",
                    remark,
                    path=one_line(remark.path),
                    line=remark.line or remark.original_line,
                    approval=approval,
                    settled=dismissed or bool(remark.resolver),
                )
                dated.append((max(remark.created_at, review.submitted_at or remark.created_at), comment))
        return dated

    async def _comment(
        self, kind: Literal["comment", "review", "inline"], said: replies.Written, **more: Any
    ) -> Comment:
        standing = "ours" if await self._is_ours(said) else await self.standing_of(said)
        text = markup.visible(said.body or "") if standing == "writer" else ""
        return Comment(f"{kind}-{said.id}", kind, said.html_url, author_of(said), standing, text, **more)

    async def _is_ours(self, said: replies.Written) -> bool:
        """A colleague's bridge counts too, or two would answer each other for ever. An app's token posts as a bot."""
        return forge_text.answered_by(said.body or "") is not None and await self.standing_of(said) != "stranger"

    async def _answered(self, said: list[replies.Comment]) -> set[str]:
        ours = [each for each in said if await self._is_ours(each)]
        return {id for each in ours for id in forge_text.answered_by(each.body or "") or ()}

    async def answer(self, number: int, comments: Sequence[str], text: str) -> None:
        path = f"/issues/{number}/comments"
        answered = await self._answered(await self.listed(path, list[replies.Comment]))
        if due := [id for id in comments if id not in answered]:
            body = forge_text.marked(forge_text.quiet(text), due)
            await self.confirmed(self.http.write("POST", self.root + path, {"body": body}, replies.Written))

    # Branches

    async def fetch(self, branch: str) -> str | None:
        return await self.branches.fetch(f"refs/heads/{branch}")

    async def push(self, branch: str, commit: str, *, lease: str | None) -> None:
        await self.refuse_default(branch)
        await self.branches.push(branch, commit, lease)

    async def refuse_default(self, branch: str) -> None:
        if branch == (self.default or await self.default_branch()):
            raise refused(f"{branch} is the default branch, which only a merge of yours changes. Use another branch.")


def author_of(written: replies.Written) -> str:
    return one_line(written.original_author or (written.user.login if written.user else "ghost"))


async def read_repository(http: Http, repository: Repository) -> replies.Repository:
    if about := await unless(http.get(f"/repos/{repository.name}", replies.Repository), 404):
        return about
    raise refused(f"{repository.url} does not exist, or {http.token!r} cannot see it. Check `origin`, and the token.")


async def unless(asking: Awaitable[Item], *statuses: int) -> Item | None:
    """None if the forge answers with one of these."""
    try:
        return await asking
    except Rejected as rejection:
        if rejection.status in statuses:
            return None
        raise
