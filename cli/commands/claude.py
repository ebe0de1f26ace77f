"""`abg claude`. Only its help is here: the entry sends it past typer, so that Claude's arguments stay untouched."""

from typing import Annotated

import typer

from cli import commands

PANEL = commands.TALK


def command(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="ARGS", help="Passed to Claude Code.")] = None,
    unattended: Annotated[bool, typer.Option("--unattended", help="Skip permission prompts.")] = False,
    safe: Annotated[bool, typer.Option("--safe", help="Keep permission prompts, whatever else says.")] = False,
    push: Annotated[str, typer.Option(metavar="socket|channel", help="How messages wake Claude.")] = "socket",
) -> None:
    """Run Claude Code, joined to the pair.

    Example: `abg claude --model opus`
    """
