"""`abg answer`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.runtime.replay import state_of
from bridge.views.inbox import aftermath
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.arguments.text import read_text
from cli.terminal import output
from protocol import control

PANEL = commands.TASKS


def command(
    question: Annotated[str, typer.Argument(metavar="ID")],
    words: Annotated[list[str], typer.Argument(metavar="TEXT", help="The answer, or - for standard input.")],
    as_json: Json = False,
) -> None:
    """Answer an agent's question.

    Example: `abg answer a2 "Use PostgreSQL"`
    """
    pair = selection.existing_pair()
    more = aftermath(pair, state_of(pair), question)
    message = lifecycle.ask(pair, control.Answer(question, read_text(" ".join(words))))
    output.result(as_json, {"id": question, "message": message}, f"Answered {question}.{more}")
