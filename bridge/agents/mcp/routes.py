"""The two ways into an idle Claude. Neither says whether a push arrived: only a receipt does."""

import os
import socket
import sys
from collections.abc import Callable
from typing import Any

from protocol.framing import encode_line

INBOX_SECONDS = 5
USERS = {"codex": "Codex", "human": "Person", "bridge": "AgentBridge"}


def has_inbox() -> bool:
    return bool(os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET"))


def choose(client_name: object) -> str:
    wants_channel = os.environ.get("AGENTBRIDGE_PUSH") == "channel"
    return "socket" if client_name == "claude-code" and has_inbox() and not wants_channel else "channel"


def text_of(push: dict[str, Any]) -> str:
    return "\n".join(filter(None, [push.get("preface"), *(letter["text"] for letter in push["letters"])]))


class Inbox:
    """Claude Code's inbox. It must be written from here, its own child, or it would ask the person first.

    Its socket is often in /tmp, and is never bound again once a cleaning has removed it. On Linux a descriptor of
    the socket's file still leads to it.
    """

    def __init__(self) -> None:
        self.path = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET", "")
        self.kept = ""
        self.keep()

    def keep(self) -> None:
        if sys.platform == "linux" and not self.kept and os.path.exists(self.path):
            self.kept = f"/proc/self/fd/{os.open(self.path, os.O_PATH)}"

    def post(self, push: dict[str, Any]) -> None:
        """Raises OSError if the inbox cannot be reached."""
        self.keep()
        auth = {"type": "auth", "token": os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN", "")}
        # This second line is not in Claude Code's documentation. A test with the real binary guards it.
        message = {"type": "user", "message": {"role": "user", "content": text_of(push)}}
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(INBOX_SECONDS)
            inbox.connect(self.path if os.path.exists(self.path) or not self.kept else self.kept)
            inbox.sendall(encode_line(auth) + encode_line(message))


def by_channel(push: dict[str, Any], write: Callable[[bytes], None]) -> None:
    frames = []
    for letter in push["letters"]:
        sender = letter["from"]
        meta = {
            "message_id": letter["id"],
            "delivery_attempt_id": f"{letter['id']}_{push.get('seq', 0)}",
            "user": USERS.get(sender, sender),
            "user_id": sender,
            "source_type": sender,
            "ts": letter["ts"],
        }
        if "resume_id" in letter:
            meta["resume_id"] = letter["resume_id"]
        params = {"content": letter["text"], "meta": meta}
        frames.append(encode_line({"jsonrpc": "2.0", "method": "notifications/claude/channel", "params": params}))
    write(b"".join(frames))
