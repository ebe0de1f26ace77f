"""Splits Markdown at headings such as "Story 2.1" or "Task 3". Each section is read as a spec of its own."""

import re

from bridge.specs import headings, markdown, prose, task_list
from bridge.specs.entries import excerpt
from bridge.specs.markdown import BOLD_LEVEL, Document, Heading
from bridge.specs.model import Order, Part, PartList, SpecError, check_count, distinct, in_sequence
from bridge.specs.spec import parse_spec, tidy


def split(text: str, listed: PartList | None) -> PartList | None:
    """`listed` is the text as a list of check boxes. That stands if its tasks or phases are numbered."""
    if listed and (task_list.has_numbered_boxes(text) or any(s.order.id.startswith("phase-") for _, s in listed.parts)):
        return listed
    document = markdown.parse(tidy(text))
    units = _units(document)
    has_boxes = any(document.boxes(each.lines) for _, each in units)
    if len(units) < 2 or (listed and not has_boxes):
        table = prose.task_table(document)
        return table if table and not (listed and table.parts[0].spec.order.id[0].isdecimal()) else listed
    names = distinct([name for name, _ in units])
    parts = [_part(document, name, heading) for name, (_, heading) in zip(names, units, strict=True)]
    inside = {line for _, heading in units for line in heading.lines}
    rest = parse_spec("\n".join(line for n, line in enumerate(document.lines) if n not in inside), title="The rest")
    warning = f'What stands outside its numbered sections is context, and no criterion: "{rest.criteria[0].text[:60]}"…'
    return PartList(in_sequence(parts), warnings=(warning,) if rest.format in ("Markdown", "check boxes") else ())


def _units(document: Document) -> list[tuple[str, Heading]]:
    """The stories or tasks, and each epic or phase that has none. Of two with one number and title, the longer."""
    # A bold line ends at the next one, but a story in bold has its own "**Acceptance criteria**".
    labels = {each.lines.start for each in document.sections() if each.level >= BOLD_LEVEL}
    sections = document.sections(without={line for line in labels if not _names_story(document.lines[line])})
    numbered = [(n, each) for each in sections if (n := headings.numbered(each.text))]
    stories = [each.lines.start for n, each in numbered if n.is_story]
    check_count(len(stories) or len(numbered))
    holders = [n for n, each in numbered if any(line in each.lines[1:] for line in stories) and not n.is_story]
    held, kinds = {n.id for n in holders}, {n.word for n in holders}
    wanted = [(n, each) for n, each in numbered if n.is_story or not stories or (n.word in kinds and n.id not in held)]
    if len(wanted) > 1 and wanted[-1][1].lines.start in wanted[0][1].lines:  # The first is the file's title.
        del wanted[0]
    found: dict[tuple[str, str], Heading] = {}
    end = 0
    for n, each in wanted:
        if each.lines.start >= end:
            end = each.lines.stop
            other = found.setdefault((n.id, n.title), each)
            found[n.id, n.title] = max(other, each, key=lambda heading: len(heading.lines))
    return sorted(((name, each) for (name, _), each in found.items()), key=lambda unit: unit[1].lines.start)


def _names_story(line: str) -> bool:
    found = headings.numbered(line.strip())
    return found is not None and found.is_story


def _part(document: Document, name: str, heading: Heading) -> Part:
    start, stop = heading.lines.start, heading.lines.stop
    body = document.lines[start + 1 : stop]
    try:
        spec = parse_spec("\n".join(["", *body]), title=heading.text)
    except SpecError as error:
        raise SpecError(f"{heading.text}: {_moved(str(error), start)}") from None
    boxes = document.boxes(heading.lines)
    is_done = headings.MARKED_DONE.search(heading.text) or (boxes and all(box.ticked for box in boxes))
    order = Order(name, closed=spec.order.closed or ("done" if is_done else ""))
    warnings = tuple(_moved(warning, start) for warning in spec.warnings)
    return Part(excerpt(document.lines[start:stop]), spec._replace(order=order, warnings=warnings))


def _moved(message: str, lines: int) -> str:
    return re.sub(r"(^Line |\" on line )(\d+)", lambda match: f"{match[1]}{int(match[2]) + lines}", message)
