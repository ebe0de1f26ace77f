"""`abg task`."""

import os
import time
from typing import Annotated, Any

import typer
from msgspec import to_builtins

from bridge.admin import lifecycle
from bridge.core.pair import CLAUDE
from bridge.core.state import State
from bridge.runtime.replay import replay, state_of
from bridge.specs.backlog import Backlog, read_backlog
from bridge.system import client
from bridge.views import inbox
from bridge.views.phrases import listed
from bridge.views.task_view import TaskView
from bridge.views.tasks import seconds_left, task_views
from bridge.worktree.task_work import TaskWork
from cli import commands
from cli.arguments import selection, task_input
from cli.arguments.options import Json
from cli.commands.task import controls, dropping, files, opening
from cli.commands.task.controls import Id
from cli.runs import preflight, rights
from cli.runs.options import Choices, takes_choices
from cli.runs.proposal import Proposal
from cli.terminal import inbox_view, output, spec_view, task_view
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair
from store.reader import Log

PANEL = commands.TASKS
app = typer.Typer(help="Work that one agent builds and the other reviews.")


@app.command()
@takes_choices(but=("jobs", "unattended", "safe"))
def add(
    source: Annotated[
        str, typer.Argument(metavar="FILE", help="A spec, a directory of specs, a spec's text, or - for stdin.")
    ],
    *,
    choices: Choices,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how it is read, and record nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Record a task, or a backlog. With --to, start it too.

    Example: `abg task add spec.md --to codex`
    """
    pair, order = selection.pair(), choices.order(control.AddTasks)
    if dry_run:
        preview(pair, source, choices, as_json)
        return
    proposal = Proposal(pair, order, [source])
    ids = submit(proposal, starts=bool(choices.to))["ids"]
    if proposal.backlog and proposal.order.backlog:
        tell_backlog(proposal, proposal.backlog, ids, as_json)
    else:
        tell_task(proposal, next(iter(ids.values())), as_json)


def submit(proposal: Proposal, starts: bool) -> Any:
    """Return the daemon's answer to the order."""
    if starts and proposal.terms.kind == "worktree":
        preflight.check(proposal)
    lifecycle.start(proposal.pair)
    spec_view.warn(rights.withheld(proposal.terms.access))
    return lifecycle.ask(proposal.pair, proposal.order)


def tell_task(proposal: Proposal, task: str, as_json: bool) -> None:
    pair, spec = proposal.pair, proposal.backlog.items[0] if proposal.backlog else proposal.spec
    assert spec
    spec_view.warn(proposal.notes)
    if as_json:
        output.emit_json(spec_view.spec_json(spec, task))
        return
    output.say("\n".join([f"Task {task}: {output.one_line(spec.title)}", *spec_view.criteria(spec)]))
    spec_view.tell(spec)
    run = pair.command(f"run {task}")
    output.note(started(pair, task) if proposal.order.builder else f"Recorded. `{run}` has it built and reviewed.")


def tell_backlog(proposal: Proposal, backlog: Backlog, ids: dict[str, str], as_json: bool) -> None:
    spec_view.warn(proposal.notes)
    if as_json:
        answer = spec_view.backlog_json(backlog)
        tasks = [task | {"id": ids.get(task["name"])} for task in answer["tasks"]]
        output.emit_json(answer | {"tasks": tasks, "branch": proposal.terms.into})
        return
    if not ids:
        output.note("Nothing to record: every task is merged, or marked done.")
        return
    output.say("\n".join(task_view.listing([view for view in read_views(proposal.pair)[1] if view.id in ids.values()])))
    spec_view.tell_backlog(backlog, ids)
    run = proposal.pair.command(f"run {' '.join(ids.values())}")
    standing = "Under way" if proposal.order.builder else "Recorded"
    output.note(f"{standing}. `{run}` sees them through, into {proposal.terms.into}.")


def preview(pair: Pair, source: str, choices: Choices, as_json: bool) -> None:
    if choices.split or os.path.isdir(source):
        known = [name for view in read_views(pair)[1] for name in (view.id, view.name) if name]
        backlog = read_backlog([source], split=choices.split, known=known, after=choices.after or ())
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
@takes_choices(but=("jobs", "split", "unattended", "safe"))
def start(task: Id, *, choices: Choices, as_json: Json = False) -> None:
    """Start a recorded task and return, or change the checks, limits and permissions of one that has begun.

    Example: `abg task start t1 --to claude`
    """
    order, pair = choices.order(control.StartTasks, tasks=(task,)), selection.existing_pair()
    proposal = Proposal(pair, order)
    submit(proposal, starts=True)
    spec_view.warn(proposal.notes)
    output.result(as_json, {"id": task}, started(pair, task))


def started(pair: Pair, task_id: str) -> str:
    state = state_of(pair)
    if (task := state.tasks.get(task_id)) is None:
        return f"Task {task_id} has ended already."
    words, run = f"Task {task_id} is under way.", pair.command(f"run {task_id}")
    in_its_way = [state.task.id] if task.takes_tree and state.task and state.task is not task else []
    if ahead := task.after or in_its_way:
        words = f"Task {task_id} starts when {listed(ahead)} {'has' if len(ahead) == 1 else 'have'} ended."
    if task.has_sessions:
        words += f" `{run}` follows it."
    elif not state.agents[CLAUDE].link.attached:
        words += f" It needs Claude: run `{pair.command('claude')}`, or `{run}`."
    return "\n".join([words, *inbox_view.section(obstacles(pair, state, task_id))])


def obstacles(pair: Pair, state: State, task: str) -> list[inbox.EntryView]:
    """The inbox's entries about this task; once it is under way, also those about the whole pair."""
    if task not in state.tasks:
        return []
    owners = (task,) if state.tasks[task].step == "draft" else (task, None)
    return [entry for entry in inbox.waiting(pair, state) if entry.task in owners or task in entry.blocks]


def read_views(pair: Pair) -> tuple[State, list[TaskView]]:
    with Log(pair.log) as log:
        state = replay(log)
        return state, task_views(log, state, daemon_alive=client.daemon_pid(pair) is not None)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the tasks, oldest first.

    Example: `abg task list --json`
    """
    _, views = read_views(pair := selection.pair())
    if_empty = f"No tasks yet: `{pair.command('task add FILE')}` records one."
    output.listing(as_json, {"tasks": views}, task_view.listing(views), if_empty)


@app.command()
def show(task: Id, as_json: Json = False) -> None:
    """Show a task's changed files, criteria, findings, checks and reviews.

    Example: `abg task show t1`
    """
    state, views = read_views(pair := selection.pair())
    view = next((view for view in views if view.id == task), None)
    if view is None:
        raise Refused("unknown_task", f"There is no task {task!r}: `{pair.command('task list')}` shows their ids.")
    view, left = TaskWork(pair).complete(view), seconds_left(view, views, time.time())
    waiting = obstacles(pair, state, task)
    if as_json:
        output.emit_json({"ok": True, "task": to_builtins(view) | {"secondsLeft": left, "attention": waiting}})
        return
    lines = [*task_view.whole(view), *inbox_view.section(waiting)]
    if left is not None:
        lines += ["", f"About {output.span(left)} left, going by the tasks that were approved."]
    output.say("\n".join(lines))


@app.command()
def cancel(task: Id, as_json: Json = False) -> None:
    """End a task. The files stay as they are.

    Example: `abg task cancel t1`
    """
    lifecycle.ask(selection.existing_pair(), control.CancelTask(task))
    output.result(as_json, {"id": task, "state": "cancelled"}, f"Cancelled {task}.")


for command in (controls.note, controls.amend, controls.reopen, controls.accept):
    app.command()(command)
app.command("open")(opening.open_)
for other in (dropping.drop, files.diff, files.undo, files.prune):
    app.command()(other)
