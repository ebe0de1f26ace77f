"""`abg kill`."""

from typing import Annotated

import typer

from bridge import lifecycle
from cli import commands, output, selection
from store.pairs import all_pairs, base_dir

PANEL = commands.CARE


def command(
    everything: Annotated[bool, typer.Option("--all", help="Stop every pair on this machine.")] = False,
) -> None:
    """Stop the pair's processes. Its history and its queue stay.

    Example: `abg kill --all`
    """
    for pair in all_pairs(base_dir()) if everything else [selection.pair()]:
        if pair.exists and lifecycle.kill(pair):
            output.say(f"Stopped {pair.id}.")
