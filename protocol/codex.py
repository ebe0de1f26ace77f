"""The part of Codex's app-server protocol that we read. Unknown fields are ignored."""

from typing import Any

import msgspec

BRIDGE_SERVER = "agentbridge"
SPEECH_ITEMS = ("agentMessage", "plan")
# Item types that show an agent at work. An MCP call counts unless it is to the bridge.
TOOL_ITEMS = frozenset({
    "commandExecution", "fileChange", "mcpToolCall", "dynamicToolCall", "collabAgentToolCall",
    "webSearch", "imageView", "imageGeneration",
})  # fmt: skip
# After `contextWindowExceeded`, Codex begins the next turn by compacting.
PASSING_ERRORS = frozenset({
    "contextWindowExceeded",
    "serverOverloaded", "internalServerError", "rateLimitExceeded", "httpConnectionFailed",
    "responseStreamConnectionFailed", "responseStreamDisconnected", "responseTooManyFailedAttempts",
})  # fmt: skip


class Wire(msgspec.Struct, rename="camel"):
    pass


class Frame(Wire):
    """A request has `method` and `id`, a notification only `method`, a response only `id`."""

    method: str | None = None
    id: int | str | None = None
    params: msgspec.Raw = msgspec.Raw(b"{}")
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: dict[str, Any] | None = None
    emitted_at_ms: Any = None


class Welcome(Wire):
    user_agent: str = ""


class Status(Wire):
    type: str = "idle"


class Thread(Wire):
    id: str
    status: Status = msgspec.field(default_factory=Status)
    thread_source: Any = None
    source: Any = None
    ephemeral: bool | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    cwd: str | None = None
    created_at: float | None = None
    path: str | None = None  # Of its rollout, the file that keeps its history.

    @property
    def is_the_persons(self) -> bool:
        """Not a title, side or sub-agent thread, nor that of a task's own session."""
        hidden = (
            self.ephemeral or self.parent_thread_id or (isinstance(self.source, dict) and "subAgent" in self.source)
        )
        return not hidden and self.thread_source in (None, "user")


class ChangeKind(msgspec.Struct):
    type: str
    move_path: str | None = None


class FileChange(Wire):
    path: str
    kind: ChangeKind
    diff: str


class Item(Wire):
    type: str
    id: str = ""
    text: Any = None
    phase: Any = None
    client_id: Any = None
    server: Any = None
    error: Any = None
    questions: Any = None
    changes: list[FileChange] = []

    @property
    def found_no_bridge(self) -> bool:
        """A call to one of our tools, after the process that serves them had ended."""
        return self.server == BRIDGE_SERVER and "Transport closed" in str(self.error)


class TurnError(Wire):
    message: str = ""
    codex_error_info: Any = None
    additional_details: str | None = None

    @property
    def kind(self) -> str:
        info = self.codex_error_info
        return str(next(iter(info), "")) if isinstance(info, dict) else str(info)

    @property
    def http_status(self) -> int | None:
        detail = self.codex_error_info.get(self.kind) if isinstance(self.codex_error_info, dict) else None
        status = detail.get("httpStatusCode") if isinstance(detail, dict) else None
        return status if isinstance(status, int) else None

    @property
    def is_lost_login(self) -> bool:
        return self.kind == "unauthorized" or self.http_status == 401

    @property
    def is_passing(self) -> bool:
        """A 403 is how the network in front of the provider turns a client away for a while."""
        if self.http_status is not None and self.http_status < 500:
            return self.http_status in (403, 408, 429)
        return self.kind in PASSING_ERRORS or self.message.startswith("stream disconnected")

    @property
    def is_bad_request(self) -> bool:
        """Of a 400, Codex passes on only the body."""
        is_400 = self.kind == "badRequest" or (self.kind == "other" and "invalid_request_error" in self.message)
        return is_400 or self.http_status in (400, 413, 422)


class Turn(Wire):
    id: str
    status: str = "inProgress"
    error: TurnError | None = None
    items: list[Item] = []
    started_at: float | None = None
    completed_at: float | None = 0  # Null if no end was recorded; 0 from a Codex that does not say.


class Tokens(Wire):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0

    @property
    def triple(self) -> tuple[int, int, int]:
        return self.input_tokens, self.cached_input_tokens, self.output_tokens


class TokenUsage(Wire):
    total: Tokens
    last: Tokens = msgspec.field(default_factory=Tokens)


def usage_in_row(row: bytes) -> TokenUsage | None:
    """What a `token_count` row of a rollout says."""
    try:
        info = msgspec.json.decode(row)["payload"]["info"]
        counts = (info["total_token_usage"], info["last_token_usage"])
        return TokenUsage(*(Tokens(*(int(count[name]) for name in Tokens.__struct_fields__)) for count in counts))
    except (ValueError, LookupError, TypeError):
        return None


class Profile(Wire):
    id: str


class Mode(Wire):
    mode: str


class TurnsPage(Wire):
    data: list[Turn]
    next_cursor: Any = None


class TurnResult(Wire):
    turn: Turn


class ThreadResult(Wire):
    """The answer to `thread/start`, `thread/resume` and `thread/read`, and the body of `thread/started`."""

    thread: Thread
    model: str | None = None
    approval_policy: Any = None
    sandbox: Any = None
    active_permission_profile: Profile | None = None
    collaboration_mode: Mode | None = None
    initial_turns_page: TurnsPage | None = None


class ItemEntry(Wire):
    item: Item


class ItemsPage(Wire):
    data: list[ItemEntry]
    next_cursor: Any = None


class ToolServer(Wire):
    runtime_status: str | None = None


class ToolServers(Wire):
    data: list[ToolServer]


class LoadedThreads(Wire):
    data: list[str]


class StatusChanged(Wire):
    thread_id: str
    status: Status


class TurnChanged(Wire):
    thread_id: str
    turn: Turn


class ItemCompleted(Wire):
    thread_id: str
    turn_id: str
    item: Item


class ToolServerChanged(Wire):
    name: str
    status: str
    thread_id: str | None = None


class TokenUsageUpdated(Wire):
    thread_id: str
    turn_id: str
    token_usage: TokenUsage


class RateLimitsUpdated(Wire):
    rate_limits: dict[str, Any]


class RateLimitsRead(RateLimitsUpdated):
    rate_limits_by_limit_id: dict[str, Any] | None = None


class AccountKind(Wire):
    type: str


class AccountRead(Wire):
    """With no `account`, nobody is logged in. A provider that the person configured may need no login."""

    account: AccountKind | None = None
    requires_openai_auth: bool = True


class ThreadSettings(Wire):
    model: str | None = None
    approval_policy: Any = None
    sandbox_policy: Any = None
    active_permission_profile: Profile | None = None
    collaboration_mode: Mode | None = None


class SettingsUpdated(Wire):
    thread_id: str
    thread_settings: ThreadSettings


class ErrorMet(Wire):
    thread_id: str
    turn_id: str
    error: TurnError
    will_retry: bool = False


class RequestResolved(Wire):
    request_id: int | str


NOTIFICATIONS: dict[str, type[Wire]] = {
    "thread/started": ThreadResult,
    "thread/status/changed": StatusChanged,
    "thread/settings/updated": SettingsUpdated,
    "thread/tokenUsage/updated": TokenUsageUpdated,
    "turn/started": TurnChanged,
    "turn/completed": TurnChanged,
    "item/completed": ItemCompleted,
    "mcpServer/startupStatus/updated": ToolServerChanged,
    "error": ErrorMet,
    "account/rateLimits/updated": RateLimitsUpdated,
    "serverRequest/resolved": RequestResolved,
}

EDIT_APPROVAL = "item/fileChange/requestApproval"
# The server requests that wait for a person, and how to say yes and no. None: only the TUI can answer.
# A yes to `permissions` is filled with those that were asked for.
APPROVALS: dict[str, tuple[dict[str, Any], dict[str, Any]] | None] = {
    "item/commandExecution/requestApproval": ({"decision": "accept"}, {"decision": "decline"}),
    EDIT_APPROVAL: ({"decision": "accept"}, {"decision": "decline"}),
    "item/permissions/requestApproval": ({"permissions": {}}, {"permissions": {}}),
    "mcpServer/elicitation/request": ({"action": "accept", "content": {}}, {"action": "decline"}),
    "item/tool/requestUserInput": None,
}
# What tells the person most about such a request.
APPROVAL_DETAILS = ("command", "reason", "message", "permissions", "grantRoot")
