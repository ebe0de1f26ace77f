"""`abg task diff`, `undo` and `prune`. They read the log and the snapshots, and need no daemon."""

import sys
from typing import Annotated

import typer

from bridge.core.tasks.state import Task
from bridge.runtime.replay import replay
from bridge.views.tasks import task_views
from bridge.worktree import changes, disk, left_overs, restore, rounds, taken_branches
from bridge.worktree.errors import listed
from bridge.worktree.task_files import TaskFiles
from bridge.worktree.task_work import TaskWork
from bridge.worktree.trees import Trees
from cli.arguments import selection
from cli.arguments.options import Json, Yes
from cli.commands.task.controls import Id
from cli.terminal import output
from protocol.errors import Refused
from protocol.events.tasks import TaskEnded
from store.pairs import Pair
from store.reader import Log

Round = Annotated[
    int | None, typer.Option("--round", metavar="N", min=1, help="Only what was changed for the Nth review.")
]


def read(pair: Pair, task_id: str) -> tuple[Task, TaskEnded | None, rounds.History]:
    with Log(pair.log) as log:
        task, end = rounds.find_task(pair, replay(log), task_id)
        return task, end, rounds.history(log, task)


def diff(
    task_id: Id,
    number: Round = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only the files and their counts.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a task has changed, up to its last snapshot.

    Example: `abg task diff t1 --stat`
    """
    task, _, history = read(pair := selection.existing_pair(), task_id)
    store, span = Trees(pair).store, history.round(task.id, number) if number else history.whole
    files = changes.between(store, *span)
    patch = b"" if stat else changes.exact_patch(store, *span)
    if as_json:
        text = None if stat else patch.decode(errors="replace")
        output.emit_json({"ok": True, "id": task.id, "files": [file._asdict() for file in files], "diff": text})
    elif not files:
        output.note(f"Task {task.id} had changed no file by its last snapshot.")
    elif stat:
        output.say(changes.summary(files).rstrip())
    elif sys.stdout.isatty():
        output.say(patch.decode(errors="replace").removesuffix("\n"))
    else:
        sys.stdout.buffer.write(patch)  # Byte for byte, for `git apply`.


def undo(
    task_id: Id,
    number: Round = None,
    redo: Annotated[bool, typer.Option("--redo", help="Bring back what was undone.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Take back what changed while a task worked. It lists the files and asks first.

    If any of those files has changed since, nothing is touched.

    Example: `abg task undo t1`
    """
    task, end, history = read(pair := selection.existing_pair(), task_id)
    files = TaskFiles(Trees(pair), task.files)
    refuse_undo(pair, task, files, end)
    if number == 1 and task.terms.kind == "fix":
        raise Refused("wrong_step", f"Round 1 of task {task.id} has your own work, which it began with.")
    span = history.round(task.id, number) if number else history.own
    ends = (span.old, span.new) if redo else (span.new, span.old)
    if not yes:
        confirm_undo(task, restore.undo(files.store, files.dir, *ends, dry_run=True), redo)
    undone = restore.undo(files.store, files.dir, *ends)
    words = f"task undo {task.id}{f' --round {number}' if number else ''}{'' if redo else ' --redo'}"
    way_back = pair.command(words) if undone.restored or undone.removed else None
    if as_json:
        lists = {"restored": undone.restored, "removed": undone.removed, "notKept": undone.not_kept}
        output.emit_json({"ok": True, "id": task.id, **lists, "wayBack": way_back})
    else:
        tell_of_undoing(undone, way_back)


def confirm_undo(task: Task, planned: restore.Undone, redo: bool) -> None:
    lines = [*(f"  restore {path}" for path in planned.restored), *(f"  remove  {path}" for path in planned.removed)]
    if not lines:
        return
    own = "" if task.in_worktree or redo else ", your own edits of that time too"
    heading = f"This {'brings' if redo else 'takes'} back all that changed while task {task.id} worked{own}:"
    output.note("\n".join([heading, *lines]))
    if not output.agrees("Go on?"):
        raise Refused("not_confirmed", "Nothing was touched. In a script, pass --yes.")


def tell_of_undoing(undone: restore.Undone, way_back: str | None) -> None:
    lines = [*(f"restored {path}" for path in undone.restored), *(f"removed  {path}" for path in undone.removed)]
    output.say("\n".join(lines) or "There is nothing to undo.")
    if undone.not_kept:
        output.note(f"These stay as they are, being too big or unreadable for a snapshot: {listed(undone.not_kept)}.")
    if way_back:
        output.note(f"The way back is `{way_back}`.")


def refuse_undo(pair: Pair, task: Task, files: TaskFiles, end: TaskEnded | None) -> None:
    if task.terms.kind == "review":
        raise Refused("wrong_step", f"Task {task.id} was a review, and changed nothing.")
    if not end and not task.parked:
        cancel = pair.command(f"task cancel {task.id}")
        raise Refused("wrong_step", f"Task {task.id} is under way. End it first: `{cancel}`.")
    if end and end.commit:
        how = f"`{pair.command(f'task drop {task.id}')}` rebuilds that without it."
        raise Refused("wrong_step", f"Task {task.id} is a commit on {end.branch}. {how}")
    if not end and task.in_worktree and task.step in ("reviewing", "merging"):
        cancel = pair.command(f"task cancel {task.id}")  # It would go on from its snapshot, whatever the files are.
        raise Refused("wrong_step", f"Task {task.id} is {task.step}, so its files are fixed. End it first: `{cancel}`.")
    if files.is_gone:
        raise Refused("wrong_step", f"Task {task.id} changed none of your files, and its worktree is gone.")


def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Remove the worktrees of ended tasks, the `abg/t…` branches that you have taken, and old snapshots.

    Unmerged work is kept under a git ref.

    Example: `abg task prune`
    """
    trees = Trees(pair := selection.existing_pair())
    with Log(pair.log) as log:
        state, work = replay(log), TaskWork(pair)
        taken = taken_branches.find(log, work, task_views(log, state))
    found = left_overs.find(trees, state)
    removals = found if dry_run else [left_overs.remove(trees, state, left) for left in found]
    branches = [name for name, view in taken.items() if dry_run or taken_branches.remove(work, name, view)]
    freed = 0 if dry_run else left_overs.forget_old_snapshots(trees)
    errors = [removal.error for removal in removals if removal.error]
    done = [removal for removal in removals if not removal.error]
    if as_json:
        rows = [{"name": left.name, "path": left.path, "bytes": left.bytes, "ref": left.ref or None} for left in done]
        fields = {"wouldRemove" if dry_run else "removed": rows, "branches": branches, "snapshotBytes": freed}
        output.emit_json_with_errors(fields, errors)
    else:
        tell_of_pruning(done, branches, errors, freed, "Would remove" if dry_run else "Removed")
    if errors:
        raise typer.Exit(1)


def tell_of_pruning(
    done: list[left_overs.Removal], branches: list[str], errors: list[str], freed: int, verb: str
) -> None:
    for left in done:
        kept = f" Its work is kept: `git show {left.ref}`." if left.ref else ""
        output.say(f"{verb} the worktree {left.name} ({disk.spoken(left.bytes)}).{kept}")
    for name in branches:
        output.say(f"{verb} the branch {name}, whose work you have taken.")
    if freed:
        output.say(f"Freed {disk.spoken(freed)} of old snapshots.")
    for line in errors if errors or done or branches or freed else ["Nothing to prune."]:
        output.note(line)
