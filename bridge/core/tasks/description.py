"""What a task did, from all that its builders reported. The last report alone may be of a trifle."""

import re
from collections.abc import Iterable, Sequence

from protocol.events.base import Value
from protocol.events.tasks import TaskReported
from protocol.visible import clip, one_line

SENTENCE_CHARACTERS = 200
# "Done." and "All tests pass." say nothing of the work.
EMPTY = re.compile(
    r"(?:all |task \w+ |the )?(?:(?:tests|checks|criteria) )?(?:is |are |now )?"
    r"(?:done|completed?|finished|fixed|implemented|ok|met|pass(?:ed|ing)?|summary|changes)\W*",
    re.IGNORECASE,
)
BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+")
SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\w\.\w\.)\s+(?=[A-Z`])")


class Description(Value, frozen=True):
    """`text` has every report, oldest first."""

    sentence: str = ""
    text: str = ""


def describe(reports: Sequence[TaskReported], outdated: int = 0) -> Description:
    """The first `outdated` reports answered another spec."""
    texts = [text for text in dict.fromkeys(map(words_of, reports)) if text]
    current = (text for each in reports[outdated:] or reports for text in (each.summary, each.commit_message))
    return Description(next(filter(None, map(first_sentence, current)), ""), "\n\nLater: ".join(texts))


def words_of(report: TaskReported) -> str:
    return report.summary.strip() or report.commit_message.strip()


def main_report(reports: Iterable[TaskReported]) -> str:
    """The first that says anything. It is of the work itself, and later ones are of mending that."""
    return next((each.summary for each in reports if first_sentence(each.summary)), "")


def first_sentence(text: str) -> str:
    """Of those that say something. A line that opens a list goes on with its items."""
    lines = (line for line in text[: 20 * SENTENCE_CHARACTERS].splitlines() if not line.startswith(("#", "```")))
    for paragraph in re.split(r"\n\s*\n", re.sub(r":\n\s*\n", ":\n", "\n".join(lines))):
        for sentence in SENTENCE_END.split(one_line(run_on(paragraph))):
            if sentence and not EMPTY.fullmatch(sentence.strip("*_")):
                return clip(sentence, SENTENCE_CHARACTERS)
    return ""


def run_on(paragraph: str) -> str:
    text = ""
    for line in paragraph.splitlines():
        bullet = BULLET.match(line)
        text += (
            f"{';' if bullet and text[-1:] not in ('', ':', '.') else ''} {line[bullet.end() :] if bullet else line}"
        )
    return text
