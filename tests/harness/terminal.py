"""A program on a pseudo-terminal, with a screen that a test can read."""

import contextlib
import os
import re
import select
import signal
import threading

import pexpect
import pyte

from .waiting import DEADLINE_S, wait_for

ROWS, COLUMNS = 50, 160  # Wide and tall, so that a test's text neither wraps nor scrolls away.
READ_POLL_S = 0.05  # How soon the reader notices `close`.
ECHO_CHARS = 20  # Enough of a typed line's end to recognise it.
KEYS = {
    "enter": "\r",
    "esc": "\x1b",
    "tab": "\t",
    "backspace": "\x7f",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
}
# pyte answers the cursor and device queries itself. These are the colour queries.
COLOURS = {b"10": b"ffff/ffff/ffff", b"11": b"0000/0000/0000"}
COLOUR_QUERY = re.compile(rb"\x1b\](1[01]);\?(?:\x07|\x1b\\)")
# pyte would draw parts of these: keyboard protocols, private reports and device control strings.
UNSUPPORTED = re.compile(rb"\x1b\[[<=>][\d;]*[a-zA-Z]|\x1b\[\?[\d;]*(?:[un]|\$p)|\x1b[P_].*?\x1b\\", re.S)
UNFINISHED = re.compile(rb"\x1b(?:\[[\d;<=>?$]*|[\]P_][^\x07\x1b]{0,256}\x1b?)?\Z")


class Screen(pyte.Screen):
    """Adds region scrolling (SU and SD), which Codex uses to put history above its composer."""

    def scroll_up(self, count=1):
        self._scroll(count, self.margins.bottom if self.margins else self.lines - 1, self.index)

    def scroll_down(self, count=1):
        self._scroll(count, self.margins.top if self.margins else 0, self.reverse_index)

    def _scroll(self, count, edge, step):
        row, self.cursor.y = self.cursor.y, edge
        for _ in range(count or 1):
            step()
        self.cursor.y = row


class Stream(pyte.ByteStream):
    csi = pyte.ByteStream.csi | {"S": "scroll_up", "T": "scroll_down"}
    events = pyte.ByteStream.events | {"scroll_up", "scroll_down"}


class Terminal:
    """A thread drains the output all the time: a TUI whose terminal is full stops working."""

    def __init__(self, argv, *, env, cwd, rows=ROWS, columns=COLUMNS):
        self._child = pexpect.spawn(argv[0], argv[1:], env=env, cwd=cwd, dimensions=(rows, columns))
        self.pid = self._child.pid
        self.output = bytearray()  # Everything as it came, escapes included.
        self._screen = Screen(columns, rows)
        self._screen.write_process_input = self.send
        self._lock = threading.Lock()
        self._closing = False
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def screen(self):
        with self._lock:
            cells = self._screen.buffer
            columns, rows = range(self._screen.columns), range(self._screen.lines)
            return "\n".join("".join(cells[y][x].data for x in columns).rstrip() for y in rows).strip("\n")

    def wait_for(self, text, *, timeout=DEADLINE_S):
        """Waits until the screen shows a string, or matches a compiled pattern."""
        __tracebackhide__ = True
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        what = f"{text!r} on the screen"
        return wait_for(lambda: pattern.search(self.screen()), what, timeout=timeout, context=self.screen)

    def send(self, text):
        data = text.encode() if isinstance(text, str) else text
        with contextlib.suppress(OSError):  # The program has gone; the next wait shows its screen.
            while data:
                data = data[os.write(self._child.child_fd, data) :]

    def press(self, *keys):
        """Each key is a name in KEYS, `ctrl-x`, or a character."""
        for key in keys:
            self.send(chr(ord(key[-1]) & 0x1F) if key.startswith("ctrl-") else KEYS.get(key, key))

    def type_line(self, text):
        """Enters a line in an agent's composer.

        It goes as a bracketed paste, and Enter only once it shows: both TUIs take an Enter that comes
        hard on the heels of other keys for a line break.
        """
        __tracebackhide__ = True
        tail = text[-ECHO_CHARS:]
        shown = self.screen().count(tail)
        self.send(f"\x1b[200~{text}\x1b[201~")
        wait_for(lambda: self.screen().count(tail) > shown, f"the echo of {text!r}", context=self.screen)
        self.press("enter")

    def wait_exit(self):
        """The exit status, or minus the signal."""
        __tracebackhide__ = True
        wait_for(lambda: not self._child.isalive(), "the program to exit", context=self.screen)
        self._reader.join(1)
        return self._child.exitstatus if self._child.signalstatus is None else -self._child.signalstatus

    def close(self):
        """Hangs up, as closing a terminal window does, and kills the program if it stays."""
        if self._child.isalive():
            os.killpg(self.pid, signal.SIGHUP)
        self._closing = True
        self._reader.join()
        with contextlib.suppress(pexpect.ExceptionPexpect):  # It gives a killed program only 0.1 s to die.
            self._child.close(force=True)
        wait_for(lambda: not self._child.isalive(), "the killed program to die")
        self._child.close()

    def _drain(self):
        stream, pending = Stream(self._screen), b""
        while not self._closing:
            if not select.select([self._child.child_fd], [], [], READ_POLL_S)[0]:
                continue
            try:
                data = os.read(self._child.child_fd, 65536)
            except OSError:  # How Linux reports the end of a pseudo-terminal.
                return
            if not data:
                return
            self.output += data
            data = pending + data
            cut = match.start() if (match := UNFINISHED.search(data)) else len(data)
            data, pending = data[:cut], data[cut:]
            for number in COLOUR_QUERY.findall(data):
                self.send(b"\x1b]%s;rgb:%s\x1b\\" % (number, COLOURS[number]))
            with self._lock:
                stream.feed(UNSUPPORTED.sub(b"", data))
