"""`abg demo`."""

import contextlib
import os
import tempfile
from typing import Annotated

import typer

from cli import commands
from protocol.errors import Refused

PANEL = commands.TALK


def command(
    keep: Annotated[str, typer.Option(metavar="DIR", help="Run in DIR, and leave the log there.")] = "",
    web: Annotated[bool, typer.Option("--web", help="Then open the morning in `abg web`, until Ctrl-C.")] = False,
) -> None:
    """Watch two scripted stand-in agents work through a night's backlog. It needs no account.

    Example: `abg demo`
    """
    from cli.demo.play import play

    if keep and os.path.exists(keep) and os.listdir(keep):
        raise Refused("not_empty", f"{keep} is not empty: name a new directory.")
    with contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory(prefix="abg-demo-") as root:
        if not play(root, web):
            raise Refused("demo_failed", "The demo did not complete. Run it with --keep DIR to look at its log.")
