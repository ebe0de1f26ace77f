"""One spec: which format it is in, and its title and criteria. A parser is imported only when its format is met."""

import os
import re
from typing import Literal

from bridge.specs import vague
from bridge.specs.model import (
    HOW_TO_MARK,
    SPEC_BYTES,
    Claim,
    PartList,
    Reader,
    Spec,
    SpecError,
    numbered,
    printable,
    short_title,
)
from protocol.text_files import decode_text
from protocol.visible import COLOUR

__all__ = ["SPEC_BYTES", "Spec", "SpecError", "parse_spec", "read_file", "read_spec", "split_spec", "tidy"]

Syntax = Literal["markdown", "json", "json lines", "yaml", "csv", "gherkin", "other"]

SYNTAXES: dict[str, Syntax] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".txt", ".rst"), "markdown"),
    ".json": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".feature": "gherkin",
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json lines"),
    **dict.fromkeys((".xml", ".html", ".htm", ".toml", ".rtf"), "other"),
}
# More than a screenful would not be read.
WARNINGS = 50
# Past these, one criterion is more likely a misreading than all that the author asks for.
LONG_UNMARKED_CHARACTERS = 300
LONG_MARKED_CHARACTERS = 2000

_JSON_OPENING = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_FEATURE_OPENING = re.compile(r"#[ \t]*language *:|(?:[ \t]*(?:[#@].*)?\n)*+[ \t]*Feature:")
_SCENARIO = re.compile(r"^[ \t]*(?:Scenario(?: Outline)?|Example):|\A#[ \t]*language", re.M)
# XML, HTML, RTF, Jira's wiki markup and Jira's CSV.
_EXPORT = re.compile(r"\A\s*(?:<\?xml|<!doctype|<html|<rss|\{\\rtf)|^h[1-6]\. |\A.*\bIssue key\W?[,;\t]", re.I | re.M)


def read_spec(data: bytes) -> str:
    _check_size(data)
    if data.startswith(b"%PDF-"):  # The one common binary format that can pass for text.
        raise SpecError("The spec is a PDF, which is binary. Save it as Markdown or plain text.")
    try:
        return decode_text(data, mend=True)
    except ValueError as error:
        raise SpecError(f"The spec cannot be read: {error}.") from None


def read_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return read_spec(file.read(SPEC_BYTES + 1))
    except OSError as error:
        raise SpecError(f"Cannot read the spec {path}: {error.strerror}. Check the path.") from None


def parse_spec(text: str, file_name: str = "", *, title: str = "") -> Spec:
    """The whole text as one task. Where the file's name tells no format, the text does. An issue has its `title`."""
    text = tidy(text)
    syntax = "markdown" if title else _syntax(text, file_name)
    spec = own = None if syntax in ("other", "markdown") else _reader(syntax).read(text)
    if not spec:
        from bridge.specs import prose

        spec = prose.read(text, title)
    if spec.format in ("plain text", "scenarios") and _FEATURE_OPENING.match(text) and _SCENARIO.search(text):
        spec = _reader("gherkin").read(text) or spec
    elif spec.format == "plain text":
        spec = _unmarked(spec, text, "other" if not title and _EXPORT.search(text) else syntax, file_name)
    elif not own and syntax != "markdown":
        spec = _warned(spec, f"This format is not known, so it was read as Markdown. Check the result. {HOW_TO_MARK}")
    elif len(spec.criteria) == 1 and len(text) > LONG_MARKED_CHARACTERS and spec.format != "issue":
        spec = _warned(spec, f"This long spec gives only one criterion. {HOW_TO_MARK}")
    elif not own and vague.is_vague(spec):
        spec = _warned(spec, vague.WARNING)
    warnings = list(spec.warnings)
    if len(warnings) > WARNINGS:
        warnings[WARNINGS:] = [f"There are {len(warnings) - WARNINGS} more warnings."]
    return spec._replace(title=short_title(spec.title), warnings=tuple(warnings))


def split_spec(text: str, file_name: str = "") -> PartList | None:
    """The tasks that the text lists, or None if it is no such list."""
    text = tidy(text)
    return _reader(_syntax(text, file_name)).split(text)


def _check_size(data: bytes) -> None:
    if len(data) > SPEC_BYTES:
        raise SpecError("The spec is over 1 MB. Split it into tasks, or move details to files that it names.")


def tidy(text: str) -> str:
    _check_size(text.encode(errors="replace"))
    return re.sub(r"\r\n?", "\n", COLOUR.sub("", text.removeprefix("\ufeff")))


def suffix(file_name: str) -> str:
    return os.path.splitext(file_name)[1].lower()


def _syntax(text: str, file_name: str) -> Syntax:
    named = SYNTAXES.get(suffix(file_name), "markdown")
    if not text.strip():
        return "markdown"
    # A sentence may open with some JSON, but then it does not end with some.
    is_json = _JSON_OPENING.match(text) and (text.rstrip()[-1] in "}]" or re.search('"(userStories|tasks)"', text))
    return "json" if named == "markdown" and is_json else named


def _reader(syntax: Syntax) -> Reader:
    if syntax == "gherkin":
        from bridge.specs import feature

        return feature
    if syntax == "csv":
        from bridge.specs import spreadsheet

        return spreadsheet
    if syntax in ("json", "json lines", "yaml"):
        from bridge.specs import stories

        return {"json": stories.JSON, "json lines": stories.JSON_LINES, "yaml": stories.YAML}[syntax]
    from bridge.specs import prose

    return prose


def _unmarked(spec: Spec, text: str, syntax: Syntax, file_name: str) -> Spec:
    """As Markdown it has no criteria: it is in an unknown format, or just a request."""
    if syntax != "markdown":
        title = f"Do what {printable(os.path.basename(file_name)) or 'the spec'} asks for"
        spec = Spec(title, numbered([Claim(title, text.strip())]), (), "unknown")
        return _warned(spec, f"This format is not known, so all of it is one criterion. Use Markdown. {HOW_TO_MARK}")
    if len(text) > LONG_UNMARKED_CHARACTERS:
        return _warned(spec, f"No criteria were found, so this long spec is only one criterion. {HOW_TO_MARK}")
    return _warned(spec, vague.WARNING) if vague.is_vague(spec) else spec


def _warned(spec: Spec, warning: str) -> Spec:
    return spec._replace(warnings=(warning, *spec.warnings))
