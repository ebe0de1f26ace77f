"""The project's instructions that an agent would not read by itself.

Each agent reads only its own files, and a worktree lacks those that git ignores. The rest comes from the person's
checkout, so that no builder can write what its reviewer is told.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from protocol.text_files import decode_text
from store.pairs import Pair, up_to_work_tree

CLAUDES = ("CLAUDE.md", ".claude/CLAUDE.md")
CLAUDES_LOCAL = "CLAUDE.local.md"
# In each directory Codex reads the first that is there.
CODEXS = ("AGENTS.override.md", "AGENTS.md")
# The local ones come last, so that they have the last word.
NAMES = ("AGENTS.md", *CLAUDES, "AGENTS.override.md", CLAUDES_LOCAL)
# As much as Codex reads of its own.
MOST_BYTES = 32 * 1024
# `abg init` writes one for each agent, which is of no use to the other.
OUR_BLOCK = re.compile(r"^<!-- AgentBridge:start -->$.*?^<!-- AgentBridge:end -->$", re.MULTILINE | re.DOTALL)
# With such a line, Claude Code reads another of these files.
IMPORT = re.compile(rf"(?:^|(?<=\s))@((?:\.\.?/)?(?:{'|'.join(map(re.escape, NAMES))}))\b", re.MULTILINE)


def for_claude(pair: Pair, cwd: str, *, confined: bool) -> str:
    """A confined one has its settings off, and reads only the shared files of its own directory."""
    dirs, names = ([cwd], CLAUDES) if confined else (list(up_to_work_tree(cwd)), (*CLAUDES, CLAUDES_LOCAL))
    own = [path for dir in dirs for path in present(dir, names)]
    if not (own or confined):  # Where it finds none of its own, it falls back on these.
        own = [path for dir in dirs for path in present(dir, ["AGENTS.md"])]
    imported = [os.path.join(os.path.dirname(path), name) for path in own for name in IMPORT.findall(read(path))]
    return lacking(pair, cwd, [*own, *imported])


def for_codex(pair: Pair, cwd: str, fallbacks: Sequence[str] = ()) -> str:
    own = (present(dir, (*CODEXS, *fallbacks))[:1] for dir in up_to_work_tree(cwd))
    return lacking(pair, cwd, [path for paths in own for path in paths])


def lacking(pair: Pair, cwd: str, own: Sequence[str]) -> str:
    """To follow other text. `own` are the files that the agent reads by itself."""
    names, texts = {os.path.relpath(path, cwd) for path in own}, {words_in(path) for path in own}
    parts = []
    for path in candidates(pair):
        name = os.path.relpath(path, pair.cwd)
        if name not in names and (text := words_in(path)) and text not in texts and may_be_told(pair, path):
            texts.add(text)
            parts.append(f"\n\nThe project's instructions in {name} hold for you too:\n\n{text}")
    return fitted(pair, "".join(parts)) if parts else ""


def candidates(pair: Pair) -> Iterator[str]:
    for dir in reversed(list(up_to_work_tree(pair.cwd))):
        yield from present(dir, NAMES)


def present(dir: str, names: Iterable[str]) -> list[str]:
    return [path for name in names if os.path.isfile(path := os.path.join(dir, name))]


def read(path: str) -> str:
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            data = file.read(8 * MOST_BYTES)
            try:
                return decode_text(data).replace("\0", "")
            except ValueError:
                return data.decode(errors="replace").replace("\0", "")
    return ""


def words_in(path: str) -> str:
    """Less an import of another of these files, which is told by itself."""
    lines = OUR_BLOCK.sub("", read(path).replace("\r\n", "\n")).split("\n")
    return IMPORT.sub(r"\1", "\n".join(line for line in lines if not IMPORT.fullmatch(line.strip()))).strip()


def may_be_told(pair: Pair, path: str) -> bool:
    """An agent in the person's directory could have made it a link to what its sandbox hides."""
    from bridge.sandbox import credentials, denials  # Imported late: most launches add no instructions.
    from bridge.sandbox.policy import is_within

    real = os.path.realpath(path)
    hidden = [pair.base, *credentials.places(os.environ), *denials.paths(pair.cwd, pair.cwd, os.environ)]
    return real.endswith(".md") and not any(is_within(real, os.path.realpath(place)) for place in hidden if place)


def fitted(pair: Pair, text: str) -> str:
    from bridge.worktree import known_secrets

    data = known_secrets.mask_of(pair).text(text).encode(errors="replace")
    cut = "\n\n[The rest is cut: read it in the files.]" if len(data) > MOST_BYTES else ""
    return data[:MOST_BYTES].decode(errors="ignore") + cut
