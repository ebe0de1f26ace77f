"""A table's rows as criteria."""

import re
from typing import NamedTuple

from markdown_it.tree import SyntaxTreeNode

from bridge.specs import words
from bridge.specs.data import Fields, fields, first
from bridge.specs.headings import MARKED_DONE
from bridge.specs.ids import normal_id, split_id
from bridge.specs.markdown import span, split_box, text_of

# A cell that only counts or names its row: `3`, `#3`, `**FR-001**`, `A1`.
_LABEL = re.compile(r"[*_`#\[]{0,3}(?:[A-Za-z]{1,4}[-_]?){0,2}\d[\d.]{0,9}[a-z]?[*_`\]]{0,3}")
_TASK_ID = re.compile(r"(?:T|TASK)-?\d[\d.]*[a-z]?", re.I)
_CLAIM_COLUMN = re.compile("|".join(words.CLAIM_COLUMNS), re.I)
_SIDE_COLUMN = re.compile("|".join(words.SIDE_COLUMNS), re.I)


class Row(NamedTuple):
    line: int
    label: str
    id: str | None
    text: str
    body: str


def rows(table: SyntaxTreeNode) -> list[Row]:
    header, *body = [row for part in table.children for row in part.children]
    names = [text_of(cell) for cell in header.children]
    found = (_row(span(row).start, names, [split_box(text_of(cell))[1] for cell in row.children]) for row in body)
    return [row for row in found if row]


def tasks(table: SyntaxTreeNode) -> list[Fields]:
    """Its rows by column, if each is a task: `T001` with a description, or a number in a table of tasks."""
    names, *body = [[text_of(cell) for cell in row.children] for part in table.children for row in part.children]
    found = []
    for label, *cells in body:
        row, name = fields(dict(zip(names[1:], cells, strict=False))), label.strip("*_`#[]")
        what = first(row, "task", "taskname", "taskdescription")
        what = what or (first(row, "title", "summary", "description") if _TASK_ID.fullmatch(name) else "")
        if what and _LABEL.fullmatch(label):
            row |= {"status": "done"} if MARKED_DONE.search(what) else {}
            found.append(
                {key: cell for key, cell in row.items() if cell != what} | {"id": name, "summary": f"{name} {what}"}
            )
    return found


def _row(line: int, names: list[str], texts: list[str]) -> Row | None:
    """Its text is the column named for criteria, or else all that is not about its state or proof."""
    cells = [(name, text) for name, text in zip(names, texts, strict=False) if text]
    label = cells.pop(0)[1] if cells and (normal_id(cells[0][1]) or _LABEL.fullmatch(cells[0][1])) else ""
    if not cells:
        return None
    claims = [cell for cell in cells if _CLAIM_COLUMN.search(cell[0]) and not _SIDE_COLUMN.search(cell[0])][:1]
    claims = claims or [cell for cell in cells if not _SIDE_COLUMN.search(cell[0])] or cells[:1]
    text = claims[0][1] if len(claims) == 1 else "; ".join(_named(*cell) for cell in claims)
    stated = normal_id(label)
    if not stated and (leading := split_id(text))[1]:
        stated, text = leading
    shown = set(claims)
    return Row(line, label, stated, text, "\n".join(_named(*cell) for cell in cells if cell not in shown))


def _named(name: str, text: str) -> str:
    return f"{name}: {text}" if name else text
