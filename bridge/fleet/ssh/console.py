"""The person's terminal and streams, while their command runs on the server."""

import contextlib
import os
import re
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from typing import Any

from bridge.fleet.ssh.channel import PIECE_BYTES, Channel, in_background, write_all
from bridge.fleet.ssh.messages import (
    ERRORS,
    INPUT,
    OUTPUT,
    Data,
    Exit,
    Interrupt,
    Resize,
    Start,
    Terminal,
    WantsInput,
)

# These describe the screen that is drawn on. No other variable crosses.
OF_THE_SCREEN = ("TERM", "COLORTERM", "COLORFGBG", "NO_COLOR")
STORY_LINE = re.compile(rb"\0([^\0]*)\0(\w+):(\d+)\0")
# Undoes what a program that was cut off may have set: its screen, the mouse, pasting, the keyboard and the cursor.
RESET = b"\x1b[?1049l\x1b[?1000l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[<u\x1b[0m\x1b[?25h"


def size() -> Resize:
    columns, rows = next((os.get_terminal_size(stream) for stream in (OUTPUT, ERRORS) if os.isatty(stream)), (0, 0))
    return Resize(rows, columns)


def describe(is_full_screen: bool) -> Terminal:
    streams = [stream for stream in (OUTPUT, ERRORS) if os.isatty(stream)]
    if is_full_screen and OUTPUT in streams and os.isatty(INPUT):
        streams.append(INPUT)
    variables = {name: os.environ[name] for name in OF_THE_SCREEN if streams and name in os.environ}
    return Terminal(streams, os.path.sameopenfile(OUTPUT, ERRORS), size(), variables)


class Console:
    """Input is read only once the command asks for it. With `held`, its output goes there and is not printed."""

    def __init__(self, channel: Channel, source: int, held: bytearray | None) -> None:
        self.channel, self.source, self.held = channel, source, held
        self.is_interrupted = False
        self.unfinished = b""

    def attend(self, start: Start, on_bookmark: Callable[[str, int], None] | None, wants_input: bool) -> int:
        """Returns the command's exit status."""
        terminal = start.terminal
        story = (
            OUTPUT if terminal.is_one_stream or (ERRORS in terminal.streams and OUTPUT in terminal.streams) else ERRORS
        )
        with contextlib.ExitStack() as stack:
            self.channel.send(start)
            stack.enter_context(handling(signal.SIGINT, self.interrupt))
            stack.enter_context(handling(signal.SIGWINCH, lambda: in_background(lambda: self.channel.offer(size()))))
            if INPUT in terminal.streams:
                stack.enter_context(raw_terminal())
            if wants_input:
                in_background(self.pass_on_input)
            stack.push(self.end_line)
            while not isinstance(what := self.channel.receive(), Exit):
                if isinstance(what, WantsInput) and not wants_input:
                    wants_input = True
                    in_background(self.pass_on_input)
                elif isinstance(what, Data) and what.stream == story and on_bookmark:
                    self.show_story(what, on_bookmark)
                elif isinstance(what, Data):
                    self.show(what.stream, what.piece)
        self.show(story, self.unfinished.replace(b"\0", b""))  # It failed in the midst of a line, and says why.
        return what.status

    def end_line(self, error: object, *_: object) -> None:
        """A run's table leaves the cursor at its end."""
        if error and os.isatty(ERRORS):
            write_all(ERRORS, b"\r\n")

    def interrupt(self) -> None:
        """A second one ends us, as it ends a command at home."""
        self.is_interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        in_background(lambda: self.channel.offer(Interrupt()))  # This thread may be in the midst of a send.

    def pass_on_input(self) -> None:
        with contextlib.suppress(OSError):
            while piece := os.read(self.source, PIECE_BYTES):
                self.channel.offer(Data(INPUT, piece))
        self.channel.offer(Data(INPUT, b""))

    def show(self, stream: int, piece: bytes) -> None:
        if stream == OUTPUT and self.held is not None:
            self.held += piece
        else:
            write_all(OUTPUT if stream == OUTPUT else ERRORS, piece)

    def show_story(self, data: Data, on_bookmark: Callable[[str, int], None]) -> None:
        """A line is shown only with its bookmark, so that a cut neither skips nor repeats it."""
        rest = self.unfinished + data.piece
        last = next(reversed(list(STORY_LINE.finditer(rest))), None)
        text, mark, begun = STORY_LINE.sub(rb"\1", rest).partition(b"\0")
        self.unfinished = mark + begun
        self.show(data.stream, text)
        if last:
            on_bookmark(last[2].decode(), int(last[3]))


@contextlib.contextmanager
def handling(number: signal.Signals, handler: Callable[[], Any]) -> Iterator[None]:
    before = signal.getsignal(number)
    if before != signal.SIG_IGN:  # As in a shell's background.
        signal.signal(number, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(number, before)


@contextlib.contextmanager
def raw_terminal() -> Iterator[None]:
    before = termios.tcgetattr(INPUT)
    tty.setraw(INPUT, termios.TCSADRAIN)
    try:
        with handling(signal.SIGTERM, lambda: sys.exit(128 + signal.SIGTERM)):
            yield
    except BaseException:
        write_all(OUTPUT, RESET)
        raise
    finally:
        termios.tcsetattr(INPUT, termios.TCSADRAIN, before)
