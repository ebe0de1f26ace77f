"""`abg export`."""

import contextlib
import os
import sys
from enum import StrEnum
from typing import Annotated

import typer
from msgspec.structs import asdict

from bridge.runtime.replay import replay
from bridge.views import markdown
from bridge.views.export import gather
from bridge.worktree.task_work import TaskWork
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, Since, parse_time
from cli.export import page
from cli.terminal import output
from protocol.errors import Refused
from store.reader import Log

PANEL = commands.LOOK
# GitHub's limit for the description of a pull request.
PULL_REQUEST_CHARACTERS = 65_536


class Form(StrEnum):
    md = "md"
    markdown = "markdown"
    html = "html"


def command(
    form: Annotated[
        Form | None, typer.Option("--format", help="By default Markdown, unless FILE ends in .html.")
    ] = None,
    file: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="By default, standard output.")] = "-",
    since: Since = "",
    task: Annotated[str, typer.Option(metavar="ID", help="Only this task, with its spec: for a pull request.")] = "",
    as_json: Json = False,
) -> None:
    """Write the tasks, verdicts, pauses and conversation as Markdown, or as one HTML page.

    Example: `abg export --task t1 | gh pr create --title Slugs --body-file -`
    """
    pair = selection.existing_pair()
    as_html = form is Form.html or (form is None and file.lower().endswith((".html", ".htm")))
    if as_json and (form or file != "-"):
        raise Refused("usage", "--json prints the data on standard output: leave out --format and --output.")
    if file != "-" and os.path.dirname(os.path.realpath(file)) == pair.dir:
        raise Refused("bad_file", f"{file} is among the pair's own files: write the export somewhere else.")
    with Log(pair.log) as log:
        document = gather(pair, log, replay(log), parse_time(since) if since else 0, task, TaskWork(pair))
        if as_json:
            fields = {"ok": True, **asdict(document)}
            output.emit_json_with_list(fields, "messages", fields.pop("messages"))
            return
        characters = 0
        with contextlib.nullcontext(sys.stdout.buffer) if file == "-" else open(file, "wb") as stream:
            for part in (page if as_html else markdown).render(document):
                stream.write(part.encode())
                characters += len(part)
    if not as_html and characters > PULL_REQUEST_CHARACTERS:
        remedy = "cut its spec or its messages" if task else "--task or --since narrows it"
        output.warn(f"{characters:,} characters is more than a pull request takes: {remedy}.")
