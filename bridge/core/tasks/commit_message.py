"""What a task's commit says: the builder's words, the issues that the spec closes, and our facts as trailers.

The trailers claim only what the log shows of this very snapshot, and no other text can pass for one.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence

from msgspec import Struct

from bridge.core.forge_text import SKIPS_CI, quiet_plain
from bridge.core.tasks import description, issue_links
from bridge.core.tasks.state import Task
from protocol.events.tasks import SpecReplaced, TaskAdded, TaskReported
from protocol.visible import clip, one_line, safe

WIDTH = 72
SUBJECT_CHARACTERS, BODY_CHARACTERS = 200, 8000
OURS = "Task|Builder|Reviewer|Check|Accepted"
# Beside ours, those that speak for a person or steer a forge.
TRAILER = re.compile(rf"^(\s*(?:{OURS}|\w[\w-]*-by|Change-Id|skip-checks))\s*:", re.IGNORECASE)
# Git would take these for the start of a patch, or of the diff below a message.
ENDS_MESSAGE = re.compile(r"---(?:\s|$)|diff -|Index: |.*-- >8 --")
CONVENTIONAL = re.compile(r"(?:feat|fix|docs|test|chore|refactor|perf|build|ci|style|revert)(?:\(.*?\))?!?: (.)")
TYPES = {"fix": r"fix|bug|repair|correct", "docs": r"doc(?:s|ument)", "test": r"test", "refactor": r"refactor|rename"}


class Credits(Struct, frozen=True):
    """`spec` and `reports` are places in the log. `subjects` are those of the repository's recent commits."""

    title: str
    spec: int
    trailers: tuple[str, ...]
    reports: tuple[int, ...] = ()
    subjects: tuple[str, ...] = ()
    signoff: bool = False
    issue: int = 0  # Then the only one that it closes.
    is_pushed: bool = False


def credits(task: Task) -> Credits:
    """A check goes by its label, since its command may hold a password."""
    labels = [check.label for check in task.checks if check.lane != "setup"]
    checks = [f"Check: {label} ({task.proof.results.get(label, 'not run')})" for label in labels] or ["Check: none"]
    reviewers = [f"Reviewer: {member}" for member in task.proof.approvals]
    accepted = ["Accepted: by the person, in place of a review"] if task.round.accepted else []
    return Credits(
        title=task.spec.title,
        spec=task.spec.seq,
        trailers=(f"Task: {task.id}", f"Builder: {task.crew.builder}", *reviewers, *accepted, *checks),
        reports=tuple(seq for seq in task.texts.reports if seq > task.spec.seq),
        subjects=task.texts.subjects,
        signoff=task.terms.signoff,
        issue=task.spec.issue,
        is_pushed=bool(task.terms.pr),
    )


def compose(credits: Credits, spec: TaskAdded | SpecReplaced, reports: Sequence[TaskReported]) -> str:
    closings = issue_links.closings(credits.issue, spec)
    given = (lines_of(each.commit_message) for each in reversed(reports))
    first, *body = next(filter(None, given), None) or [titled(credits), *told(spec, reports)]
    words = "\n".join([subject(first), "", *wrapped(body)])
    words = SKIPS_CI.sub(r"(\1)", issue_links.closing_only(words, closings))
    words = quiet_plain(words, closings) if credits.is_pushed else words
    said = {line.split()[-1] for line in issue_links.closed_by(words)}
    missing = [line for line in closings if line.split()[-1] not in said]
    paragraphs = (re.sub(r"\n{3,}", "\n\n", words).strip(), "\n".join(missing), "\n".join(credits.trailers))
    return "\n\n".join(filter(None, paragraphs))


def lines_of(message: str) -> list[str]:
    """A subject may well open with `check:`, as the name of a part. So only the body loses its trailers."""
    text = re.sub(r"(?s)\A```\w*\n(.*)\n```\Z", r"\1", safe(message).strip())
    if "\n" not in text and "\\n\\n" in text:  # The model has escaped it twice.
        text = text.replace("\\n", "\n")
    first, _, body = text.strip().partition("\n")
    return [first, *body_of(body)] if subject(first) else []


def body_of(text: str) -> list[str]:
    lines = (re.sub(r"^#+ +", "", line).rstrip() for line in safe(text[:BODY_CHARACTERS]).splitlines())
    return [line for line in lines if not TRAILER.match(line)]


def subject(line: str) -> str:
    """A rebase would fold a commit that opens with `fixup!` into another, and drop a line that opens with `#`."""
    line = re.sub(r"^(?:(?:fixup|squash|amend)! *|#+ +)+", "", one_line(line))
    return clip(re.sub(rf"^({OURS}|[\w-]+-(?i:by)) *:", r"\1 -", line), SUBJECT_CHARACTERS)


def titled(credits: Credits) -> str:
    """The task's title, with a type if most recent commits have one."""
    title = one_line(credits.title).rstrip(".")
    initials = [found[1] for found in map(CONVENTIONAL.match, credits.subjects) if found]
    if 2 * len(initials) <= len(credits.subjects) or CONVENTIONAL.match(title):
        return title
    kind = next((kind for kind, words in TYPES.items() if re.match(words, title, re.IGNORECASE)), "feat")
    title = re.sub(r"(?i)^(?:fix|bug|docs):? +(?=[^\W\d])", "", title)
    case = str.lower if 2 * sum(map(str.islower, initials)) >= len(initials) else str.upper
    return f"{kind}: {case(title[0]) + title[1:] if title[1:2].islower() else title}"


def told(spec: TaskAdded | SpecReplaced, reports: Sequence[TaskReported]) -> list[str]:
    """The body, where the builder has written no message."""
    criteria = [f"- {one_line(criterion.text)}" for criterion in spec.criteria]
    lines = body_of(description.main_report(reports))
    report = [line for line in lines if not description.EMPTY.fullmatch(line.strip("*_"))]
    return [*report, "", *(["Criteria:", *criteria] if criteria else [])]


def wrapped(lines: Sequence[str]) -> Iterator[str]:
    """Indented lines stay whole. Wrapping may bring any word to the start of a line, so this looks at each again."""
    for line in lines:
        hang = " " * bullet.end() if (bullet := description.BULLET.match(line)) else ""
        parts = textwrap.wrap(line, WIDTH, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False)
        for part in parts if len(line) > WIDTH and (hang or not line[0].isspace()) else [line]:
            yield f" {part}" if ENDS_MESSAGE.match(part) or part.startswith("#") else TRAILER.sub(r"\1 -", part)
