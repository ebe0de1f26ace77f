"""Gitea's dialect."""

import re
from urllib.parse import quote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from bridge.forge import replies
from bridge.forge.client import LOG_BYTES, Client, unless
from protocol.forge import CiResult

PAGE_SIZE = 50
CLOSED_PAGES = 4  # It cannot find pull requests by branch, so we look through those that were closed last.


class Limits(Struct):
    max_response_items: int


class _Team(Struct):
    id: int
    name: str
    permission: str
    units_map: dict[str, str] | None = None

    @property
    def can_write(self) -> bool:
        rights = self.permission, (self.units_map or {}).get("repo.code", "")
        return any(replies.Permission(each).can_write for each in rights)


class _Branch(Struct):
    user_can_push: bool
    effective_branch_protection_name: str = ""


class _Rule(Struct):
    rule_name: str
    enable_push: bool


class Gitea(Client):
    blockers_path = "dependencies"
    scopes = "the scopes write:repository and write:issue"
    write_paths = ("/pulls", "/issues")

    async def can_write(self, login: str) -> bool:
        """Only an admin may ask about others. The assignees are the writers, and every team that may read."""
        if (permitted := await unless(super().can_write(login), 403)) is not None:
            return permitted
        if not any(user.login == login for user in await self.get("/assignees", list[replies.User])):
            return False
        teams = await self.teams()
        if all(team.can_write for team in teams):
            return True
        for team in (team for team in teams if team.can_write):
            if await unless(self.http.get(f"/teams/{team.id}/members/{quote(login)}", replies.User), 403, 404):
                return True
        return False

    async def teams(self) -> list[_Team]:
        return await unless(self.get("/teams", list[_Team]), 405) or []  # 405 for a person's repository.

    async def cautions(self) -> list[str]:
        readers = [team.name for team in await self.teams() if not team.can_write]
        if not readers or await self.rules() is not None:
            return []
        return [
            f"The team {readers[0]} may only read, and Gitea tells only an admin who may write. So only the token's "
            "account and its own teams count as writers, if it has the scope read:organization. Make that account "
            "an admin of the repository to have every writer heard."
        ]

    async def has_label(self, label: str) -> bool:
        """It may be the organisation's, which takes another scope to list."""
        owner = self.repository.name.partition("/")[0]
        labels = await self.listed("/labels", list[replies.Label])
        labels += await unless(self.http.pages(f"/orgs/{owner}/labels", list[replies.Label]), 403, 404) or []
        return any(each.name.casefold() == label.casefold() for each in labels) or bool(await self.labelled(label))

    async def pulls_from(self, branch: str) -> list[replies.Pull]:
        open_ones = await self.listed("/pulls", list[replies.Pull], state="open")
        closed = await self.listed("/pulls", list[replies.Pull], most=CLOSED_PAGES, state="closed", sort="recentupdate")
        return [*open_ones, *closed]

    def branch_of(self, pull: replies.Pull) -> str:
        return pull.head.label or pull.head.ref  # Once the branch is deleted, only the label names it.

    def titled(self, title: str, draft: bool) -> dict[str, object]:
        return {"title": f"WIP: {title}" if draft else title}

    async def reviews(self, number: int) -> list[replies.Review]:
        """A second request for changes dismisses the same person's first, though both are meant."""
        found = await super().reviews(number)
        standing = {
            each.user.login for each in found if each.user and each.state == "REQUEST_CHANGES" and not each.dismissed
        }
        return [replace(each, dismissed=False) if each.user and each.user.login in standing else each for each in found]

    async def remarks(self, number: int, reviews: list[replies.Review]) -> list[replies.Comment]:
        found: list[replies.Comment] = []
        for review in (review for review in reviews if review.comments_count):
            path = f"/pulls/{number}/reviews/{review.id}/comments"
            found += await unless(self.get(path, list[replies.Comment]), 404) or []
        return [replace(each, line=each.position or each.original_position or None) for each in found]

    async def log_of(self, commit: str, result: CiResult) -> str:
        """A status of Actions links a job's page. Only an owner may look up its id, but a public one needs none."""
        if not (page := re.search(r"/actions/runs/\d+/jobs/\d+$", urlsplit(result.url).path)):
            return ""
        if not urlsplit(result.url).path.endswith(f"/{self.repository.name}{page[0]}"):
            return ""
        for run in await unless(self.listed("/actions/runs", replies.Runs, head_sha=commit), 403, 404) or ():
            for job in await self.listed(f"/actions/runs/{run.id}/jobs", replies.Runs):
                if (job.html_url or "").endswith(page[0]):
                    return await self.job_log(job.id)
        return (await self.http.tail(f"{self.repository.url}{page[0]}/logs", LOG_BYTES)).decode(errors="replace")

    async def rules(self) -> list[_Rule] | None:
        """None unless the token is an admin's."""
        return await unless(self.get("/branch_protections", list[_Rule]), 403)

    async def protection_of(self, branch: str) -> str:
        if found := await unless(self.get(f"/branches/{quote(branch)}", _Branch), 404):
            return "" if found.user_can_push else f"the rule {found.effective_branch_protection_name}"
        rule = next((rule for rule in await self.rules() or () if _matches(rule.rule_name, branch)), None)
        return f"the rule {rule.rule_name}" if rule and not rule.enable_push else ""


def _matches(pattern: str, branch: str) -> bool:
    wild = {"**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*?|\?)", pattern)
    return bool(re.fullmatch("".join(wild.get(part) or re.escape(part) for part in parts), branch))
