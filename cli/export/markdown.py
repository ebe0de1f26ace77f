"""The Markdown form, for a pull request: outcomes first, and the conversation folded away."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from bridge.views import task_words as words
from bridge.views.tasks import TaskView
from cli.export import PAUSE_COLUMNS, Document, envelope, name, pause_cells, stamp, task_facts
from cli.terminal.output import one_line, safe

# What has a meaning inside a line, to CommonMark or to GitHub. The colon and the dot would start a bare link.
ACTIVE = re.compile(r"[\\`*_\[\]<>&|~#$]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)", re.IGNORECASE)
CODE_SPAN = r"(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)"
# GitHub notifies whoever is named, escaped or not, unless the name is code.
MENTION = r"(?<!\w)@[A-Za-z0-9][\w/-]*"
FENCED = re.compile(r"^ {0,3}(`{3,}|~{3,})[^`\n]*\n(.*?)\n {0,3}\1[`~]* *$", re.MULTILINE | re.DOTALL)
BULLET = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s+")
LISTED_FILES = 100


def inline(text: str, spans: bool = True) -> str:
    """Text that shows as it was written. Its code spans stay code, in which nothing has a meaning."""
    text, written, end = one_line(text), "", 0
    for found in re.finditer(f"{CODE_SPAN}|{MENTION}" if spans else MENTION, text):
        # Two spans that touched would run together, and what follows could fall out of both.
        gap = escaped(text[end : found.start()]) or (" " if end else "")
        written, end = written + gap + (found[0] if found[0][0] == "`" else f"`{found[0]}`"), found.end()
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


def whole(document: Document) -> Iterator[str]:
    yield f"# {inline(document.title)}"
    yield document.period
    for each in document.tasks:
        yield from task(each)
    if document.pauses:
        rows = [PAUSE_COLUMNS, ["---"] * len(PAUSE_COLUMNS)]
        rows += [[inline(cell, spans=False) for cell in pause_cells(pause)] for pause in document.pauses]
        yield "## Pauses"
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    yield "## Conversation"
    yield from folded("All messages", chain.from_iterable(map(message, document.messages)))


def pull_request(document: Document) -> Iterator[str]:
    """One task, and only what the agents and the person wrote to each other."""
    for each in document.tasks:
        yield from task(each)
    said = (entry for entry in document.conversation if entry["urgency"] != "filtered")
    if first := next(said, None):
        yield from folded("Messages", chain.from_iterable(map(message, chain([first], said))))


def message(entry: dict[str, Any]) -> Iterator[str]:
    who, state = envelope(entry)
    yield " · ".join(filter(None, [f"**{inline(who)}**", stamp(entry["at"]), state]))
    yield block(entry["text"])


def task(report: TaskView) -> Iterator[str]:
    yield f"## Task {report['id']}: {inline(report['title'])}"
    yield " · ".join([f"**{report['state'].capitalize()}**", *map(inline, task_facts(report))])
    yield from (f"> {inline(caution)}" for caution in words.cautions(report))
    yield from prose(report["summary"])
    if report.get("spec"):
        yield from folded("Spec", [block(report["spec"].strip("\n"), "markdown")])
    if report["plan"]:
        yield from folded("Plan", prose(report["plan"]["text"]))
    sections = {
        "Notes": [bullets(inline(note["text"]) for note in report["notes"])],
        f"Changed: {words.totals(report)}": [bullets(files(report)), *map(inline, words.authorship(report))],
        "Criteria": [bullets(map(criterion, report["criteria"]))],
        "Checks": [bullets(checks(report))],
        "Review": list(chain.from_iterable(map(verdict, report["verdicts"]))),
    }
    for heading, paragraphs in sections.items():
        if any(paragraphs):
            yield from (f"### {heading}", *paragraphs)


def files(report: TaskView) -> Iterator[str]:
    changed = words.changed_files(report)
    shown = changed[: max(LISTED_FILES, len(report["guarded"]))]
    for change in shown:
        why = f" (**{change['why']}**)" if change["why"] else ""
        yield f"{code(change['path'])} {change['status']}, {words.counts(change)}{why}"
    if more := len(changed) - len(shown):
        yield f"and {more:,} more"


def criterion(entry: dict[str, Any]) -> str:
    return f"[{'x' if entry['passed'] else ' '}] {inline(entry['id'])}: {inline(entry['text'])}"


def checks(report: TaskView) -> Iterator[str]:
    for check in words.latest_checks(report):
        command = f" {code(check['command'])}" if check["command"] else ""
        yield f"{inline(check['label'])}{command}: {inline(words.check_story(report, check))}"
    for heading, runs in words.other_checks(report):
        yield f"{heading}: {inline(words.outcomes(runs))}"


def verdict(entry: dict[str, Any]) -> Iterator[str]:
    yield f"**Round {entry['round']}, reviewed by {inline(name(entry['reviewer']))}: {words.verdict_words(entry)}**"
    yield bullets(map(inline, words.verdict_lines(entry)))
