"""The Markdown form, for a pull request: outcomes first, and the conversation folded away."""

import re
from collections.abc import Iterator

from bridge.views.task_words import verdict_lines
from bridge.views.tasks import TaskView
from cli.export import PAUSE_COLUMNS, Document, check_runs, name, pause_cells, spaced, stamp, task_facts
from cli.output import one_line, safe

# What has a meaning inside a line, to CommonMark or to GitHub. The colon and the dot would start a bare link.
ACTIVE = re.compile(r"[\\`*_\[\]<>&|~#$]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)", re.IGNORECASE)
# GitHub notifies whoever is named, escaped or not, unless the name is code.
MENTION = re.compile(r"((?<!\w)@[A-Za-z0-9][\w/-]*)")


def inline(text: str) -> str:
    parts = MENTION.split(one_line(text))
    return "".join(f"`{part}`" if odd % 2 else ACTIVE.sub(r"\\\g<0>", part) for odd, part in enumerate(parts))


def block(text: str) -> str:
    """Behind a fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{safe(text)}\n{fence}"


def render(document: Document) -> Iterator[str]:
    return (f"{paragraph}\n\n" for paragraph in paragraphs(document))


def paragraphs(document: Document) -> Iterator[str]:
    yield f"# {inline(document.title)}"
    yield document.period
    for each in document.tasks:
        yield from task(each)
    if document.pauses:
        rows = [PAUSE_COLUMNS, ["---"] * len(PAUSE_COLUMNS)]
        rows += [(*cells[:-1], inline(cells[-1])) for cells in map(pause_cells, document.pauses)]
        yield "## Pauses"
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    yield "## Conversation"
    yield "<details><summary>All messages</summary>"
    for entry in document.messages:
        yield f"**{name(entry['from'])} → {name(entry['to'])}** · {stamp(entry['at'])} · {entry['state']}"
        yield block(entry["text"])
    yield "</details>"


def task(report: TaskView) -> Iterator[str]:
    yield f"## Task {report['id']}: {inline(report['title'])}"
    yield " · ".join(filter(None, [f"**{report['state'].capitalize()}**", task_facts(report)]))
    if report["summary"]:
        yield block(report["summary"])
    yield "\n".join(
        f"- [{'x' if each['passed'] else ' '}] {inline(each['id'])}: {inline(each['text'])}"
        for each in report["criteria"]
    )
    for label, outcomes in check_runs(report).items():
        yield f"Check **{inline(label)}**: {outcomes}"
    for verdict in report["verdicts"]:
        yield f"**Round {verdict['round']}, reviewed by {name(verdict['reviewer'])}: {spaced(verdict['verdict'])}**"
        if lines := [f"- {inline(line)}" for line in verdict_lines(verdict)]:
            yield "\n".join(lines)
