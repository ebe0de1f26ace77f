"""Text that goes to a forge under the person's name. It must notify nobody, and act on no issue but its own."""

import html
import re
from collections.abc import Collection, Sequence

from bridge.core.tasks.issue_links import CLOSING, ISSUE, closing_only, issues_in

BODY_CHARACTERS = 65_536  # GitHub's limit.
CUT = "\n\n(The rest was too long for the forge.)"
# It draws nothing, and parts a name from its sign.
GAP = "\u200b"

_AT = re.compile(r"(?<![A-Za-z0-9])(?:@|&(?:commat|#0*64|#x0*40);)(?=[^\s\u200b`])", re.IGNORECASE)
# Bots read `/approve` and `bors r+` at the start of any line, in code too. Gitea has keywords to reopen an issue.
_COMMAND = re.compile(rf"(?im)^(?=/[a-z][\w-]*(?:\s|$)|bors\s)|(?<=\breo)(?=pen(?:s|ed)?[\s:*_\[]{{1,20}}\\?{ISSUE})")
_SKIP_CI = re.compile(r"(?i)\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]")
_MARK = re.compile(r"<!-- agentbridge((?: [\w-]+)*) -->(?:\r?\n|$)")
_NUMBER = re.compile("\ue000([0-9]+)\ue001")


def quiet_plain(text: str, closes: Collection[str] = ()) -> str:
    """A title or a commit message. Nor may it switch CI off, which would then seem not to exist."""
    text = re.sub(r"(?im)^skip-checks:", "Skip checks:", _SKIP_CI.sub(r"(\1)", text))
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
    from markdown_it import MarkdownIt  # Most daemons never need it.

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
    whole = f"<!-- {' '.join(['agentbridge', *answers])} -->\n\n{text}"
    if len(whole) <= BODY_CHARACTERS:
        return whole
    room = BODY_CHARACTERS - len(CUT)
    # The cut may leave half of a code span, or of an issue's number.
    head, _, last = whole[:room].rpartition("\n\n")
    return re.sub(r"\d+$", "", f"{head}\n\n{quiet_plain(last)}"[:room]) + CUT


def answered_by(text: str) -> list[str] | None:
    """The ids of the comments that it answers. None if it does not bear our mark."""
    return found[1].split() if (found := _MARK.match(text)) else None
