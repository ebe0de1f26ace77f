"""`abg review`."""

import contextlib
import dataclasses
import signal
import time
from functools import partial
from typing import Annotated

import typer
from msgspec.structs import replace

from bridge.core.pair import AGENTS
from bridge.core.state import State
from bridge.core.tasks import crew, earlier_review
from bridge.runtime.replay import state_of
from bridge.system import client, programs
from bridge.views.phrases import listed
from bridge.worktree import baseline, changes
from bridge.worktree.repository import Repository
from bridge.worktree.snapshots import Snapshots
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.launch import launchers
from cli.runs import follow, preflight
from cli.runs.options import WIDER, Choices, takes_choices
from cli.runs.progress import Progress, outside_the_tree
from cli.runs.proposal import Proposal
from cli.runs.result import Conclusion
from cli.terminal import output
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair, register
from store.reader import Log

PANEL = commands.TASKS
SPEC = (
    "There is no spec: the person wants a second opinion on {subject}. Judge them by what they evidently set out to "
    "do. Request changes only for what should stop a merge. Anything smaller is a finding of low severity."
)
MAIN_BRANCHES = ("main", "master")


@takes_choices("check", "to", "reviewer_model", "reviewer_effort", "permissions", *WIDER, "unsandboxed", "rounds")
def command(
    base: Annotated[
        str, typer.Option(metavar="REF", help="Review all that this branch has done since it left REF.")
    ] = "",
    by: Annotated[list[str] | None, typer.Option(metavar="AGENT", help="The reviewer. Repeatable.")] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Have the last review's findings mended, and review again.")
    ] = False,
    *,
    choices: Choices,
    as_json: Json = False,
) -> int:
    """Get a second opinion on your uncommitted changes, or on a branch. It needs no spec.

    Nothing is changed without --fix. Exits 0 if approved, 1 if not, and 3 if it needs you.

    Example: `abg review --base main --by claude --by codex`
    """
    if choices.to and not fix:
        raise Refused("usage", "--to names who mends the findings, so it needs --fix. --by names the reviewer.")
    pair = selection.pair()
    subject = f"the changes since {base}" if base else "the uncommitted changes"
    commit, changed = find_changes(pair, base)
    with Log(pair.log) as log:
        records = log.select(*earlier_review.EVENTS) if fix else ()
        paths = [change.path for change in changed]
        earlier = earlier_review.find(records, commit, paths, partial(edited_since, pair, paths))
    choices = with_crew(state_of(pair), choices, by or [], fix, finders=list(earlier.verdicts))
    item = control.Item(f"Review of {subject}", SPEC.format(subject=subject), ())
    order = choices.order(control.StartRun, items=(item,), no_input=choices.mode != "ask")
    terms = replace(order.terms, kind="fix" if fix else "review", base=commit, mends=tuple(earlier.verdicts.values()))
    proposal = Proposal(pair, replace(order, terms=terms))
    if not fix and (unused := [c.label for c in proposal.state.checks.values() if c.lane != "setup"]):
        proposal.notes.append(
            f"Your registered checks ({listed(unused)}) do not run, as they may write files: use --check."
        )
    preflight.check(proposal)
    launchers.start(pair, unattended=False)
    doing = f"Mending the findings of {earlier.task} in" if earlier.verdicts else "Reviewing"
    output.note(output.one_line(f"{doing} {subject}: {changes.totals(changed)}."))
    preflight.announce(proposal)
    task, reason = see_through(proposal)
    return Conclusion(pair, [task], reason).show(as_json)


def edited_since(pair: Pair, paths: list[str], snapshot: str) -> list[str]:
    """All of the `paths`, if the snapshot has been pruned."""
    store = Snapshots(pair)
    return store.changed_since(pair.cwd, snapshot) if store.has(snapshot) else paths


def see_through(proposal: Proposal) -> tuple[str, str]:
    """Its task, and why it stopped. Nobody wants a review that they walked away from, so that is cancelled."""
    pair, reason = proposal.pair, "interrupted"
    signals = follow.Signals(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    with outside_the_tree(pair, proposal.first_id), Progress(pair) as progress:
        follower = follow.Follower(pair, follow.start(pair, proposal.order).seq)
        try:
            progress.tell_waits(follower.state, follower.tasks)
            reason = follower.follow(progress, signals)
        finally:
            if reason == "interrupted":
                with contextlib.suppress(Refused):  # It may just have ended.
                    client.call(pair, control.CancelTask(follower.tasks[0]))
    return follower.tasks[0], reason


def with_crew(state: State, choices: Choices, by: list[str], fix: bool, finders: list[str]) -> Choices:
    """Where only one of the two agents is installed, fresh sessions of that one do everything.

    Else the `finders` of what is to be mended review it again.
    """
    installed = [name for name in AGENTS if programs.locate(name)]
    if len(installed) == 1:
        return dataclasses.replace(choices, reviewer=by or installed, to=choices.to or (installed[0] if fix else ""))
    by = by or [name for name in finders if name in state.agents and name != choices.to]
    return dataclasses.replace(choices, reviewer=by or ([] if choices.to else [crew.preferred(state, time.time())]))


def find_changes(pair: Pair, base: str) -> tuple[str, list[changes.Change]]:
    """The commit that the review starts from, and the changes since."""
    store = Snapshots(pair)
    repository = Repository(pair.cwd, store.dir)
    register(pair)
    found = baseline.of(store, pair.cwd, base or None)
    if changed := changes.between(store, found.start, found.snapshot):
        return found.commit or "", changed
    if base:
        raise Refused(
            "nothing_to_review", f"Nothing to review: the files are as they were when this branch left {base}."
        )
    head = repository.resolve("HEAD")
    behind = (name for name in MAIN_BRANCHES if head and repository.tip(name) and not repository.contains(name, head))
    hint = ""
    if main := next(behind, None):
        hint = f" `{pair.command(f'review --base {main}')}` reviews this branch."
    elif repository.resolve("HEAD~1"):
        hint = f" `{pair.command('review --base HEAD~1')}` reviews the last commit."
    raise Refused("nothing_to_review", f"Nothing to review: there are no uncommitted changes.{hint}")
