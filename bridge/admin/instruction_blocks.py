"""Our marked block in the agents' instruction files. Every other byte of such a file stays as it is."""

import json
import os
import re
from typing import Literal, NamedTuple

from store.files import write_atomically

START = "<!-- AgentBridge:start -->"
END = "<!-- AgentBridge:end -->"

# By byte-order mark, the codec that writes the same order and adds no mark of its own.
_CODECS = {"\ufeff".encode(name): name for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")}
_MARKER = re.compile(rf"[ \t]*({re.escape(START)}|{re.escape(END)})[ \t]*")
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})(.*)")
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")


class FileResult(NamedTuple):
    """`message` is a sentence for the person. For `skipped` it gives the cause and the remedy."""

    path: str
    state: Literal["created", "appended", "updated", "unchanged", "skipped"]
    message: str


class _Unfit(Exception):
    """The file cannot take the block without a risk to the person's text."""


def keep_blocks(dir: str, claude_body: str, codex_body: str) -> list[FileResult]:
    """One result for each file, so only one when the two names lead to the same file."""
    claude, codex = os.path.join(dir, "CLAUDE.md"), os.path.join(dir, "AGENTS.md")
    if _same_file(claude, codex):
        return [keep_block(claude, f"{claude_body.strip()}\n\n{codex_body.strip()}")]
    return [keep_block(claude, claude_body), keep_block(codex, codex_body)]


def keep_block(path: str, body: str) -> FileResult:
    target = os.path.realpath(path)
    try:
        _check_link(path, target)
        old = _read(target)
        new, replaced = _with_block(old or b"", body)
        if new == old:
            return FileResult(path, "unchanged", f"{path} is up to date.")
        _write(target, old, new)
    except _Unfit as error:
        return FileResult(path, "skipped", f"Skipped {path}: {error}")
    except OSError as error:
        return FileResult(path, "skipped", f"Skipped {path}: {error.strerror}. Fix that, then run `abg init` again.")
    if old is None:
        return FileResult(path, "created", f"Created {path}.")
    if replaced:
        return FileResult(path, "updated", f"Updated the block in {path}.")
    return FileResult(path, "appended", f"Added the block to {path}.")


def _same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:  # A link may lead to a file that is yet to be made.
        return os.path.realpath(one) == os.path.realpath(other)


def _check_link(path: str, target: str) -> None:
    """A cloned repository's link must not make us write into, say, the person's shell profile."""
    beside = os.path.dirname(target) == os.path.realpath(os.path.dirname(path))
    if not beside and not target.lower().endswith(".md"):
        raise _Unfit(f"it is a link to {target}, which is no Markdown file. Point it at one, or remove it.")


def _read(path: str) -> bytes | None:
    if not os.path.lexists(path):
        return None
    if not os.path.isfile(path):
        raise _Unfit("it is not a regular file. Move it away, then run `abg init` again.")
    with open(path, "rb") as file:
        return file.read()


def _with_block(data: bytes, body: str) -> tuple[bytes, bool]:
    """The file's new bytes, and whether it had a block before."""
    mark, encoding, errors = _encoding(data)
    try:
        text = data[len(mark) :].decode(encoding, errors)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise _Unfit("it is not text. Save it as UTF-8, then run `abg init` again.")
    newline = match[0] if (match := re.search(r"\r\n?|\n", text)) else "\n"
    inside = newline + "".join(line + newline for line in body.strip().splitlines())
    if re.search("[\udc80-\udcff]", text):
        # The encoding is unknown, but ASCII is safe in all, and Markdown reads character references.
        inside = inside.encode("ascii", "xmlcharrefreplace").decode()
    if place := _find_block(text):
        text = text[: place[0]] + inside + text[place[1] :]
    else:
        gap = "" if not text or text.endswith(newline * 2) else newline * (1 if text[-1] in "\r\n" else 2)
        text += gap + START + inside + END + newline
    return mark + text.encode(encoding, errors), place is not None


def _encoding(data: bytes) -> tuple[bytes, str, str]:
    """The byte-order mark, and a codec and error handler that give back the very bytes they read."""
    found = json.detect_encoding(data)
    mark = data[: len("".encode(found))]
    encoding = _CODECS.get(mark, found)
    return mark, encoding, "surrogateescape" if encoding == "utf-8" else "surrogatepass"


def _find_block(text: str) -> tuple[int, int] | None:
    """Where the start marker's line ends and the end marker's line begins. Markers in code are examples."""
    markers: list[tuple[str, int, re.Match[str]]] = []
    fence, fence_line = "", 0
    for number, line in enumerate(_LINE.finditer(text), 1):
        in_block = bool(markers) and markers[-1][0] == START
        if not in_block and (found := _FENCE.fullmatch(line[1])):
            if not fence:
                fence, fence_line = found[1], number
            elif found[1].startswith(fence) and not found[2].strip():
                fence = ""
        elif not fence and (found := _MARKER.fullmatch(line[1])):
            markers.append((found[1], number, line))
    if [marker for marker, _, _ in markers] == [START, END]:
        return markers[0][2].end(1), markers[1][2].start()
    if markers:
        listed = ", ".join(f"{marker} on line {number}" for marker, number, _ in markers[:4])
        raise _Unfit(f"it has {listed}. Leave one start marker and then one end marker, or neither.")
    if fence:
        raise _Unfit(f"the code fence on line {fence_line} is never closed. Close it, then run `abg init` again.")
    return None


def _write(path: str, old: bytes | None, new: bytes) -> None:
    if old is None:
        _create(path, new)
        return
    status = os.stat(path)
    if not os.access(path, os.W_OK):
        raise _Unfit("it is read-only. Make it writable, then run `abg init` again.")
    if status.st_nlink > 1:
        _overwrite(path, old, new)
    else:
        write_atomically(path, new, like=status)


def _create(path: str, data: bytes) -> None:
    with open(path, "xb"):
        pass  # The umask decides the mode, which the atomic write then keeps.
    try:
        _write(path, b"", data)
    except OSError:
        os.unlink(path)
        raise


def _overwrite(path: str, old: bytes, new: bytes) -> None:
    """A rename would part hard links. Grow the file first, so that a full disk harms none of its bytes."""
    with open(path, "r+b", buffering=0) as file:
        try:
            growth = new[len(old) :]
            while growth:
                growth = growth[os.pwrite(file.fileno(), growth, len(new) - len(growth)) :]
        except OSError:
            file.truncate(len(old))
            raise
        file.write(new)
        file.truncate(len(new))
        os.fsync(file.fileno())
