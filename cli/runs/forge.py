"""What an order needs of the forge before it can be previewed. Only `--issues`, `--pr` or an issue's URL loads this."""

import os
import re
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import anyio
from msgspec.structs import replace

import protocol.forge
from bridge.core.admission import resets
from bridge.core.admission.facts import History
from bridge.core.pulls import landing
from bridge.core.pulls.issues import Offer
from bridge.core.pulls.orders import sort_out
from bridge.core.state import State
from bridge.forge import Forge, origin, preflight
from bridge.forge.connection import connect
from bridge.specs import offers as reader
from bridge.specs.backlog import Backlog, Item
from bridge.specs.model import check_count
from bridge.worktree import stacking
from bridge.worktree.repository import Repository
from cli.runs.options import ForgeChoices
from protocol import control
from protocol.errors import Refused
from protocol.forge import ForgeError
from store.pairs import Pair


class Found(NamedTuple):
    order: control.Order
    offers: list[Offer]
    notes: list[str]


def with_issues(
    state: State, history: History, order: control.Order, offers: list[Offer]
) -> tuple[control.Order, Backlog]:
    """The order with an item for each issue that can be built now, and how those were read."""
    taken = sort_out(state, history, offers, for_pulls=bool(order.terms.pr))
    items = [replace(item, after=(*item.after, *order.after)) for item in taken.items]
    by_name = {offer.name: offer for offer in offers}
    read = tuple(as_read(by_name[item.name], item.after) for item in items)
    held = tuple(f"{by_name[name].ref.url} is left out for now. {reason}" for name, reason in taken.held.items())
    order = replace(order, items=(*order.items, *items), tasks=(*order.tasks, *taken.tasks))
    return replace(order, terms=replace(order.terms, kind="worktree")), Backlog(order.backlog, read, (), held)


def as_read(offer: Offer, after: tuple[str, ...]) -> Item:
    return Item(offer.name, offer.ref.url, offer.title, offer.spec, offer.criteria, after, "issue", offer.warnings)


def ask(pair: Pair, state: State, order: control.Order, asked: ForgeChoices, urls: Sequence[str]) -> Found:
    """It changes nothing on the forge, and here only fetches."""
    try:
        return anyio.run(gather, pair, state, order, asked, urls)
    except ForgeError as error:
        raise Refused("forge_down" if error.trouble.kind == "wait" else "forge", error.trouble.text) from None


async def gather(pair: Pair, state: State, order: control.Order, asked: ForgeChoices, urls: Sequence[str]) -> Found:
    forge = await connect(pair.cwd, os.environ)
    try:
        named = tuple(dict.fromkeys(number_of(forge, url) for url in urls))
        base = (order.terms.base.removeprefix("origin/") or await forge.default_branch()) if asked.pr else None
        into = order.terms.into
        pull = state.forge.pull_for(into)
        branch = (pull.branch if pull else landing.next_branch(state, into)) if into else "abg/t1-task"
        labels = [asked.label] if asked.label else []
        notes = await preflight.check(forge, labels, [branch] if asked.pr else [], base=base, writes=asked.pr)
        found = {issue.number: issue for issue in (await forge.issues(asked.label) if asked.label else ())}
        found |= {number: await forge.issue(number) for number in named}
        notes += [f"Issue {issue.url} is closed, so it is left out." for issue in found.values() if not issue.open]
        check_count(len(offers := reader.offers([issue for issue in found.values() if issue.open])))
        numbers = tuple(offer.ref.number for offer in offers)
        watching = control.Watching(
            await as_logged(pair, state, forge), numbers, named=named, label=asked.label, endless=asked.watch
        )
        order = replace(order, forge=watching, backlog=backlog_name(asked.label, named))
        if base:
            order = await with_base(pair, forge, order, base, notes)
            order = replace(order, terms=replace(order.terms, draft=asked.draft))
            if pull and pull.request:
                await check_open(forge, pull.request.number)
            if into:
                await check_branch(pair, state, forge, order, branch)
        return Found(order, offers, notes)
    finally:
        await forge.aclose()


async def as_logged(pair: Pair, state: State, forge: Forge) -> protocol.forge.Repository:
    """One that has been renamed keeps its old name here, or all that it has had would be built again."""
    if (known := state.forge.repository) is None or known == forge.repository or known.forge != forge.repository.forge:
        return forge.repository
    try:
        await (old := await connect(pair.cwd, os.environ, expected=known)).aclose()
    except ForgeError as error:
        if error.trouble.kind == "wait":
            raise
        return forge.repository
    return known if old.repository == forge.repository else forge.repository


def number_of(forge: Forge, url: str) -> int:
    if (number := origin.issue_number(url, forge.repository)) is None:
        raise Refused("forge", f"{url} is no issue of {forge.repository.url}, which is this project's origin.")
    return number


def backlog_name(label: str, named: Sequence[int]) -> str:
    if label:
        return re.sub(r"\W+", "-", label).strip("-") or "issues"
    return f"issue-{named[0]}" if named else ""


async def with_base(pair: Pair, forge: Forge, order: control.Order, base: str, notes: list[str]) -> control.Order:
    """The work starts from the forge's branch, so no commit that is only here comes along."""
    if order.terms.into == base:
        raise Refused("bad_branch", f"--into {base} is the branch that the pull request is for. Give another name.")
    if (tip := await forge.fetch(base)) is None:
        raise Refused("bad_base", f"With --pr, --base names a branch on the forge, and {base} is none. Push it first.")
    repository = Repository(pair.cwd, tempfile.gettempdir())
    if (head := repository.resolve("HEAD")) and repository.merge_base(head, tip) != head:
        notes.append(
            f"Your checkout has commits that {base} on the forge lacks. The pull requests are built without them."
        )
    return replace(order, terms=replace(order.terms, kind="worktree", pr=base, base=tip))


async def check_open(forge: Forge, number: int) -> None:
    """The forge is asked, since the log may be a day behind."""
    if (request := (await forge.pulls([number])).get(number)) and request.state == "closed":
        raise Refused("bad_branch", f"{request.url} is closed. Reopen it there, or give --into another name.")


async def check_branch(pair: Pair, state: State, forge: Forge, order: control.Order, branch: str) -> None:
    into, repository = order.terms.into, Repository(pair.cwd, tempfile.gettempdir())
    if not state.forge.pull_for(into) and (other := await forge.find_pull(branch)):
        raise Refused("bad_branch", f"{other.url} is from {branch}, and is not this pair's. Give --into another name.")
    if (tip := repository.tip(into)) and not resets.tasks_for(state, into):  # Or else each is stopped at its merge.
        known = (*landing.publishable(state, into, order.terms.base), await forge.fetch(branch))
        stacking.check_published(repository, into, tip, filter(None, known))
