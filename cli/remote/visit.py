"""A command with `--on`, on the server. It differs from one that is typed there only in how it speaks."""

import fcntl
import io
import os
import shlex
import sys
import termios
import time
from collections.abc import Callable
from typing import Any, TextIO

from bridge.agents.arguments import options_of
from bridge.fleet.ssh.channel import decode
from bridge.fleet.ssh.messages import Start
from bridge.views.advice import advised
from cli.arguments import selection
from cli.remote.request import retells
from protocol.errors import Refused
from store import pairs

# These print what others wrote, which stays as it is.
QUOTING = (["history"], ["events"], ["export"], ["logs"], ["send"], ["task", "diff"])


def main(descriptor: int, top: str, route: Callable[[list[str]], int]) -> int:
    with open(descriptor, "rb") as order:
        start = decode(order.read())
    assert isinstance(start, Start)
    arguments = start.arguments
    sys.argv[1:], selection.name = start.typed, start.pair
    pairs.visitors_option = f"--on {shlex.quote(start.destination)} "
    os.putenv("TZ", start.zone)  # Not in os.environ, which the daemon and so the checks inherit.
    time.tzset()
    quotes = any(arguments[: len(words)] == words for words in QUOTING)
    adopt_streams(is_quoting=quotes or "--json" in options_of(arguments))
    try:
        prepare(start, top)
        return route(arguments)
    except Refused as refusal:
        text = not_begun(top) if refusal.code == "pair_not_registered" and arguments[0] != "pairs" else str(refusal)
        raise Refused(refusal.code, f"On {start.destination}: {advised(text, pairs.visitors_option)}") from None


def prepare(start: Start, top: str) -> None:
    selection.advised = True  # Another project's copy may well have this one's name.
    if start.project is not None and not selection.pair().exists:
        project = os.path.normpath(os.path.join(top, start.project))
        pairs.register(pairs.pair_at(project, selection.pair().name, pairs.base_dir()))
    if start.others.owners:
        from cli.runs import elsewhere

        elsewhere.from_home = start.others
    if start.arguments[:1] == ["inbox"] and (here := pairs.pairs_here()):
        os.chdir(here[0].cwd)  # Or each command would begin with a `cd` to a place on this machine.
    if retells(start.arguments):
        from cli.runs import progress
        from cli.runs.retelling import Retelling

        progress.retelling = Retelling(selection.pair(), start.seen)
        progress.retelling.catch_up()


def not_begun(top: str) -> str:
    places = ((pair.name, os.path.relpath(pair.cwd, top)) for pair in pairs.all_pairs(pairs.base_dir()))
    others = ", ".join(f"{name} in {place}/" for name, place in places if place.split("/")[0] != "..")
    more = f" The repository's other pairs are: {others}" if others else ""
    return f"Nothing has run in this directory's pair yet: `abg run` starts work.{more}"


class Advising(io.TextIOWrapper):
    """Much advice was worded by the daemon, or with no pair at hand."""

    def write(self, text: str) -> int:
        super().write(advised(text, pairs.visitors_option))
        return len(text)


class Asking(io.RawIOBase):
    """Home reads none of its input until we ask, since it may be meant for the script around the command."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        os.write(0, b"?")
        return os.readv(0, [buffer])


def adopt_streams(is_quoting: bool) -> None:
    def advising(stream: TextIO) -> Advising:
        return Advising(stream.buffer, "utf-8", "replace", line_buffering=bool(stream.line_buffering))

    if os.isatty(0):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        return
    sys.stdin = io.TextIOWrapper(io.BufferedReader(Asking()), "utf-8")
    sys.stderr = advising(sys.stderr)
    if not is_quoting:
        sys.stdout = advising(sys.stdout)
