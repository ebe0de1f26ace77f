"""The parts of ACP's messages that we read. Unknown fields are ignored."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import field

from bridge.agents.acp.errors import RpcError

VERSION = 1

Json = dict[str, Any]
Shape = TypeVar("Shape")
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]


class Frame(msgspec.Struct, rename="camel"):
    pass


class Capabilities(Frame):
    load_session: bool = False


class Welcome(Frame):
    protocol_version: int
    agent_capabilities: Capabilities = field(default_factory=Capabilities)


class Session(Frame):
    """The answer to `session/new`, or without the id to `session/load`."""

    session_id: str = ""
    models: Json | None = None
    config_options: list[Json] | None = None

    @property
    def model(self) -> str:
        chosen = (option.get("currentValue") for option in self.config_options or () if option.get("id") == "model")
        return str((self.models or {}).get("currentModelId") or next(chosen, "")).rpartition("|")[2]


class Usage(Frame):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_read_tokens: Count | None = None
    total_tokens: Count = 0

    @property
    def tokens(self) -> tuple[int, int, int]:
        """As the core counts them: input with the cached, cached, and output. Agents differ in what includes what."""
        cached = self.cached_read_tokens or 0
        beside = self.total_tokens >= self.input_tokens + cached + self.output_tokens
        return self.input_tokens + (cached if beside else 0), cached, self.output_tokens


class Outcome(Frame):
    stop_reason: str = "end_turn"
    usage: Any = None  # Read apart, since bad figures are no reason to lose the answer.


class Update(Frame):
    """A `session/update`, or the tool call that a request for permission is about."""

    session_update: str = ""
    content: Any = None
    title: str | None = None
    kind: str | None = None
    raw_input: Any = None
    meta: Json | None = field(default=None, name="_meta")

    @property
    def text(self) -> str:
        text = self.content.get("text") if isinstance(self.content, dict) else None
        return text if isinstance(text, str) else ""


class Option(Frame):
    option_id: str
    kind: str


class PermissionRequest(Frame):
    tool_call: Update
    options: list[Option]


def read(value: object, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(value or {}, shape)
    except msgspec.ValidationError as error:
        raise RpcError(f"its answer cannot be read ({error})") from None
