"""`abg send`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.admin.answers import await_answer
from bridge.core.mail import check_text
from bridge.core.pair import AGENTS
from bridge.system import client
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, naming_agents
from cli.terminal import output
from protocol import control
from protocol.errors import Refused
from protocol.limits import MESSAGE_CHARACTERS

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
        sent = lifecycle.ask(pair, control.Send(checked(to), text, checked(key), on_busy.value))
    result = {"ok": True, "id": sent["id"], "state": sent["state"]}
    if wait:
        answer = await_answer(pair, sent["id"], sent["seq"], lambda news: output.note(f"abg: {news}"))
        result |= {"state": "delivered", "answer": answer}
    if as_json:
        output.emit_json(result)
    else:
        output.say(result["answer"] if wait else f"{sent['id']} {sent['standing']}")


def read_text(text: str) -> str:
    if text == "-":
        # No character takes more than four bytes, so this much is enough to know that it is too long.
        data = sys.stdin.buffer.read(4 * MESSAGE_CHARACTERS + 4)
        if len(data) > 4 * MESSAGE_CHARACTERS:
            raise Refused(
                "too_large",
                f"The message is over the limit of {MESSAGE_CHARACTERS:,} characters: send a file's path.",
            )
        text = data.decode(errors="surrogateescape")
    check_text(text)
    return checked(text)


def checked(text: str) -> str:
    try:
        text.encode()
    except UnicodeError as error:
        raise Refused("bad_text", "The text is not UTF-8: convert it first, as with `iconv -t UTF-8`.") from error
    return text
