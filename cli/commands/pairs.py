"""`abg pairs`, with `move`, `rm` and `prune`."""

import os
from typing import Annotated, Any

import typer

from bridge.admin import inventory, moving
from bridge.system.moved_projects import new_place
from cli import commands
from cli.arguments.options import Json, Yes
from cli.terminal import output
from protocol.errors import Refused
from store.pairs import Pair, all_pair_directories, base_dir, find_pair, real_directory

PANEL = commands.ADMIN
Threads = Annotated[bool, typer.Option("--threads", help="Show each pair's Codex thread.")]

app = typer.Typer()


@app.callback(invoke_without_command=True)
def pairs(context: typer.Context, as_json: Json = False, threads: Threads = False) -> None:
    """List the pairs of every directory, or move or delete some.

    Example: `abg pairs --threads`
    """
    if context.invoked_subcommand is None:
        list_pairs(as_json, threads)
    else:
        context.default_map = {context.invoked_subcommand: {"as_json": as_json, "threads": threads}}


@app.command("list")
def list_pairs(as_json: Json = False, threads: Threads = False) -> None:
    """List the pairs of every directory.

    Example: `abg pairs list --json`
    """
    rows = [inventory.describe(pair) for pair in all_pair_directories(base_dir())]
    rows.sort(key=lambda row: (row["cwd"], row["name"]))
    if as_json:
        output.emit_json(rows)
        return
    if not rows:
        output.note("There are no pairs yet: `abg claude` starts one.")
        return
    table = [["NAME", "ID", "STATE", "QUEUED", "THREAD", "DIRECTORY"]]
    for row in rows:
        queued = "?" if row["queued"] is None else str(row["queued"])
        table.append([row["name"], row["pairId"], state(row), queued, row["threadId"] or "-", row["cwd"]])
    if not threads:
        table = [[*cells, directory] for *cells, _, directory in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for *cells, directory in table:
        output.say("  ".join([*map(str.ljust, cells, widths), directory.replace("\n", "\\n")]))
    for row in rows:
        if row["problem"]:
            output.warn(f"{row['pairId']}: {row['problem']}")


def state(row: dict[str, Any]) -> str:
    if row["running"]:
        return f"running ({row['pid']})"
    if row["problem"]:
        return "broken"
    return "directory gone" if row["directoryGone"] else "killed" if row["stopped"] else "not running"


@app.command()
def move(
    pair_id: Annotated[str, typer.Argument(metavar="ID")],
    force: Annotated[bool, typer.Option("--force", help="Even if its directory is still there.")] = False,
    as_json: Json = False,
) -> None:
    """Bring a pair to this directory, after its project was renamed or moved. It stops the pair first.

    Example: `abg pairs move main-1a2b3c4d`
    """
    if (old := with_id(pair_id)) is None:
        raise Refused("pair_not_registered", f"No pair has the id {pair_id!r}: `abg pairs` lists them all.")
    pair, displaced = moving.move(old, real_directory(), force)
    remarks = [
        f"`{pair.command('start')}` starts it. Close any Claude Code that is still open, and open it again here."
    ]
    if displaced:
        history = displaced.command("history")
        remarks.insert(0, f"The newer pair here is stopped, and now named {displaced.name}: see `{history}`.")
    renamed = displaced and {"pairId": displaced.id, "name": displaced.name}
    fields = {"pairId": pair.id, "cwd": pair.cwd, "renamed": renamed}
    output.result(as_json, fields, f"{pair.id} now belongs to {pair.cwd}.", "\n".join(remarks))


def with_id(pair_id: str) -> Pair | None:
    return next((pair for pair in all_pair_directories(base_dir()) if pair.id.lower() == pair_id.lower()), None)


@app.command()
def rm(name: Annotated[str, typer.Argument(metavar="NAME|ID")], yes: Yes = False, as_json: Json = False) -> None:
    """Stop a pair of this directory, and delete it with its history.

    Example: `abg pairs rm review`
    """
    removed = []
    if pair := removable(name):
        if not yes:
            confirm([pair])
        inventory.delete(pair)
        removed.append(pair.id)
    if as_json:
        output.emit_json({"ok": True, "removed": removed})
    elif removed:
        output.say(f"Removed {removed[0]}.")


def removable(name: str) -> Pair | None:
    """An id also names a pair whose directory one can no longer go to."""
    listed = with_id(name)
    if listed and (not listed.cwd or listed.project_gone or new_place(listed, real_directory())):
        return listed
    if os.path.isdir((pair := find_pair(name)).dir):
        return pair
    where = f"it belongs to {listed.cwd}, so run this there" if listed else "`abg pairs` lists them all"
    output.note(f"There is no pair {name!r} in {pair.cwd}: {where}.")
    return None


def loss(pair: Pair) -> str:
    return f"{pair.id} of {pair.cwd or 'an unknown directory'}: {inventory.contents(pair)}"


def confirm(doomed: list[Pair]) -> None:
    for pair in doomed:
        output.note(f"This deletes {loss(pair)}.")
    if not output.agrees("That history cannot be brought back. Delete?"):
        raise Refused("not_confirmed", "Nothing was deleted. In a script, pass --yes.")


@app.command()
def prune(
    apply: Annotated[bool, typer.Option("--apply", help="Delete them. In a terminal, it asks first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them, which is the default.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Find stopped pairs whose directory is gone, and that were last used over a day ago.

    Example: `abg pairs prune --apply`
    """
    if apply and dry_run:
        raise Refused("usage", "--apply deletes and --dry-run does not: give one or the other.")
    found = {pair: loss(pair) for pair in all_pair_directories(base_dir()) if inventory.is_abandoned(pair)}
    if found and apply and not yes and os.isatty(0):
        confirm(list(found))
    done, errors = [], []
    for pair in found:
        try:
            if not apply or inventory.delete(pair, only_if_abandoned=True):
                done.append(pair)
        except (Refused, OSError) as error:
            errors.append(f"{pair.id} was not removed: {error}")
    if as_json:
        output.emit_json_with_errors({"removed" if apply else "wouldRemove": [pair.id for pair in done]}, errors)
    else:
        for pair in done:
            output.say(f"{'Removed' if apply else 'Would remove'} {found[pair]}.")
        for text in errors:
            output.note(text)
        if not found:
            output.note("Nothing to prune.")
        elif not apply:
            output.note("`abg pairs prune --apply` does it. If a project only moved, see `abg pairs move -h`.")
    if errors:
        raise typer.Exit(1)
