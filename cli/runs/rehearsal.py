"""A dry run's set-up and checks, run once as a task would run them before its work."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

import anyio

from bridge.core.tasks import check_output
from bridge.core.tasks.jobs import LANES
from bridge.worktree import checks
from bridge.worktree.trees import Trees
from cli.runs.proposal import Proposal
from cli.terminal import layout, output
from protocol.events.tasks import Check
from store.pairs import register


class Tried(NamedTuple):
    check: Check
    result: checks.CheckResult

    def as_data(self) -> dict[str, object]:
        return {"label": self.check.label, "lane": self.check.lane, **result_json(self.result)}

    def lines(self) -> list[str]:
        check, result = self
        end = check_output.end_of(result.output) if result.outcome != "passed" else ""
        name = "The set-up" if check.label == "setup" else f"Check {check.label}"
        return [f"{name}: {result.outcome}, after {output.span(result.seconds)}.", *(layout.quoted(end) if end else ())]


def result_json(result: checks.CheckResult) -> dict[str, object]:
    return {"outcome": result.outcome, "exitCode": result.exit_code, "seconds": result.seconds, "output": result.output}


def run(proposal: Proposal) -> Iterator[Tried]:
    """Those of the first task. A set-up that fails ends it."""
    in_worktree = proposal.terms.kind == "worktree"
    own = next(iter(proposal.all_checks().values()), ())
    chosen = [check for lane in LANES["merge" if in_worktree else "baseline"] for check in own if check.lane == lane]
    if not chosen:
        return
    register(proposal.pair)  # So that the night finds the packages in its caches, and `abg pairs rm` finds those.
    trees = Trees(proposal.pair)
    with worktree(trees, proposal.preview.start) if in_worktree else contextlib.nullcontext("") as tree:
        for check in chosen:
            output.note(f"Running {check.label}: {output.one_line(check.command)}")
            result = anyio.run(checks.run_for, trees, tree, check, proposal.terms.access)
            yield Tried(check, result)
            if check.lane == "setup" and result.outcome != "passed":
                return


@contextlib.contextmanager
def worktree(trees: Trees, commit: str) -> Iterator[str]:
    name = f"dry-run-{os.getpid()}"
    try:
        trees.fresh(name, commit)
        yield name
    finally:
        trees.discard(name)


def stops(proposal: Proposal, tried: list[Tried]) -> Iterator[str]:
    is_backlog = len(proposal.preview.admitted) > 1
    for check, result in (each for each in tried if each.result.outcome != "passed"):
        if check.lane == "setup" or result.outcome == "unavailable":
            yield f"The run would stop at `{check.command}`."
        elif not proposal.terms.red_base and (
            is_backlog or check_output.could_not_run(result.exit_code, result.output)
        ):
            yield f"The run would stop at check {check.label}. If the work is meant to make it pass, add `--red-base`."
