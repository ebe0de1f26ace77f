"""Text that goes to a forge under the person's name. It must notify nobody, and act on no issue but its own."""

import re
from collections.abc import Collection, Sequence

from bridge.core.tasks.issue_links import CLOSING, ISSUE, closing_only, issues_in
from protocol.text import digest_of

BODY_CHARACTERS = 65_536  # GitHub's limit.
CUT = "\n\n(The rest was too long for the forge.)"
EDITED = "\n\n---\n\nThe description above was edited by hand, and stays as it is. This one is kept up to date:\n\n"
# It draws nothing, and parts a name from its sign.
GAP = "\u200b"

_AT = re.compile(r"(?<![A-Za-z0-9])(?:@|&(?:commat|#0*64|#x0*40);)(?=[^\s\u200b`])", re.IGNORECASE)
# Bots read `/approve` and `bors r+` at the start of any line, in code too. Gitea has keywords to reopen an issue.
_COMMAND = re.compile(rf"(?im)^(?=/[a-z][\w-]*(?:\s|$)|bors\s)|(?<=\breo)(?=pen(?:s|ed)?[\s:*_\[]{{1,20}}\\?{ISSUE})")
SKIPS_CI = re.compile(r"(?i)\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]")
_MARK = re.compile(r"<!-- agentbridge((?: [\w-]+)*) -->(?:\r?\n|$)")
_OWN = re.compile(r"<!-- agentbridge (?P<length>[0-9]{1,6})-(?P<digest>[\w-]+) -->\n\n")
_OWN_CHARACTERS = 100  # For that mark.
_NUMBER = re.compile("\ue000([0-9]+)\ue001")


def quiet_plain(text: str, closes: Collection[str] = ()) -> str:
    """A title or a commit message. Nor may it switch CI off, which would then seem not to exist."""
    text = re.sub(r"(?im)^skip-checks:", "Skip checks:", SKIPS_CI.sub(r"(\1)", text))
    return _AT.sub(rf"\g<0>{GAP}", _without_commands(text, closes))


def quiet(markdown: str, closes: Collection[str] = ()) -> str:
    """Code keeps its `@`. It loses its closing words, since a squash makes a commit message of the description."""
    text = _without_commands(markdown, closes).replace("\ue000", "")
    # The parser gives no place for code within a line, so each sign is numbered and then looked for.
    numbered = _AT.sub(lambda found: f"{found[0]}\ue000{found.start()}\ue001", text)
    in_code = set(_NUMBER.findall(_read(numbered)[1]))
    parted = _AT.sub(lambda found: found[0] if str(found.start()) in in_code else found[0] + GAP, text)
    prose, own = _read(parted)[0], {line.split()[-1] for line in closes}
    if not _AT.search(prose) and all(own.issuperset(issues_in(found)) for found in CLOSING.finditer(prose)):
        return parted
    # What is left is spelt with markup, as in `clo**ses** #5`. In a code block no markup has a meaning.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n\n".join([*closes, f"{fence}text\n{text}\n{fence}"])


def _without_commands(text: str, closes: Collection[str]) -> str:
    return _COMMAND.sub(GAP, closing_only(text, closes))


def _read(markdown: str) -> tuple[str, str]:
    """Its words as they are drawn, and its code."""
    import html  # Most daemons never need these two.

    from markdown_it import MarkdownIt

    prose, code = [], []
    for block in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown):
        for token in block.children or [block]:
            if token.type in ("fence", "code_block", "code_inline"):
                code.append(token.content)
                prose.append("`")
            elif token.type.startswith("html"):
                prose.append(html.unescape(re.sub(r"<[^<>]*>", "", token.content)))
            else:
                prose.append("\n" if token.type.endswith("break") else token.content)
        prose.append("\n")
    return "".join(prose), " ".join(code)


def marked(text: str, answers: Sequence[str] = ()) -> str:
    """Quiet text as we post it. The mark comes first, where neither an agent's words nor a quotation of ours can."""
    return _cut(f"<!-- {' '.join(['agentbridge', *answers])} -->\n\n{text}", BODY_CHARACTERS)


def described(text: str, old: str = "") -> str:
    """A description with this text in place of ours in the `old` one. Not a word of anybody else's is lost.

    Our mark says what we wrote. If that has been edited it is no longer ours, and the text comes after it.
    """
    old = old.replace("\r\n", "\n")  # As a browser sends it.
    before, after = old + EDITED if old.strip() else "", ""
    for found in _OWN.finditer(old):
        if digest_of(old[found.end() : (end := found.end() + int(found["length"]))]) == found["digest"]:
            before, after = old[: found.start()], old[end:]
    if (room := BODY_CHARACTERS - len(before + after) - _OWN_CHARACTERS) <= len(CUT):
        return old
    own = _cut(text.replace("\r\n", "\n").strip(), room)
    return f"{before}{marked(own, [f'{len(own)}-{digest_of(own)}'])}{after}"


def _cut(whole: str, most: int) -> str:
    if len(whole) <= most:
        return whole
    room = most - len(CUT)
    # The cut may leave half of a code span, or of an issue's number.
    head, _, last = whole[:room].rpartition("\n\n")
    return re.sub(r"\d+$", "", f"{head}\n\n{quiet_plain(last)}"[:room]) + CUT


def answered_by(text: str) -> list[str] | None:
    """The ids of the comments that it answers. None if it does not bear our mark."""
    return found[1].split() if (found := _MARK.match(text)) else None
