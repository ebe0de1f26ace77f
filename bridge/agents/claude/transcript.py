"""What Claude Code's own files tell: receipts, token usage, work done, and whether it is idle."""

import glob
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec

from protocol.mcp import SERVER_NAME

# ToolSearch only finds tools, ours among them.
NOT_WORK = (f"mcp__{SERVER_NAME}__", "ToolSearch")
# Read in one go, which takes a few milliseconds. The daemon's loop gets its turn between two such slices.
SLICE_BYTES = 256 * 1024


class Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    @property
    def triple(self) -> tuple[int, int, int]:
        cached = self.cache_read_input_tokens or 0
        fresh = (self.input_tokens or 0) + (self.cache_creation_input_tokens or 0)
        return fresh + cached, cached, self.output_tokens or 0


class Body(msgspec.Struct):
    id: str = ""
    model: str = ""
    usage: Usage | None = None
    content: Any = None
    stop_reason: Any = None


class Row(msgspec.Struct, rename="camel"):
    type: str = ""
    timestamp: datetime | None = None
    message: Body | None = None
    attachment: dict[str, Any] | None = None
    operation: Any = None
    content: Any = None
    prompt_id: str | None = None  # The same that the hooks of this turn give.
    is_sidechain: Any = False
    error: Any = None

    @property
    def at(self) -> float:
        return self.timestamp.timestamp() if self.timestamp else 0

    @property
    def taken_text(self) -> str:
        """What this row shows to have entered a turn. A row that only queues a message shows nothing."""
        if self.type == "user" and self.message:
            return text_of(self.message.content)
        if self.attachment and self.attachment.get("type") == "queued_command":
            return text_of(self.attachment.get("prompt"))
        return ""

    @property
    def queued_text(self) -> str:
        return text_of(self.content) if (self.type, self.operation) == ("queue-operation", "enqueue") else ""

    @property
    def last_words(self) -> str:
        """The answer or the error with which this row ends a turn, if it does."""
        if self.type != "assistant" or self.is_sidechain or not self.message:
            return ""
        return text_of(self.message.content) if self.error or self.message.stop_reason == "end_turn" else ""

    @property
    def shows_work(self) -> bool:
        blocks = self.message.content if self.type == "assistant" and self.message else None
        return isinstance(blocks, list) and any(
            isinstance(block, dict)
            and block.get("type") == "tool_use"
            and not str(block.get("name")).startswith(NOT_WORK)
            for block in blocks
        )


def text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return content if isinstance(content, str) else ""


class Transcript:
    """Follows a session's transcript, and those of its subagents."""

    def __init__(self, path: str, offsets: Mapping[str, int] = {}) -> None:
        self.path, self.offsets = path, dict(offsets)
        self.grew_at = 0.0
        self.room = SLICE_BYTES

    @property
    def is_behind(self) -> bool:
        return self.room <= 0

    def new_rows(self) -> Iterator[Row]:
        """The next slice of them."""
        self.room = SLICE_BYTES
        subagents = os.path.join(self.path.removesuffix(".jsonl"), "subagents")
        others = glob.glob(f"{glob.escape(subagents)}/**/*.jsonl", recursive=True) if os.path.isdir(subagents) else []
        for path in (self.path, *others):
            try:
                yield from self.new_rows_in(path)
            except (OSError, ValueError):
                continue  # It is made with the session's first turn. ValueError: no file can have that name.

    def new_rows_in(self, path: str) -> Iterator[Row]:
        size, offset = os.stat(path).st_size, self.offsets.get(path, 0)
        if size == offset:
            return
        self.grew_at = os.stat(path).st_mtime
        with open(path, "rb") as file:
            file.seek(offset if offset < size else 0)
            while self.room > 0 and (line := file.readline()).endswith(b"\n"):
                self.offsets[path], self.room = file.tell(), self.room - len(line)
                try:
                    yield msgspec.json.decode(line, type=Row)
                except (ValueError, RecursionError):
                    continue


def has_conversation(path: str) -> bool:
    """Claude Code writes notes before the first prompt, and refuses to resume a session that has nothing else."""
    transcript = Transcript(path)
    while path and not any(row.type in ("user", "assistant") for row in transcript.new_rows()):
        if not transcript.is_behind:
            return False
    return bool(path)


def read_session(config_dir: str, pid: int) -> dict[str, Any]:
    """Claude Code's note on a running session. Esc fires no hook, so only `status` here shows it."""
    try:
        with open(os.path.join(config_dir, "sessions", f"{pid}.json"), "rb") as file:
            return msgspec.json.decode(file.read(), type=dict[str, Any])
    except (OSError, ValueError):
        return {}


def find_transcript(config_dir: str, session: str) -> str:
    return next(iter(glob.glob(f"{glob.escape(config_dir)}/projects/*/{glob.escape(session)}.jsonl")), "")
