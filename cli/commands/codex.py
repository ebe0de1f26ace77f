"""`abg codex`. Only its help is here: the entry sends it past typer, so that Codex's arguments stay untouched."""

from typing import Annotated

import typer

from cli import commands

PANEL = commands.TALK


def command(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="ARGS", help="Passed to Codex.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Start a new thread.")] = False,
    unattended: Annotated[bool, typer.Option("--unattended", help="Skip permission prompts and the sandbox.")] = False,
    safe: Annotated[bool, typer.Option("--safe", help="Keep permission prompts, whatever else says.")] = False,
) -> None:
    """Run Codex, joined to the pair.

    With no ARGS it resumes the pair's thread. `resume-current` insists on that thread, also with ARGS.

    Example: `abg codex --new`
    """
