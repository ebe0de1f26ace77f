"""One Claude Code process that speaks stream-json. Its mail reaches it by its inbox, as in a terminal."""

import contextlib
import os
import subprocess
from typing import Any

from bridge.agents.claude import launch
from bridge.system import processes, roster
from bridge.system.process_tree import ProcessTree
from protocol.framing import LineReader, encode_line
from store.files import open_private
from store.pairs import Pair

ARGUMENTS = (
    "--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json",
    "--permission-prompt-tool=stdio",
)  # fmt: skip
# An idle Claude Code ends well within this once its input closes, and saves its session on the way.
PARTING_SECONDS = 5
# Enough of its standard error to say why it ended.
LAST_WORDS_CHARACTERS = 500


class Headless:
    def __init__(self, pair: Pair, session: str, unattended: bool) -> None:
        """With no `session`, it starts a new one."""
        arguments = [*ARGUMENTS, *([f"--resume={session}"] if session else [])]
        prepared = launch.prepare(pair, arguments, unattended=unattended, channel=False, headless=True)
        self.pair, self.lines = pair, LineReader()
        with open(self.errors_path, "wb", opener=open_private) as errors:
            # In a session of its own, so that Ctrl-C reaches the run alone.
            self.process = subprocess.Popen(
                prepared.argv, env=prepared.env, cwd=pair.cwd, start_new_session=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
            )  # fmt: skip
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        roster.enrol(pair, "headless", self.process.pid)  # For `abg kill`, should the run die first.
        self.birth = processes.birth_of(self.process.pid)
        os.set_blocking(self.output.fileno(), False)

    @property
    def errors_path(self) -> str:
        return self.pair.path("claude-headless.log")

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def frames(self) -> list[dict[str, Any]]:
        """What it has written since the last call."""
        frames = []
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self.output.fileno(), 1 << 16):
                frames += [frame for frame in self.lines.feed(data) if isinstance(frame, dict)]
        return frames

    def respond(self, request_id: str, response: dict[str, Any]) -> None:
        answer = {"subtype": "success", "request_id": request_id, "response": response}
        with contextlib.suppress(BrokenPipeError):  # Its death is noticed elsewhere.
            self.input.write(encode_line({"type": "control_response", "response": answer}))
            self.input.flush()

    def last_words(self) -> str:
        with open(self.errors_path, errors="replace") as errors:
            said = errors.read()[-LAST_WORDS_CHARACTERS:].strip()
        return said or f"exit status {self.process.returncode}"

    def end(self, idle: bool) -> None:
        """End it and all that it started."""
        if idle:
            self.close_input()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(PARTING_SECONDS)
        # In mid-turn the signal comes first: a closed input would deny a waiting request, and let the turn go on.
        ProcessTree(self.pair.dir, [(self.process.pid, self.birth)]).end()
        self.process.wait()
        self.close_input()
        self.output.close()

    def close_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.input.close()
