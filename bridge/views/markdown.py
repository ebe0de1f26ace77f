"""The Markdown form, for a pull request: outcomes first, and the conversation folded away."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from bridge.core.tasks.issue_links import CLOSING
from bridge.views.export import PAUSE_COLUMNS, Document, envelope, pause_cells
from bridge.views.history import MessageView
from bridge.views.phrases import stamp
from bridge.views.task_page import MET, Row, Section, task_page
from bridge.views.task_view import TaskView
from protocol.visible import one_line, safe

# What has a meaning inside a line, to CommonMark or to GitHub. The colon and the dot would start a bare link.
ACTIVE = re.compile(r"[\\`*_\[\]<>&|~#$]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)", re.IGNORECASE)
CODE_SPAN = r"(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)"
# GitHub notifies whoever is named, escaped or not, unless the name is code.
MENTION = r"(?<!\w)@[A-Za-z0-9][\w/-]*"
# Nor does it close an issue.
TO_DEFUSE = rf"{MENTION}|(?i:{CLOSING.pattern})"
FENCED = re.compile(r"^ {0,3}(`{3,}|~{3,})[^`\n]*\n(.*?)\n {0,3}\1[`~]* *$", re.MULTILINE | re.DOTALL)
BULLET = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s+")


def inline(text: str, spans: bool = True) -> str:
    """Text that shows as it was written. Its code spans stay code, in which nothing has a meaning."""
    text, written, end = one_line(text), "", 0
    for found in re.finditer(f"{CODE_SPAN}|{TO_DEFUSE}" if spans else MENTION, text):
        # Two spans that touched would run together, and what follows could fall out of both.
        gap = escaped(text[end : found.start()]) or (" " if end else "")
        written, end = written + gap + (found[0] if found[0][0] == "`" else code(found[0])), found.end()
    return written + escaped(text[end:])


def escaped(text: str) -> str:
    return ACTIVE.sub(r"\\\g<0>", text)


def ticks(text: str, least: int) -> str:
    """More backticks in a row than the text has, so that nothing in it can close them."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = one_line(text)
    pad = " " if "`" in text else ""
    return f"{ticks(text, 1)}{pad}{text}{pad}{ticks(text, 1)}"


def block(text: str, language: str = "text") -> str:
    return f"{ticks(text, 3)}{language}\n{safe(text)}\n{ticks(text, 3)}"


def prose(text: str) -> Iterator[str]:
    """An agent's Markdown, with its paragraphs, lists and code and nothing else."""
    parts = FENCED.split(safe(text))
    for index in range(0, len(parts), 3):
        for paragraph in filter(str.strip, re.split(r"\n\s*\n", parts[index])):
            yield "\n".join(prose_line(line) for line in paragraph.split("\n") if line.strip())
        yield from map(block, parts[index + 2 : index + 3])


def prose_line(line: str) -> str:
    """An empty item would make a heading of the line above it."""
    item = inline(line[bullet.end() :]) if (bullet := BULLET.match(line)) else ""
    return f"- {item}" if item else inline(line)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def folded(label: str, paragraphs: Iterable[str]) -> Iterator[str]:
    return chain([f"<details><summary>{label}</summary>"], paragraphs, ["</details>"])


def render(document: Document) -> Iterator[str]:
    paragraphs = pull_request(document) if document.task else whole(document)
    return (f"{paragraph}\n\n" for paragraph in paragraphs if paragraph)


def description(view: TaskView) -> str:
    """A task as the body of a pull request."""
    return "\n\n".join(filter(None, task(view)))


def whole(document: Document) -> Iterator[str]:
    yield f"# {inline(document.title)}"
    yield document.period
    yield from map(description, document.tasks)
    if document.pauses:
        rows = [PAUSE_COLUMNS, ["---"] * len(PAUSE_COLUMNS)]
        rows += [[inline(cell, spans=False) for cell in pause_cells(pause)] for pause in document.pauses]
        yield "## Pauses"
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    yield "## Conversation"
    yield from folded("All messages", chain.from_iterable(map(message, document.messages)))


def pull_request(document: Document) -> Iterator[str]:
    """One task, and only what the agents and the person wrote to each other."""
    yield from map(description, document.tasks)
    said = (entry for entry in document.conversation if entry.urgency != "filtered")
    if first := next(said, None):
        yield from folded("Messages", chain.from_iterable(map(message, chain([first], said))))


def message(entry: MessageView) -> Iterator[str]:
    who, state = envelope(entry)
    yield " · ".join(filter(None, [f"**{inline(who)}**", stamp(entry.at), state]))
    yield block(entry.text)


def task(view: TaskView) -> Iterator[str]:
    page = task_page(view, public=True)
    standing, *facts = map(inline, page.facts)
    yield f"## {inline(page.heading)}"
    yield " · ".join([f"**{standing[0].upper()}{standing[1:]}**", *facts])
    yield from (f"> {inline(caution)}" for caution in page.cautions)
    yield from chain.from_iterable(map(section, page.sections))


def section(part: Section) -> Iterable[str]:
    if part.topic == "summary":
        return prose(part.quote)
    if part.topic in ("spec", "plan"):
        quote = [block(part.quote, "markdown")] if part.topic == "spec" else prose(part.quote)
        return folded(html.escape(one_line(part.heading), quote=False), quote)
    rows = bullets(map(box if part.topic == "criteria" else row, part.rows))
    return [f"### {inline(part.heading)}", *prose(part.quote), rows, *map(inline, part.sentences)]


def box(criterion: Row) -> str:
    return f"[{'x' if criterion.mark == MET else ' '}] {row(replace(criterion, mark='', label=f'{criterion.label}:'))}"


def row(shown: Row) -> str:
    parts = [
        shown.mark and f"**{inline(shown.mark)}**",
        inline(shown.label, spans=False),
        shown.code and code(shown.code),
        inline(shown.text),
        shown.warning and f"(**{inline(shown.warning)}**)",
        shown.remark and f"({inline(shown.remark)})",
    ]
    return " ".join(filter(None, parts))
