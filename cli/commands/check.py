"""`abg check`."""

from enum import StrEnum
from typing import Annotated

import anyio
import typer

from bridge.admin import lifecycle
from bridge.runtime.replay import state_of
from bridge.worktree import checks
from bridge.worktree.trees import Trees
from cli import commands
from cli.arguments import selection, task_input
from cli.arguments.options import Json
from cli.runs import rehearsal, rights
from cli.runs.options import WIDER, Choices, takes_choices
from cli.terminal import output
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import Access
from protocol.events.tasks import Check
from store.pairs import Pair

PANEL = commands.TASKS
# No check that a review waits for takes longer than a day.
LONGEST_SECONDS = 86400
app = typer.Typer(help="Commands that must pass before a task is reviewed.")


class Lane(StrEnum):
    setup = "setup"
    static = "static"
    behavior = "behavior"


@app.command()
def add(
    label: Annotated[str, typer.Argument(metavar="LABEL")],
    command: Annotated[str, typer.Argument(metavar="COMMAND", help="A shell line, in quotes.")],
    lane: Annotated[
        Lane, typer.Option(help="Setup prepares each worktree. Static checks run before the others.")
    ] = Lane.behavior,
    timeout: Annotated[float, typer.Option(metavar="S", help="Stop it after this many seconds.")] = 600,
    unsandboxed: task_input.Unsandboxed = False,
    as_json: Json = False,
) -> None:
    """Register a check for the tasks that start from now on, or replace the one with this label.

    Example: `abg check add lint 'ruff check .' --lane static`
    """
    if not 0 < timeout <= LONGEST_SECONDS:
        raise Refused("bad_check", f"--timeout needs a number of seconds above 0 and up to {LONGEST_SECONDS}.")
    check = task_input.checked(Check(label, command, lane.value, timeout, unsandboxed))
    lifecycle.ask(selection.pair(), control.AddCheck(check))
    output.result(as_json, {"check": check}, describe(check))


def describe(check: Check) -> str:
    place = "UNSANDBOXED" if check.unsandboxed else "sandboxed"
    return f"{check.label} ({check.lane}, {check.timeout_seconds:g} s, {place}): {output.one_line(check.command)}"


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the registered checks.

    Example: `abg check list`
    """
    pair = selection.pair()
    registered = list(state_of(pair).checks.values())
    output.listing(as_json, {"checks": registered}, map(describe, registered), none_yet(pair))


def none_yet(pair: Pair) -> str:
    return f"No checks yet: `{pair.command('check add LABEL COMMAND')}` registers one."


@app.command()
@takes_choices(*WIDER)
def run(
    label: Annotated[str, typer.Argument(metavar="[LABEL]", show_default=False)] = "",
    *,
    choices: Choices,
    as_json: Json = False,
) -> None:
    """Run the checks, or one, here and now as a task would. It exits 1 unless all pass.

    Example: `abg check run tests`
    """
    pair = selection.pair()
    chosen = checks.chosen(list(state_of(pair).checks.values()), label)
    if not chosen:
        raise Refused("unknown_check", none_yet(pair))
    access = choices.widened(Access("sandbox"))
    for line in rights.withheld(access):
        output.note(output.one_line(line))
    runs = []
    for check in chosen:
        output.note(f"Running {describe(check)}")
        result = anyio.run(checks.run_for, Trees(pair), "", check, access)
        runs.append({"label": check.label, **rehearsal.result_json(result)})
        if not as_json:
            verdict = f"{check.label}: {result.outcome} ({result.seconds:.1f} s)"
            output.say(f"{result.output.rstrip()}\n{verdict}".lstrip("\n"))
    passed = all(run["outcome"] == "passed" for run in runs)
    if as_json:
        output.emit_json({"ok": passed, "runs": runs})
    if not passed:
        raise typer.Exit(1)


@app.command()
def rm(label: Annotated[str, typer.Argument(metavar="LABEL")], as_json: Json = False) -> None:
    """Remove a check. Tasks that have started keep it.

    Example: `abg check rm tests`
    """
    lifecycle.ask(selection.existing_pair(), control.RemoveCheck(label))
    output.result(as_json, {"label": label}, f"Removed {label}.")
