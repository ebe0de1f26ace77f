"""JSON lines: the framing of MCP and of our own sockets."""

from typing import Any

import msgspec

from protocol.errors import Refused
from protocol.limits import FRAME_BYTES, JSON_DEPTH


def encode_line(frame: object) -> bytes:
    return msgspec.json.encode(frame) + b"\n"


def decode_frame(data: bytes | str) -> dict[str, Any]:
    """Return the JSON object in `data`, or refuse it."""
    try:
        try:
            frame = msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeError):
            frame = msgspec.json.decode(mend(data))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise Refused("bad_frame", f"The frame is not valid JSON: {error}.") from None
    if not isinstance(frame, dict):
        raise Refused("bad_frame", "A frame must be a JSON object.")
    return frame


def mend(data: bytes | str) -> bytes:
    """JavaScript writes half a surrogate pair where it cut a string. That costs one character, not the frame."""
    import json

    text = data.decode(errors="replace") if isinstance(data, bytes) else data
    return well_formed(json.dumps(json.loads(text), ensure_ascii=False)).encode()


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which is no character and has no UTF-8."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def check_depth(value: object, depth: int = 1) -> None:
    if isinstance(value, dict | list):
        if depth > JSON_DEPTH:
            raise too_deep()
        for member in value.values() if isinstance(value, dict) else value:
            check_depth(member, depth + 1)


def too_deep() -> Refused:
    return Refused("bad_frame", f"The frame nests deeper than the limit of {JSON_DEPTH} levels.")


class LineReader:
    """Turns a stream of bytes into frames. A bad line becomes a refusal, and the next line is read."""

    def __init__(self, limit_bytes: int = FRAME_BYTES) -> None:
        self.limit_bytes = limit_bytes
        self.partial = bytearray()
        self.skipping = False

    def feed(self, data: bytes) -> list[dict[str, Any] | Refused]:
        frames: list[dict[str, Any] | Refused] = []
        *complete, rest = data.split(b"\n")
        for piece in complete:
            self.gather(piece, frames)
            if line := bytes(self.partial).strip():
                frames.append(self.decode(line))
            self.partial.clear()
            self.skipping = False
        self.gather(rest, frames)
        return frames

    def gather(self, piece: bytes, frames: list[dict[str, Any] | Refused]) -> None:
        if self.skipping:
            return
        self.partial += piece
        if len(self.partial) > self.limit_bytes:
            self.partial.clear()
            self.skipping = True
            frames.append(Refused("too_large", f"The frame is over the limit of {self.limit_bytes:,} bytes."))

    @staticmethod
    def decode(line: bytes) -> dict[str, Any] | Refused:
        try:
            frame = decode_frame(line)
            if line.count(b"{") + line.count(b"[") > JSON_DEPTH:
                check_depth(frame)
        except Refused as refusal:
            return refusal
        return frame
