"""`abg task`."""

import os
import time
from typing import Annotated, Any

import typer

from bridge.admin import lifecycle
from bridge.core.state import CLAUDE, State
from bridge.runtime.replay import replay
from bridge.specs.backlog import read_backlog
from bridge.system import client
from bridge.views import status
from bridge.views.task_work import TaskWork
from bridge.views.tasks import TaskView, seconds_left, task_views
from cli import commands, output, selection, spec_view, task_files, task_input, task_view
from cli.options import Json
from cli.task_input import Checks, DryRun, Rounds, Split, To, Tokens, Turns, Unsandboxed
from protocol import control
from protocol.errors import Refused
from protocol.events.tasks import Limits
from store.pairs import Pair
from store.reader import Log

PANEL = commands.TASKS
app = typer.Typer(help="Work that one agent builds and the other reviews.")
Id = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
def add(
    source: Annotated[str, typer.Argument(metavar="FILE", help="A spec, its text, or - for standard input.")],
    to: To = None,
    check: Checks = None,
    unsandboxed: Unsandboxed = False,
    tokens: Tokens = None,
    turns: Turns = None,
    rounds: Rounds = None,
    split: Split = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Record a task. With --to, start it too.

    Example: `abg task add spec.md --to codex`
    """
    checks, pair = task_input.parse_checks(check), selection.pair()
    if dry_run:
        preview(pair, source, split, as_json)
        return
    if split:
        raise Refused("bad_backlog", "A backlog cannot be recorded yet. With --dry-run, --split shows how it is read.")
    text, spec = task_input.read(source)
    lifecycle.start(pair)
    task = task_input.record(pair, text, spec, checks, unsandboxed, Limits(tokens, turns, rounds))
    if to:
        lifecycle.ask(pair, control.StartTask(task, to.value, unsandboxed=unsandboxed))
    if as_json:
        output.emit_json(spec_view.spec_json(spec, task))
        return
    output.say("\n".join([f"Task {task}: {output.one_line(spec.title)}", *spec_view.criteria(spec)]))
    spec_view.tell(spec)
    output.note(started(pair, task) if to else f"Recorded. `{pair.command(f'run {task}')}` has it built and reviewed.")


def preview(pair: Pair, source: str, split: bool, as_json: bool) -> None:
    if split or os.path.isdir(source):
        backlog = read_backlog([source], split=split, known=[view["id"] for view in read_views(pair)[1]])
        if as_json:
            output.emit_json(spec_view.backlog_json(backlog))
            return
        spec_view.show_backlog(backlog)
    else:
        _, spec = task_input.read(source)
        if as_json:
            output.emit_json(spec_view.spec_json(spec, None))
            return
        spec_view.show_spec(spec)
    output.note("Nothing was recorded.")


@app.command()
def start(
    task: Id,
    to: To = None,
    check: Checks = None,
    unsandboxed: Unsandboxed = False,
    tokens: Tokens = None,
    turns: Turns = None,
    rounds: Rounds = None,
    as_json: Json = False,
) -> None:
    """Start a recorded task in the agents' terminals, or change the limits of one that has begun.

    Example: `abg task start t1 --to claude`
    """
    checks, pair = task_input.parse_checks(check), selection.existing_pair()
    lifecycle.start(pair)
    lifecycle.ask(pair, control.StartTask(task, to or "", checks, unsandboxed, Limits(tokens, turns, rounds)))
    if as_json:
        output.emit_json({"ok": True, "id": task})
    else:
        output.say(started(pair, task))


def started(pair: Pair, task: str) -> str:
    with Log(pair.log) as log:
        state = replay(log)
    words = f"Task {task} is under way."
    if state.active_task not in ("", task):
        words = f"Task {task} starts when {state.active_task} has ended."
    if not state.agents[CLAUDE].attached:
        words += f" It needs Claude: run `{pair.command('claude')}`, or `{pair.command(f'run {task}')}`."
    return "\n".join([words, *task_view.waiting(obstacles(pair, state, task))])


def obstacles(pair: Pair, state: State, task: str) -> list[dict[str, Any]]:
    """The inbox's entries about this task; once it is under way, also those about the whole pair."""
    if task not in state.tasks:
        return []
    owners = (task,) if state.tasks[task].step == "draft" else (task, None)
    return [entry for entry in status.attention(pair, state) if entry["task"] in owners or task in entry["blocks"]]


def read_views(pair: Pair) -> tuple[State, list[TaskView]]:
    with Log(pair.log) as log:
        state = replay(log)
        return state, task_views(log, state, daemon_alive=client.daemon_pid(pair) is not None)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the tasks, oldest first.

    Example: `abg task list --json`
    """
    _, reports = read_views(pair := selection.pair())
    if as_json:
        output.emit_json({"ok": True, "tasks": reports})
    elif reports:
        output.say("\n".join(task_view.listing(reports)))
    else:
        output.note(f"No tasks yet: `{pair.command('task add FILE')}` records one.")


@app.command()
def show(task: Id, as_json: Json = False) -> None:
    """Show a task's changed files, criteria, findings, checks and reviews.

    Example: `abg task show t1`
    """
    state, reports = read_views(pair := selection.pair())
    report = next((report for report in reports if report["id"] == task), None)
    if report is None:
        raise Refused("unknown_task", f"There is no task {task!r}: `{pair.command('task list')}` shows their ids.")
    report, left = TaskWork(pair).complete(report), seconds_left(report, reports, time.time())
    waiting = obstacles(pair, state, task)
    if as_json:
        output.emit_json({"ok": True, "task": report | {"secondsLeft": left, "attention": waiting}})
        return
    lines = [*task_view.whole(report), *task_view.waiting(waiting)]
    if left is not None:
        lines += ["", f"About {output.span(left)} left, going by the tasks that were approved."]
    output.say("\n".join(lines))


@app.command()
def cancel(task: Id, as_json: Json = False) -> None:
    """End a task. The files stay as they are.

    Example: `abg task cancel t1`
    """
    lifecycle.ask(selection.existing_pair(), control.CancelTask(task))
    if as_json:
        output.emit_json({"ok": True, "id": task, "state": "cancelled"})
    else:
        output.say(f"Cancelled {task}.")


task_files.register(app)
