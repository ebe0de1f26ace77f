"""The person's command as it runs on the server, with its streams led home."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import tempfile
import termios

from bridge.agents.arguments import options_of
from bridge.fleet.ssh.channel import PIECE_BYTES, Channel, encode, in_background, write_all
from bridge.fleet.ssh.messages import ERRORS, INPUT, OUTPUT, Data, Exit, Resize, Start, WantsInput
from bridge.system import environment
from bridge.worktree.git import IDENTITY

# For a run to stop after Ctrl-C, and for a process to end after a hang-up.
STOP_SECONDS, HANG_UP_SECONDS = 20, 5


class Command:
    """Its input is the terminal, if it takes that over. Else it is a socket, on which it asks before it reads."""

    def __init__(self, channel: Channel, start: Start, top: str, directory: str) -> None:
        self.channel, self.is_interrupted, terminal = channel, False, start.terminal
        self.terminal, screen = os.openpty() if terminal.streams else (-1, -1)
        self.resize(terminal.size)
        self.input, asking = socket.socketpair()
        self.takes_terminal = INPUT in terminal.streams
        if terminal.streams and not self.takes_terminal:  # Home's terminal ends the lines.
            modes = termios.tcgetattr(screen)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(screen, termios.TCSANOW, modes)
        self.outputs, ends = dict[int, int](), {INPUT: screen if self.takes_terminal else asking.fileno()}
        for stream in (OUTPUT,) if terminal.is_one_stream else (OUTPUT, ERRORS):
            source, ends[stream] = (self.terminal, screen) if stream in terminal.streams else os.pipe()
            self.outputs.setdefault(source, stream)
        # The server's own identity would go before the person's in the copy's config.
        variables = {name: value for name, value in os.environ.items() if name not in IDENTITY}
        as_json = {"--json"} & {*options_of(start.arguments)}  # For the form of a refusal.
        with tempfile.TemporaryFile() as order, asking:
            order.write(encode(start))
            order.seek(0)
            self.process = subprocess.Popen(
                environment.abg_command("visit", str(order.fileno()), top, *as_json),
                stdin=ends[INPUT],
                stdout=ends[OUTPUT],
                stderr=ends.get(ERRORS, ends[OUTPUT]),
                cwd=directory,
                env=variables | terminal.variables | {"PWD": directory},
                pass_fds=[order.fileno()],
                start_new_session=True,
            )
            for end in set(ends.values()) - {asking.fileno()}:
                os.close(end)
        in_background(self.relay)

    def relay(self) -> None:
        """Until the command ends, rather than its streams, which something that it started may keep open."""
        ended, ending = os.pipe()

        def await_end() -> None:
            self.process.wait()
            os.close(ending)

        in_background(await_end)
        waiting = {ended, self.input.fileno(), *self.outputs}
        while ready := select.select(list(waiting), [], [], None if ended in waiting else 0)[0]:
            for source in ready:
                piece = read(source)
                if not piece:
                    waiting.remove(source)
                else:
                    self.channel.offer(Data(self.outputs[source], piece) if source in self.outputs else WantsInput())
        status = self.process.wait()
        self.channel.offer(Exit(status if status >= 0 else 128 - status))

    def feed(self, piece: bytes) -> None:
        with contextlib.suppress(OSError):  # It has ended.
            if piece:
                write_all(self.terminal if self.takes_terminal else self.input.fileno(), piece)
            else:
                self.input.shutdown(socket.SHUT_WR)

    def resize(self, size: Resize) -> None:
        if self.terminal >= 0:
            with contextlib.suppress(termios.error):
                termios.tcsetwinsize(self.terminal, (size.rows, size.columns))

    def interrupt(self) -> None:
        self.is_interrupted = True
        self.signal(signal.SIGINT)

    def hang_up(self) -> None:
        """As a terminal that is closed, which stops no run. Its input stays open: a part must not pass for all."""
        for seconds, number in ((STOP_SECONDS * self.is_interrupted, signal.SIGHUP), (HANG_UP_SECONDS, signal.SIGKILL)):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
            self.signal(number)

    def signal(self, number: int) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)


def read(source: int) -> bytes:
    try:
        return os.read(source, PIECE_BYTES)
    except OSError:  # So a terminal says that nobody has it open.
        return b""
