"""Every request that we make of Codex's app-server. A test holds them to the schema that Codex generates."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

from protocol.codex import (
    AccountRead,
    ItemsPage,
    LoadedThreads,
    RateLimitsRead,
    ThreadResult,
    ToolServers,
    TurnResult,
    TurnsPage,
    Welcome,
    Wire,
)

Returned = TypeVar("Returned")


class Request(Wire, Generic[Returned], omit_defaults=True):
    """Its fields are the method's parameters. One that is left at its default is not sent."""

    method: ClassVar[str]
    result: ClassVar[Any] = object

    @property
    def params(self) -> object:
        return self


class ClientInfo(Wire):
    name: str
    title: str
    version: str


class Capabilities(Wire):
    experimental_api: bool


class Text(Wire, tag="text"):
    text: str


class Initialize(Request[Welcome]):
    method, result = "initialize", Welcome
    client_info: ClientInfo
    capabilities: Capabilities


class ReadRateLimits(Request[RateLimitsRead]):
    method, result = "account/rateLimits/read", RateLimitsRead

    @property
    def params(self) -> None:
        return None


class ReadAccount(Request[AccountRead]):
    method, result = "account/read", AccountRead


class ListLoadedThreads(Request[LoadedThreads]):
    method, result = "thread/loaded/list", LoadedThreads


class StartThread(Request[ThreadResult]):
    method, result = "thread/start", ThreadResult
    cwd: str | None = None
    ephemeral: bool = False
    thread_source: str | None = None
    config: dict[str, Any] | None = None


class ForkThread(Request[ThreadResult]):
    method, result = "thread/fork", ThreadResult
    thread_id: str
    thread_source: str
    attach_to_source: bool
    exclude_turns: bool
    config: dict[str, Any] | None = None


class ReadThread(Request[ThreadResult]):
    method, result = "thread/read", ThreadResult
    thread_id: str


class FirstPage(Wire):
    limit: int
    items_view: Literal["full"]


class ResumeThread(Request[ThreadResult]):
    method, result = "thread/resume", ThreadResult
    thread_id: str
    exclude_turns: bool = False
    initial_turns_page: FirstPage | None = None
    cwd: str | None = None
    config: dict[str, Any] | None = None


class Unsubscribe(Request[object]):
    method = "thread/unsubscribe"
    thread_id: str


class MoveToSection(Request[object]):
    method = "thread/section/move"
    thread_id: str
    section_id: None


class InjectItems(Request[object]):
    method = "thread/inject_items"
    thread_id: str
    items: list[Any]


def note(thread: str, text: str) -> InjectItems:
    """Words for the model alone. They start no turn, and the terminal does not show them."""
    content = [{"type": "input_text", "text": text}]
    return InjectItems(thread, [{"type": "message", "role": "developer", "content": content}])


class UpdateSettings(Request[object]):
    method = "thread/settings/update"
    thread_id: str
    approval_policy: Any
    sandbox_policy: Any = None
    permissions: str | None = None  # A profile's name, in place of a `sandbox_policy`.


class ListTurns(Request[TurnsPage]):
    method, result = "thread/turns/list", TurnsPage
    thread_id: str
    items_view: Literal["full", "summary", "notLoaded"]
    sort_direction: Literal["desc"]
    limit: int
    cursor: Any = None


class Deferral(Wire):
    """Which outputs to leave out."""

    command_execution: bool
    mcp_tool_call: bool


class ListItems(Request[ItemsPage]):
    method, result = "thread/items/list", ItemsPage
    thread_id: str
    turn_id: str
    limit: int
    defer_output: Deferral
    cursor: Any = None


class ListToolServers(Request[ToolServers]):
    method, result = "mcpServerStatus/list", ToolServers
    thread_id: str
    server_name: str
    detail: Literal["toolsAndAuthOnly"]


class ReloadToolServers(Request[object]):
    """Starts again those MCP servers that have ended, and leaves the rest alone."""

    method = "config/mcpServer/reload"

    @property
    def params(self) -> None:
        return None


class StartTurn(Request[TurnResult]):
    method, result = "turn/start", TurnResult
    thread_id: str
    client_user_message_id: str
    input: list[Text]
    model: str | None = None
    effort: str | None = None
    approval_policy: str | None = None
    permissions: str | None = None


class SteerTurn(Request[object]):
    method = "turn/steer"
    thread_id: str
    client_user_message_id: str
    input: list[Text]
    expected_turn_id: str


class InterruptTurn(Request[object]):
    method = "turn/interrupt"
    thread_id: str
    turn_id: str
