"""The dialect of github.com and GitHub Enterprise."""

from collections.abc import Collection
from datetime import datetime
from urllib.parse import quote

from msgspec import Struct

from bridge.forge import markup, replies
from bridge.forge.client import Client, unless
from protocol.forge import CiResult, PullRequest, ResultState
from protocol.visible import clip

WRITE_GAP_SECONDS = 1  # GitHub asks for this.
DESCRIPTION_CHARACTERS = 1000
AT_ONCE_SECONDS = 5  # Between what somebody does and what GitHub makes of that.
_STOPPING_RULES = (
    "creation",
    "update",
    "pull_request",
    "required_status_checks",
    "merge_queue",
    "required_deployments",
)


class _Protection(Struct):
    enabled: bool = False


class _Branch(Struct):
    protection: _Protection


class _Rule(Struct):
    type: str


class _Event(Struct):
    event: str
    created_at: datetime


class _Annotation(Struct):
    path: str
    start_line: int
    message: str | None = None


class GitHub(Client):
    blockers_path = "dependencies/blocked_by"
    scopes = "the scope repo, or to write Contents and Pull requests and to read Issues, Commit statuses and Actions"
    write_paths = ("/pulls",)
    sees_check_runs = True  # A fine-grained token does not, in a private repository.

    async def has_label(self, label: str) -> bool:
        return bool(await unless(self.get(f"/labels/{quote(label, safe='')}", replies.Label), 404))

    async def pulls(self, numbers: Collection[int]) -> dict[int, PullRequest]:
        """Each holds its whole repository, so any push or star changes the ETags of all. One list costs one request."""
        newest = await self.listed("/pulls", list[replies.Pull], most=1, state="open") if len(numbers) > 1 else []
        found = {pull.number: self.pull_from(pull) for pull in newest if pull.number in numbers}
        return found | await super().pulls([number for number in numbers if number not in found])

    async def pulls_from(self, branch: str) -> list[replies.Pull]:
        owner = self.repository.name.partition("/")[0]
        return await self.listed("/pulls", list[replies.Pull], state="all", head=f"{owner}:{branch}")

    async def has_lost_base(self, number: int) -> bool:
        """`gh pr merge --delete-branch` does that to the children of what it merges."""
        events = await self.listed(f"/issues/{number}/events", list[_Event])
        last = {each.event: each.created_at.timestamp() for each in events}
        return "closed" in last and abs(last["closed"] - last.get("base_ref_deleted", 0)) <= AT_ONCE_SECONDS

    def branch_of(self, pull: replies.Pull) -> str:
        return pull.head.ref

    def titled(self, title: str, draft: bool) -> dict[str, object]:
        return {"title": title, "draft": draft}

    async def remarks(self, number: int, reviews: list[replies.Review]) -> list[replies.Comment]:
        return await self.listed(f"/pulls/{number}/comments", list[replies.Comment])

    async def protection_of(self, branch: str) -> str:
        rules = await unless(self.listed(f"/rules/branches/{quote(branch)}", list[_Rule]), 403, 404) or []
        if stopping := [rule.type for rule in rules if rule.type in _STOPPING_RULES]:
            return f"a ruleset ({', '.join(stopping)})"
        found = await unless(self.get(f"/branches/{quote(branch)}", _Branch), 404)
        return "a protection rule" if found and found.protection.enabled else ""

    async def cautions(self) -> list[str]:
        if self.sees_check_runs:
            return []
        return ["The token cannot read check runs, so only statuses and Actions count as CI. A classic one can."]

    async def runs(self, path: str, **query: str) -> list[replies.Run]:
        return await self.listed(path, replies.Runs, **query)

    async def results_of(self, commit: str) -> list[CiResult]:
        results = await super().results_of(commit)
        checks = await unless(self.runs(f"/commits/{commit}/check-runs"), 403) if self.sees_check_runs else None
        self.sees_check_runs = checks is not None
        if checks is None:
            workflows = await self.runs("/actions/runs", head_sha=commit)
            jobs = [job for workflow in workflows for job in await self.runs(f"/actions/runs/{workflow.id}/jobs")]
            results += [_result("job", job) for job in _current(jobs)]
        else:
            results += [_result("job" if run.app == _ACTIONS else "check", run) for run in _current(checks)]
            if any(result.state == "pending" for result in results):
                return results
            workflows = await unless(self.runs("/actions/runs", head_sha=commit), 403, 404) or []
        # A workflow has no check run while it is queued, between two jobs, or if its file is faulty.
        has_failed = any(result.state == "failed" and result.id.startswith("job-") for result in results)
        whole = (_result("workflow", workflow) for workflow in _current(workflows))
        return results + [
            each for each in whole if each.state == "pending" or (each.state == "failed" and not has_failed)
        ]

    async def log_of(self, commit: str, result: CiResult) -> str:
        kind, _, id = result.id.partition("-")
        if kind != "check":
            return await self.job_log(id) if kind == "job" else ""
        output = (await self.get(f"/check-runs/{id}", replies.Run)).output or replies.Output()
        notes = await self.listed(f"/check-runs/{id}/annotations", list[_Annotation], most=1)
        lines = (f"{note.path}:{note.start_line}: {note.message or ''}" for note in notes)
        return "\n".join([markup.visible(output.text or ""), *lines])


_ACTIONS = replies.App("github-actions")
_ENDINGS: dict[str | None, ResultState] = {"success": "passed", "neutral": "passed", "skipped": "skipped"}


def _current(runs: list[replies.Run]) -> list[replies.Run]:
    """Two workflows may give a job the same name, so a later run replaces only one that was cut short."""
    latest = {run.name: run.id for run in sorted(runs, key=lambda run: run.id)}
    return [run for run in runs if run.conclusion not in ("cancelled", "stale") or run.id == latest[run.name]]


def _result(kind: str, run: replies.Run) -> CiResult:
    state: ResultState = _ENDINGS.get(run.conclusion, "failed") if run.status == "completed" else "pending"
    output = run.output or replies.Output()
    ending = run.conclusion if state == "failed" and run.conclusion != "failure" else None
    description = ": ".join(filter(None, [ending, output.title, markup.visible(output.summary or "")]))
    name = run.name or kind
    return CiResult(name, state, clip(description, DESCRIPTION_CHARACTERS), run.html_url or "", f"{kind}-{run.id}")
