"""What a scripted agent does: rules in a JSON file, matched on the user's text.

    script = Script(path)
    script.on("review", Say("Looking.", "commentary"), Wait(gate), Say("[IMPORTANT] Two bugs."))
    script.on("deploy", Fail("overloaded"), once=True)

The first rule whose `match` occurs in the text wins; with none, the agent echoes. The file is read
again for every input, so rules may be added while the agent runs.
"""

import os
import time
from typing import Any, Literal

import msgspec

from store.files import write_atomically

SCRIPT_VARIABLE = "ABG_STANDIN_SCRIPT"
GATE_POLL_S = 0.01  # A gate is a file, so that any process can open it; this keeps it prompt.

Failure = Literal["overloaded", "server", "unauthorized", "throttled", "context", "quota", "invalid"]


class _Step(msgspec.Struct, frozen=True, tag=True, tag_field="do", forbid_unknown_fields=True):
    pass


class Say(_Step, frozen=True):
    text: str
    phase: str | None = "final_answer"


class Burst(_Step, frozen=True):
    """`count` messages at full speed, each `prefix` and then its number, from 0."""

    count: int
    prefix: str = "message "
    phase: str | None = "commentary"

    def messages(self) -> list[Say]:
        return [Say(f"{self.prefix}{number}", self.phase) for number in range(self.count)]


class Wait(_Step, frozen=True):
    """The model thinks until the file `gate` exists. A steer abandons the steps that remain."""

    gate: str

    def arrive(self) -> None:
        open(f"{self.gate}.reached", "w").close()

    def reached(self) -> bool:
        return os.path.exists(f"{self.gate}.reached")

    def open(self) -> None:
        open(self.gate, "w").close()

    def is_open(self) -> bool:
        return os.path.exists(self.gate)


class Fail(_Step, frozen=True):
    kind: Failure = "server"


class Limit(_Step, frozen=True):
    """The usage limit is met. Without `resets_at` (Unix seconds) no rate limits are reported.

    In a rule, `seconds` sets it from the moment at which the rule is used, however late that is.
    """

    resets_at: int | None = None
    seconds: int = 0


class Window(msgspec.Struct, frozen=True):
    used_percent: int
    resets_at: int
    minutes: int = 300


class RateLimits(_Step, frozen=True):
    """What the current model response reports. Put it before that response's messages."""

    primary: Window | None = None
    secondary: Window | None = None


class Usage(_Step, frozen=True):
    """The tokens of the current model response. Put it before that response's messages."""

    input: int = 100
    cached: int = 20
    output: int = 10
    reasoning: int = 3


class CallTool(_Step, frozen=True):
    tool: str
    arguments: dict[str, Any] = {}
    server: str = "agentbridge"


class Shell(_Step, frozen=True):
    """A command in the thread's directory. A steer waits for it, unseen, and an interrupt drops that."""

    command: str
    ask_approval: bool = False


class WriteFile(_Step, frozen=True):
    """Writes `path`, relative to the project directory, and shows as no item."""

    path: str
    text: str

    def write(self, project: str) -> None:
        target = os.path.join(project, self.path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(target, "w", encoding="utf-8") as file:
            file.write(self.text)


class SpawnAgent(_Step, frozen=True):
    """Starts a sub-agent in a thread of its own, with `message` as its input."""

    message: str


ToolStep = CallTool | Shell | SpawnAgent
Step = Say | Burst | Wait | Fail | Limit | RateLimits | Usage | WriteFile | ToolStep


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    match: str
    steps: list[Step]
    once: bool = False


def echo(text: str) -> list[Step]:
    return [Say(f"echo: {text}")]


def timed(step: Step) -> Step:
    return Limit(int(time.time()) + step.seconds) if isinstance(step, Limit) and step.seconds else step


class Script:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)

    def rules(self) -> list[Rule]:
        try:
            with open(self.path, "rb") as file:
                return msgspec.json.decode(file.read(), type=list[Rule])
        except FileNotFoundError:
            return []

    def on(self, match: str, *steps: Step | str, once: bool = False) -> None:
        """Adds a rule after the others. A plain string is a final answer."""
        rule = Rule(match, [Say(step) if isinstance(step, str) else step for step in steps], once)
        write_atomically(self.path, msgspec.json.encode([*self.rules(), rule]), durable=False)

    def steps_for(self, text: str) -> list[Step] | None:
        for index, rule in enumerate(self.rules()):
            if rule.match in text and (not rule.once or self._claim(index)):
                return [timed(step) for step in rule.steps]
        return None

    def _claim(self, index: int) -> bool:
        """A file marks a rule as used, so that it stays used when the agent is killed."""
        try:
            open(f"{self.path}.used-{index}", "x").close()
        except FileExistsError:
            return False
        return True

    def record_input(self, text: str) -> None:
        with open(f"{self.path}.inputs", "ab") as file:
            file.write(msgspec.json.encode(text) + b"\n")

    def inputs(self) -> list[str]:
        """Every input that the agent ran, in order, across restarts."""
        try:
            with open(f"{self.path}.inputs", "rb") as file:
                return [msgspec.json.decode(line, type=str) for line in file if line.endswith(b"\n")]
        except FileNotFoundError:
            return []
