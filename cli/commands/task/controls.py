"""The commands with which the person steers a task: note, amend, reopen and accept."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.core.state import State
from bridge.runtime.replay import state_of
from cli.arguments import selection, task_input
from cli.arguments.options import Json
from cli.arguments.text import read_text
from cli.terminal import output, spec_view
from protocol import control

Id = Annotated[str, typer.Argument(metavar="ID")]
Words = Annotated[list[str], typer.Argument(metavar="TEXT", help="Your words, or - for standard input.")]


def steer(request: control.Grant, task: str, words: str, as_json: bool) -> None:
    """Any of these may set agents to work, so they start the pair as `abg run` does."""
    pair = selection.existing_pair()
    lifecycle.start(pair, keeps_tools=True)
    lifecycle.ask(pair, request)
    state = state_of(pair)
    again = pair.command(f"run {task}") if task in state.tasks else None
    text = f"{words} `{again}` sees it through." if again and is_unwatched(state, task) else words
    output.result(as_json, {"id": task, "next": again}, text)


def is_unwatched(state: State, task_id: str) -> bool:
    run = state.runs.get(state.tasks[task_id].run)
    return run is None and not state.tasks[task_id].round.accepted


def note(task: Id, words: Words, as_json: Json = False) -> None:
    """Tell a task's builder and reviewer something. It stays with the task.

    Example: `abg task note t1 "Keep the old flag working."`
    """
    steer(control.NoteTask(task, read_text(" ".join(words))), task, f"Noted on {task}.", as_json)


def amend(
    task: Id,
    source: Annotated[str, typer.Argument(metavar="FILE", help="The new spec, its text, or - for standard input.")],
    as_json: Json = False,
) -> None:
    """Replace a task's spec. Work that has begun stays, and goes back to its builder.

    Example: `abg task amend t1 spec.md`
    """
    text, spec = task_input.read(source)
    words = "\n".join([f"Task {task}: {output.one_line(spec.title)}", *spec_view.criteria(spec), "Amended."])
    steer(control.AmendTask(task, spec.title, text, spec.criteria), task, words, as_json)
    spec_view.tell(spec)


def reopen(task: Id, words: Words, as_json: Json = False) -> None:
    """Send a task that has ended back to its builder, with what is still wrong.

    Example: `abg task reopen t1 "It fails on an empty list."`
    """
    steer(control.ReopenTask(task, read_text(" ".join(words))), task, f"Reopened {task}.", as_json)


def accept(task: Id, as_json: Json = False) -> None:
    """Take a task's work as it is. That is recorded as your word, never as a review.

    Example: `abg task accept t1`
    """
    stored = state_of(selection.existing_pair()).tasks.get(task)
    into = stored.terms.into if stored and stored.parked != "taken" else ""
    merges = f" It is merged into {into} if its checks pass there." if into else ""
    steer(control.AcceptTask(task), task, f"Accepted {task}, on your word.{merges}", as_json)
