"""`abg inbox`."""

import os

import store.pairs
from bridge.views.inbox import across
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import inbox_view, output
from store.pairs import all_pairs, base_dir, pairs_here

PANEL = commands.TASKS


def command(as_json: Json = False) -> None:
    """Show all that waits for you in every pair, oldest first, with the command that settles it.

    Example: `abg inbox`
    """
    pairs = all_pairs(base_dir()) if selection.name is None else [selection.existing_pair()]
    if store.pairs.visitors_option:  # No command of theirs reaches this machine's other projects.
        pairs = [pair for pair in pairs if pair in pairs_here()]
    try:
        here = os.getcwd()
    except FileNotFoundError:
        here = ""
    entries = across(pairs, here)
    if as_json:
        output.emit_json({"ok": True, "entries": entries})
        return
    if not entries:
        output.note("Nothing waits for you.")
    for index, entry in enumerate(entries):
        where = output.one_line(f"{os.path.basename(entry.cwd)} ({entry.pair})")
        heading, *body = inbox_view.lines(entry, most=None)
        output.say("\n".join([*([""] if index else []), f"{where}: {heading}", *body]))
