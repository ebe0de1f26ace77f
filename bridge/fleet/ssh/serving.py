"""`abg over-ssh`: the server's end of the link, which lasts for one command."""

import os
import signal
import time

import msgspec

from bridge.fleet.ssh import messages
from bridge.fleet.ssh.channel import Channel, Lost, write_all
from bridge.fleet.ssh.command import HANG_UP_SECONDS, STOP_SECONDS, Command
from bridge.fleet.ssh.copy import Copy
from bridge.fleet.ssh.messages import GREETING, INPUT, PROTOCOL, Data, Done, Failed, Message
from protocol import __version__
from protocol.errors import Refused

# After a lost link, this process is gone by then, even if it is stuck in a write.
LAST_SECONDS = STOP_SECONDS + 2 * HANG_UP_SECONDS


def main(silence_seconds: int) -> int:
    source, sink = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # An sshd that was started in the background may hand these down as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    write_all(sink, f"{GREETING} {PROTOCOL} {__version__} {time.time():.3f}\n".encode())
    channel = Channel(source, sink, silence_seconds, lambda: signal.alarm(LAST_SECONDS))
    responder = None
    try:
        responder = Responder(channel, Copy(channel.expect(messages.Open)))
        while True:
            responder.serve(channel.receive())
    except Lost:
        return 0
    finally:
        if responder and responder.command:
            responder.command.hang_up()


class Responder:
    def __init__(self, channel: Channel, copy: Copy) -> None:
        self.channel, self.copy = channel, copy
        self.command: Command | None = None

    def serve(self, request: Message | Data) -> None:
        try:
            if answer := self.answer(request):
                self.channel.send(answer)
        except Refused as refusal:
            self.channel.send(Failed(refusal.code, f"On the server: {refusal}"))
        except OSError as error:
            self.channel.send(Failed("system", f"On the server, the system refused: {error}. Mend that and try again."))

    def answer(self, request: Message | Data) -> Message | None:
        match request:
            case messages.Look():
                return self.copy.look(request)
            case messages.Put():
                self.copy.put(self.channel, request)
                return Done()
            case messages.Get():
                self.copy.get(self.channel, request)
            case messages.Move():
                self.copy.move(request)
                return Done()
            case messages.Write():
                self.copy.write(request)
            case messages.Furnish():
                return Done(self.copy.furnish(request))
            case messages.Tally():
                from bridge.fleet.ssh import ledger  # With all of the core.

                return messages.Tally(msgspec.json.encode(ledger.tasks_in(self.copy.top)))
            case messages.Start():
                self.copy.end_turn()
                self.command = Command(self.channel, request, self.copy.top, self.copy.directory(request.directory))
            case Data() if request.stream == INPUT and self.command:
                self.command.feed(request.piece)
            case messages.Resize() if self.command:
                self.command.resize(request)
            case messages.Interrupt() if self.command:
                self.command.interrupt()
        return None
