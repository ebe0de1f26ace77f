"""`abg task drop`."""

from typing import Annotated

import typer

from cli.arguments import selection
from cli.arguments.options import Detach, Json
from cli.commands import run
from cli.runs import branch
from cli.runs.proposal import Proposal
from cli.terminal import output
from protocol import control


def drop(
    tasks: Annotated[list[str], typer.Argument(metavar="ID...")],
    keep_dependants: Annotated[
        bool, typer.Option("--keep-dependants", help="Go on although other tasks build on it.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")] = False,
    detach: Detach = False,
    as_json: Json = False,
) -> int:
    """Rebuild a branch without a merged task. Its spec is not built again, and the old tip is kept under a ref.

    What was merged after it is checked and merged again, and a conflict goes to that task's builder.

    Example: `abg task drop t3`
    """
    order = control.StartRun(drop=tuple(dict.fromkeys(tasks)), keep_dependants=keep_dependants)
    proposal = Proposal(selection.existing_pair(), order)
    if not dry_run:
        return run.run(proposal, detach, as_json)
    reset = proposal.preview.reset
    carried = [carry.commit.id for carry in reset.carries] if reset else []
    text = "\n".join(branch.briefing(proposal)) or f"{proposal.terms.into} would stay as it is."
    output.result(as_json, {"reason": "dry_run", "branch": proposal.terms.into, "carried": carried}, text)
    return 0
