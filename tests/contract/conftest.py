"""Every test here runs twice: on the stand-in Codex, and on the real one against the mock model."""

import pytest

from tests.harness import wait_for


class Codex:
    """An app-server of the test's own, with no bridge."""

    def __init__(self, sandbox):
        self.sandbox, self.script = sandbox, sandbox.codex_script
        self.socket = sandbox.root / "app-server.sock"
        self.process = None

    def command(self, *overrides):
        flags = [word for override in overrides for word in ("-c", override)]
        return ["codex", "app-server", "--listen", f"unix://{self.socket}", *flags]

    def start(self, *overrides):
        self.process = self.sandbox.spawn(*self.command(*overrides))

    def crash_and_restart(self):
        self.sandbox.kill(self.process)
        self.start()

    def connect(self, name="bridge", **capabilities):
        if not self.process:
            self.start()
        return self.sandbox.codex_client(self.socket, name=name, **capabilities)

    def hang(self, client, thread, *after):
        """Starts a turn and waits until its model hangs. Returns the turn and the gate."""
        gate = self.sandbox.gate()
        self.script.on("hang", gate, *after, once=True)
        turn = client.start_turn(thread, "hang", "hanging")
        wait_for(gate.reached)
        return turn, gate


@pytest.fixture
def codex(any_codex):
    return Codex(any_codex)


@pytest.fixture
def tui(codex):
    return codex.connect("codex-tui")


@pytest.fixture
def thread(tui):
    """A thread of the TUI's with no turn, which can be resumed."""
    thread = tui.start_thread()
    tui.call("thread/section/move", threadId=thread, sectionId=None)
    return thread


@pytest.fixture
def bridge(codex, thread):
    """A second client, subscribed to the thread."""
    bridge = codex.connect()
    bridge.resume(thread)
    return bridge
