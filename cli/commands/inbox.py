"""`abg inbox`."""

import os
import time

from bridge.views.inbox import inbox
from cli import commands, output, selection
from cli.options import Json
from store.pairs import all_pairs, base_dir

PANEL = commands.TASKS


def command(as_json: Json = False) -> None:
    """Show all that waits for you in every pair, oldest first, with the command that settles it.

    Example: `abg inbox`
    """
    pairs = all_pairs(base_dir()) if selection.name is None else [selection.existing_pair()]
    try:
        here = os.getcwd()
    except FileNotFoundError:
        here = ""
    entries, now = inbox(pairs, here), time.time()
    if as_json:
        output.emit_json({"ok": True, "entries": [e | {"waitedSeconds": max(now - e["since"], 0)} for e in entries]})
        return
    if not entries:
        output.note("Nothing waits for you.")
    for entry in entries:
        who = f" from {entry['agent'].capitalize()}" if entry["kind"] == "question" else ""
        where = output.one_line(f"{os.path.basename(entry['cwd'])} ({entry['pair']})")
        output.say(f"{output.span(now - entry['since']):>7}  {where}: {entry['kind'].replace('_', ' ')}{who}")
        # A command or a diff is shown as it is. The bar keeps its lines from passing for ours.
        first, *rest = entry["text"].split("\n") if entry["kind"] == "permission" else [output.one_line(entry["text"])]
        output.say("\n".join([f"         {first}", *(f"         | {line}" for line in rest)]))
        refusal = "  # or deny" if f"approve {entry['id']}" in entry["command"] else ""
        output.say(f"         $ {entry['command']}{refusal}")
