"""`abg send`."""

from enum import StrEnum
from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.admin.answers import await_answer
from bridge.core.pair import AGENTS
from bridge.system import client
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, naming_agents
from cli.arguments.text import as_utf8, read_text
from cli.terminal import output
from protocol import control

PANEL = commands.TALK


class OnBusy(StrEnum):
    queue = "queue"
    steer = "steer"
    interrupt = "interrupt"
    reject = "reject"


def command(
    to: Annotated[str, typer.Argument(metavar="claude|codex|NAME", help="NAME is an agent that you added.")],
    text: Annotated[str, typer.Argument(help="The message, or - to read it from standard input.")],
    key: Annotated[str, typer.Option(metavar="K", help="A repeat with the same key sends nothing more.")] = "",
    on_busy: Annotated[OnBusy, typer.Option(help="What to do if it is in a turn.")] = OnBusy.queue,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the answer, and print it.")] = False,
    as_json: Json = False,
) -> None:
    """Send a message from you to one of the agents.

    Example: `git diff | abg send codex - --wait`
    """
    pair, text = selection.pair(), read_text(text)
    if to not in AGENTS and client.probe(pair):  # This message may start it, and this shell may have its key.
        lifecycle.lend_environment(pair, guests_only=True)
    with naming_agents():
        sent = lifecycle.ask(pair, control.Send(as_utf8(to), text, as_utf8(key), on_busy.value))
    if wait:
        answer = await_answer(pair, sent["id"], sent["seq"], output.warn)
        output.result(as_json, {"id": sent["id"], "state": "delivered", "answer": answer}, answer)
    else:
        output.result(as_json, {"id": sent["id"], "state": sent["state"]}, f"{sent['id']} {sent['standing']}")
