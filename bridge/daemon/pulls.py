"""Makes the pushes and posts that the core says are due, and looks at the forge. One call at a time, as forges ask.

Pushes come before looks, so a look never takes a push of ours that a crash hid for somebody else's commit.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Literal

import anyio
from msgspec.structs import replace

from bridge.core.pulls import effects, issues, looks, stacks, standing
from bridge.core.pulls.state import Pull, Watch
from bridge.core.tasks import check_output
from bridge.forge import Forge
from bridge.runtime.engine import RECOVERY_SECONDS, Engine
from bridge.specs import offers as reader
from bridge.views import pull_text
from bridge.worktree.own_paths import without_own_paths
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.forge import Ci, ForgeError, Issue, PullRequest, Repository

# Of a failed job's log: enough for the error above a runner's last steps.
LOG_LINES, LOG_CHARACTERS = 150, 12_000
# A forge may still be at work on the last daemon's post, and would not show it yet.
IN_FLIGHT_SECONDS = 10


class Pulls:
    def __init__(self, engine: Engine, connect: Callable[[Repository], Awaitable[Forge]]) -> None:
        self.engine, self.connect = engine, connect
        self.forge: Forge | None = None
        self.repository: Repository | None = None  # As the log names it. It may have been renamed since.
        self.changed = anyio.Event()
        self.verdicts: dict[str, Ci] = {}  # Of one look, in which most pull requests share their base.
        self.looked_at = self.failed_at = self.pause_seconds = 0.0
        engine.on_commit.append(self.take)

    def take(self, records: list[Record]) -> None:
        if self.engine.state.forge.trouble is None:  # The person has had it tried again.
            self.pause_seconds = 0
        self.changed.set()

    def seconds_until(self, since: float, seconds: float) -> float:
        """By the wall clock, which runs on while a laptop sleeps. One that went back prolongs no wait."""
        now = self.engine.clock()
        return max(since + seconds - now, 0) if since <= now else 0

    async def run(self) -> None:
        state = self.engine.state
        if any(pull.posts.intended for pull in state.forge.pulls.values()):
            await anyio.sleep(min(IN_FLIGHT_SECONDS, state.settings.forge_seconds))
        while True:
            self.changed, state = anyio.Event(), self.engine.state
            if not (seconds := self.seconds_until(self.failed_at, self.pause_seconds)):
                try:
                    if await self.step():
                        continue
                except Refused:  # The log cannot be written.
                    await anyio.sleep(RECOVERY_SECONDS)
                    continue
                seconds = self.seconds_until(self.looked_at, state.settings.forge_seconds)
            is_needed = self.pause_seconds or self.engine.state.watches
            with anyio.move_on_after(min(seconds, state.settings.forge_seconds) if is_needed else None):
                await self.changed.wait()

    async def step(self) -> bool:
        """Return whether there was anything to do."""
        state = self.engine.state
        is_time = not self.seconds_until(self.looked_at, state.settings.forge_seconds)
        effect = next(effects.due(state), None)
        pulls = [pull for pull in effects.to_look_at(state) if is_time or effects.wants_look(state, pull)]
        watches = [watch for watch in self.engine.state.watches if is_time or watch.unseen]
        if is_time and not effect:
            self.looked_at = self.engine.clock()
        if not (effect or pulls or watches):
            return False
        try:
            forge = await self.connection()
            await (self.make(forge, effect) if effect else self.look(forge, pulls, watches))
        except ForgeError as error:
            await self.fail(error)
        else:
            self.pause_seconds = 0
            if self.engine.state.forge.trouble:
                await self.engine.ask(effects.Recover())
        return True

    async def connection(self) -> Forge:
        repository = self.engine.state.forge.repository
        assert repository
        if self.forge is None or self.repository != repository:
            await self.hang_up()
            self.forge, self.repository = await self.connect(repository), repository
        return self.forge

    async def hang_up(self) -> None:
        if forge := self.forge:
            self.forge = None
            await forge.aclose()

    async def fail(self, error: ForgeError) -> None:
        await self.engine.ask(effects.Fail(error.trouble))
        if error.trouble.kind != "wait":
            await self.hang_up()  # The next connection may have a better token.
        seconds = error.trouble.seconds or standing.retry_seconds(self.engine.state)
        self.failed_at, self.pause_seconds, self.looked_at = self.engine.clock(), seconds, 0

    # Pushes and posts.

    async def make(self, forge: Forge, effect: effects.Effect) -> None:
        found = await forge.pulls(effect.needs_open) if effect.needs_open else {}
        if over := [n for n in effect.needs_open if n not in found or found[n].state != "open"]:
            known = self.engine.state.forge
            ended = [pull for pull in known.pulls.values() if pull.request and pull.request.number in over]
            # A parent's merge may be the cause.
            await self.look(forge, [*(other for pull in ended for other in stacks.beneath(known, pull)), *ended], [])
        # The answer comes after the commit, so the intent is on disk.
        elif await self.engine.ask(effects.Begin(effect)):
            try:
                await self.engine.ask(await self.carry_out(forge, effect))
            except ForgeError as error:
                if error.trouble.kind == "wait":
                    raise
                await self.engine.ask(effects.Fail(error.trouble, effect.pull))
                await self.hang_up()

    async def carry_out(self, forge: Forge, effect: effects.Effect) -> effects.Conclude:
        match effect:
            case effects.Push():
                return effects.Conclude(effect, overtaken_by=await self.push(forge, effect))
            case effects.Open():
                body = await self.body(effect)
                opened = await forge.open_pull(effect.pull, effect.base, effect.title, body, draft=effect.draft)
                return effects.Conclude(effect, opened=opened)
            case effects.Describe():
                base = effect.base if effect.moves else None
                await forge.edit_pull(effect.number, base=base, body=await self.body(effect))
            case effects.Answer():
                text = pull_text.answer(effect, [self.engine.log.event(seq) for seq in effect.owed.reports])
                await forge.answer(effect.number, list(effect.owed.comments), without_own_paths(self.engine.pair, text))
        return effects.Conclude(effect)

    async def push(self, forge: Forge, push: effects.Push) -> str:
        """Return the commit that somebody has pushed first, if anybody has."""
        try:
            await forge.push(push.pull, push.commit, lease=push.lease)
        except ForgeError as error:
            if error.trouble.kind == "moved" and (head := await forge.fetch(push.pull)) and head != push.lease:
                return head
            raise
        return ""

    async def body(self, effect: effects.Effect) -> str:
        async with self.engine.reading() as log:
            records = [record async for record in log.select(*pull_text.KINDS)]
        text = pull_text.body(self.engine.state.forge, effect.pull, reversed(records))
        return without_own_paths(self.engine.pair, text)

    # Looks.

    async def look(self, forge: Forge, pulls: list[Pull], watches: list[Watch]) -> None:
        """The issues are read first and told last, so one that a merge has closed is known to be merged."""
        self.verdicts = {}
        sightings = [await self.read_issues(forge, watch) for watch in watches]
        requests = {pull.branch: pull.request for pull in pulls if pull.request}
        found = await forge.pulls([request.number for request in requests.values()]) if requests else {}
        for branch, last in requests.items():
            request = found.get(last.number) or replace(last, state="closed")
            await self.engine.ask(await self.read_pull(forge, self.engine.state.forge.pulls[branch], request))
        for watch, sighting in zip(watches, sightings, strict=True):
            base, state = watch.order.terms.pr, self.engine.state
            is_new = base and any(issues.may_start(state, offer) for offer in sighting.offers)
            await self.engine.ask(replace(sighting, tip=await forge.fetch(base) or "") if is_new else sighting)

    async def read_pull(self, forge: Forge, pull: Pull, request: PullRequest) -> looks.SeePull:
        if request.state != "open":
            is_news = request.state == "merged" and pull.state != "merged"
            return looks.SeePull(pull.branch, request, tip=(is_news and await forge.fetch(pull.target)) or "")
        # A pull request may lag behind its branch. And no ref keeps another's commit here from one night to the next.
        if request.head != pull.head or (pull.unseen and pull.has_others):
            request = replace(request, head=await forge.fetch(pull.branch) or pull.head or request.head)
        ci = await self.ci_of(forge, request.head)
        if ci.state == "failed":
            tip = None if pull.footing.on else await forge.fetch(pull.target)  # CI may run on a merge with this.
        else:
            # It shows which checks to expect.
            tip = self.engine.state.forge.bases.get(pull.target, pull.footing).commit
        beneath = [await self.ci_of(forge, commit) for commit in dict.fromkeys((pull.footing.commit, tip)) if commit]
        if ci.state == "failed" and looks.may_be_told(pull, ci, beneath):
            ci = await self.with_logs(forge, ci)
        numbers = filter(None, (pull.posts.replaces, request.number))
        said = [comment for number in numbers for comment in await forge.comments(number)]
        return looks.SeePull(pull.branch, request, ci, tuple(beneath), tuple(each for each in said if each.is_feedback))

    async def ci_of(self, forge: Forge, commit: str) -> Ci:
        if commit not in self.verdicts:
            self.verdicts[commit] = await forge.ci(commit)
        return self.verdicts[commit]

    async def with_logs(self, forge: Forge, ci: Ci) -> Ci:
        """Masked before they are cut, since half of a secret would not be known for one."""
        whole = self.engine.screen(await forge.ci(ci.commit, logs=True))
        ends = (replace(each, log=check_output.end_of(each.log, LOG_LINES, LOG_CHARACTERS)) for each in whole.results)
        return replace(ci, results=tuple(ends))

    async def read_issues(self, forge: Forge, watch: Watch) -> issues.SeeIssues:
        order = watch.order
        found = {issue.number: issue for issue in (await forge.issues(order.label) if order.label else ())}
        withdrawn: list[tuple[int, Literal["closed", "unlabelled"]]] = []
        async for known, issue in self.unlisted(forge, watch, found):
            if issue and issue.open and (known in order.named or order.label in issue.labels):
                found[known] = issue
            elif known in self.engine.state.forge.issues:
                withdrawn.append((known, "unlabelled" if issue and issue.open else "closed"))
        return issues.SeeIssues(order.run, tuple(reader.offers(found.values())), tuple(withdrawn))

    async def unlisted(
        self, forge: Forge, watch: Watch, listed: dict[int, Issue]
    ) -> AsyncIterator[tuple[int, Issue | None]]:
        """Each is asked for by itself, since a list that changes between its pages may skip one."""
        for number in [number for number in issues.numbers(self.engine.state, watch.order) if number not in listed]:
            try:
                yield number, await forge.issue(number)
            except ForgeError as error:
                if error.trouble.kind != "gone":
                    raise
                yield number, None
