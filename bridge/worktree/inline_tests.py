"""Tests that lie inside a source file: Rust's and Zig's, Vitest's in-source blocks, and examples in documentation."""

import posixpath
import re

_ATTRIBUTE = r"(?:#\[(?:[^\[\]]|\[[^\[\]]*\])*+\]\s*)"
_MARKS_A_TEST = r"(?=#\[(?:cfg\((?:all\()?|\w+::|rs)?test\b)"
# How a block of tests begins, by the file's ending.
_OPENERS = {
    ".rs": rf"{_ATTRIBUTE}*?{_MARKS_A_TEST}{_ATTRIBUTE}+(?:pub\S* |async )*(?:mod|fn) \w+",
    ".zig": r'test (?:"[^"\n]*"|\w+)?',
    **dict.fromkeys((".js", ".jsx", ".mjs", ".ts", ".tsx", ".mts"), r"if \(import\.meta\.vitest\)"),
}
# A brace in a comment or a string closes nothing.
_TOKENS = re.compile(r"""//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|[{};]""", re.S)
_EXAMPLES = {
    ".py": re.compile(r"""^ *>>> .*(?:\n(?! *(?:$|>>> |\"\"\"|''')).*)*""", re.M),
    ".rs": re.compile(r"^ *//[/!] *```.*\n(?: *//[/!].*\n)*? *//[/!] *```", re.M),
}


def may_hold(path: str) -> bool:
    return _ending(path) in _OPENERS or _ending(path) in _EXAMPLES


def has_changed_blocks(path: str, old: str, new: str) -> bool:
    """The first tests of a file weaken nothing."""
    before, after = ([text[start:end].split() for _, start, end in _spans(path, text)] for text in (old, new))
    return bool(before) and before != after


def has_lost_examples(path: str, old: str, new: str) -> bool:
    """One that is changed counts as lost."""
    if not (example := _EXAMPLES.get(_ending(path))):
        return False
    before, after = ({" ".join(found.split()) for found in example.findall(text)} for text in (old, new))
    return not before <= after


def with_blocks_of(path: str, old: str, new: str) -> str:
    """The new code with the old tests, each in the place of the block that has its name."""
    theirs = [(name, old[start:end]) for name, start, end in _spans(path, old)]
    parts, done = [], 0
    for name, start, end in _spans(path, new):
        at = next((at for at, (other, _) in enumerate(theirs) if other == name), None)
        parts += [new[done:start], "" if at is None else theirs.pop(at)[1]]
        done = end
    return "".join([*parts, new[done:], *(f"\n{block}\n" for _, block in theirs)])


def _spans(path: str, text: str) -> list[tuple[str, int, int]]:
    """The name, start and end of each outermost block."""
    if not (opener := _OPENERS.get(_ending(path))):
        return []
    spans: list[tuple[str, int, int]] = []
    pattern, end = re.compile(rf"^[ \t]*({opener})", re.M), 0
    while found := pattern.search(text, end):
        end = _end_of_block(text, found.end())
        spans.append((found[1].split()[-1], found.start(1), end))
    return spans


def _end_of_block(text: str, start: int) -> int:
    depth = 0
    for token in _TOKENS.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth <= 0 and token[0] in ("}", ";"):
            return token.end()
    return len(text)


def _ending(path: str) -> str:
    return posixpath.splitext(path)[1]
