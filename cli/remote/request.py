"""A command line for a server, with what in it names this machine's files, refs and clock."""

import datetime
import os
import time
from typing import Any

from bridge.agents.arguments import options_of, take_flag, take_option
from bridge.views.advice import ONLY_HERE
from protocol.errors import Refused

# The commands that look at branches or move them, and those that read a file of the person's.
WITH_BRANCHES, WITH_FILES = ("run", "report", "task"), ("run", "task", "approve")
# How a parameter that is such a file is shown in the help.
FILE_METAVARS = ("FILE", "SPEC...")


def is_run(words: list[str]) -> bool:
    runs = words[:1] == ["run"] or words[:2] == ["task", "drop"]
    return runs and not {"--stop", "--dry-run"} & set(options_of(words))


def retells(words: list[str]) -> bool:
    """Whether the command tells what has happened on the server since the person last heard."""
    return is_run(words) or words[:1] == ["report"]


class Request:
    """`starts_work` is for the commands that may record a task, and `sources` are the files that it would read."""

    def __init__(self, arguments: list[str]) -> None:
        self.typed = arguments
        self.sends_included, self.words = take_flag(arguments, "--send-included")
        self.name = self.words[0] if self.words else ""
        self.path = tuple(self.words[: 2 if self.name == "task" else 1])
        self.options, self.is_run = options_of(self.words), is_run(self.words)
        if self.name in ONLY_HERE:
            raise Refused(
                "usage", f"`abg {self.name}` works only on the machine where you type it, so it takes no --on."
            )
        if self.name == "export" and any(option.startswith(("--output", "-o")) for option in self.options):
            raise Refused("usage", "With --on, --output would write on the server. Use `> FILE`.")
        self.values, parameters = parsed(self.words) if self.name in WITH_FILES else ({}, [])
        given = (self.values.get(each.name) or () for each in parameters if each.metavar in FILE_METAVARS)
        self.sources = [word for value in given for word in ([value] if isinstance(value, str) else value)]
        self.starts_work = any(each.name == "worktree" for each in parameters) and "--stop" not in self.options
        if self.sends_included and not self.starts_work:
            raise Refused("usage", "--send-included goes with `run`, `task add` or `task start`.")
        if self.starts_work:  # Work in the copy's own files would never come home.
            self.add("--worktree")
        self.deadline = self.take_deadline()
        self.input = self.take_pipe()

    @property
    def is_full_screen(self) -> bool:
        return self.path in (("watch",), ("task", "open"))

    def add(self, *words: str) -> None:
        self.words[len(self.path) : len(self.path)] = words

    def respell(self, old: str, new: str) -> None:
        def spelt(word: str) -> str:
            name, _, value = word.partition("=")
            return new if word == old else f"{name}={new}" if name.startswith("--") and value == old else word

        self.words[len(self.path) :] = map(spelt, self.words[len(self.path) :])

    def take_deadline(self) -> float:
        if not self.values.get("until"):
            return 0
        from cli.runs.deadline import parse_until

        self.words = take_option(self.words, "--until")[1]
        return parse_until(self.values["until"], time.time())

    def take_pipe(self) -> int:
        """A spec such as `<(COMMAND)` crosses as standard input. Returns the descriptor to read that from."""
        for source in self.sources:
            is_pipe = os.path.exists(source) and not (os.path.isfile(source) or os.path.isdir(source))
            if is_pipe or source == "/dev/stdin":
                self.respell(source, "-")
                self.sources.remove(source)
                return os.open(source, os.O_RDONLY)
        return 0

    def on_clock(self, ahead: int) -> str:
        """Set the deadline for a server whose clock is `ahead`. Returns the zone in which that clock reads as ours."""
        if self.deadline:
            self.add(f"--until={datetime.datetime.fromtimestamp(self.deadline + ahead, datetime.UTC).isoformat()}")
        offset = time.localtime().tm_gmtoff
        west = ahead - offset if abs(ahead - offset) < 24 * 3600 else -offset  # No zone is a day away.
        return f"<{time.strftime('%z')}>{'-' if west < 0 else '+'}{datetime.timedelta(seconds=abs(west))}"


def parsed(words: list[str]) -> tuple[dict[str, Any], list[Any]]:
    """The values by name, and the command's parameters. The server's own parser says what is wrong with a line."""
    import typer

    from cli import app

    command: Any = typer.main.get_command(app.build(words[0]))
    while words and words[0] in getattr(command, "commands", {}):
        command, words = command.commands[words[0]], words[1:]
    context = typer.Context(command, resilient_parsing=True)
    return command.make_parser(context).parse_args(list(words))[0], command.params
