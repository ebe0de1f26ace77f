"""Issues in a CSV file, as Jira exports and imports them."""

import csv
import io
import re

from bridge.specs import issues, words
from bridge.specs.data import Fields, plain
from bridge.specs.model import SPEC_BYTES, PartList, Spec, SpecError

# A report's name, a date or Excel's `sep=;` may stand above the header.
_LINES_ABOVE = 10
# Jira's own markup, and the Markdown for it. `#` is a heading to others, so only a run of them is a list.
_MARKUP = (
    (r"(?:^#+ .*\n){2,}", lambda run: re.sub(r"(?m)^(#+) ", lambda item: f"{'   ' * (len(item[1]) - 1)}1. ", run[0])),
    (r"^ ?(\*{2,}) ", lambda item: f"{'  ' * (len(item[1]) - 1)}* "),
    (r"^h([1-6])\. ", lambda heading: f"{'#' * int(heading[1])} "),
    (r"^\*([^*\s][^*\n]*)\*(?!\*)", lambda bold: f"**{bold[1]}**"),
    (r"^\{(?:code|noformat)\b[^}\n]*\}(.*?)\s*\{(?:code|noformat)\}", lambda code: f"`{code[1]}`"),
    (r" *\{(?:code|noformat)\b[^}\n]*\} *", lambda _: "\n```\n"),
)


def read(text: str) -> Spec | None:
    parts = split(text)
    return parts and issues.as_one(parts)


def split(text: str) -> PartList | None:
    csv.field_size_limit(SPEC_BYTES)
    lines = text.split("\n")
    for above, line in enumerate(lines[:_LINES_ABOVE]):
        for delimiter in ",;\t|":
            names = [_column(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            known = {field for field, spellings in words.ISSUE_FIELDS.items() if set(spellings) & set(names)}
            if "title" in known and len(known) > 1:
                return issues.split_records(_records("\n".join(lines[above + 1 :]), names, delimiter, above + 2))
    return None


def _column(name: str) -> str:
    return plain(re.sub(r"(?i)^\s*custom field", "", name))


def _records(text: str, names: list[str], delimiter: str, first_line: int) -> list[Fields]:
    """Jira repeats a column for each further value."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    records: list[Fields] = []
    line = first_line
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(names) :])):
                raise csv.Error("it has more cells than the header")
            record: dict[str, str] = {}
            for name, cell in zip(names, map(str.strip, cells), strict=False):
                if cell:
                    record[name] = (
                        f"{record[name]}, {cell}" if name in record else _markdown(cell) if "\n" in cell else cell
                    )
            if plain("".join(cells)) and list(map(_column, cells)) != names:
                records.append({**dict.fromkeys(names, ""), **record})
            line = first_line + reader.line_num
    except csv.Error as error:
        raise SpecError(f"Line {line}: the CSV is broken ({error}). Check the quotes in that row.") from None
    return records


def _markdown(text: str) -> str:
    text += "\n"
    for pattern, replacement in _MARKUP:
        text = re.sub(pattern, replacement, text, flags=re.M)
    return text.strip()
