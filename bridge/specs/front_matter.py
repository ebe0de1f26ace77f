"""The fields at the top of a Markdown file. They give a title and a place in a backlog, and nothing else."""

import re
import tomllib
from typing import NamedTuple

from bridge.specs import data, words
from bridge.specs.model import Order, SpecError

_BLOCK = re.compile(r"\A\s*?^(---|\+\+\+)[ \t]*\n(?=(?:#.*\n|[ \t]*\n)*[\"']?[\w-]+[\"']? *[:=])", re.M)
_TITLE = re.compile(r"^title *[:=] *(\w.*|\".+\"|'.+')", re.M)
_FIELD = re.compile(r"^[\"']?([\w-]+)[\"']? *[:=].*(?:\n(?![\"']?[\w-]+[\"']? *[:=]).*)*", re.M)
_ORDER_FIELDS = {"id", "status", "ordinal", *words.AFTER_FIELDS}


class FrontMatter(NamedTuple):
    characters: int = 0
    title: str = ""
    order: Order = Order()
    warnings: tuple[str, ...] = ()


def read(text: str) -> FrontMatter:
    opening = _BLOCK.match(text)
    closing = opening and re.compile(rf"^(?:{re.escape(opening[1])}|\.\.\.)[ \t]*$", re.M).search(text, opening.end())
    if not opening or not closing:
        return FrontMatter()
    # Blank lines in place of the opening keep the numbers of the rest.
    block = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()].replace("\xa0", " ")
    found, warnings = _fields(block, is_toml=opening[1] == "+++")
    warnings += [
        f"`{key}` in the front matter is ignored: a spec sets its order only. Give it as a flag."
        for key in words.COMMAND_FIELDS
        if key in found
    ]
    # As typed, since YAML would cut `Fix #12` short, and refuse `Fix: login`.
    typed = match[1].strip() if (match := _TITLE.search(block)) else ""
    parsed = " ".join(data.first(found, "title").split())
    title = typed if typed[:1] not in "\"'" else parsed or typed.strip("\"'")
    order = data.order_of(found)._replace(rank=data.rank_of(found, "ordinal"))
    return FrontMatter(closing.end(), title, order, tuple(warnings))


def _fields(block: str, *, is_toml: bool) -> tuple[data.Fields, list[str]]:
    """A fault in its dependencies is an error. One elsewhere, such as `assignee: @sam`, only warns."""
    load = _load_toml if is_toml else _load_yaml
    try:
        return load(block), []
    except data.Oversized:
        raise
    except SpecError as error:
        warning = f"{error} Only the title and the order were read from it."
    found: data.Fields = {}
    by_key = {data.plain(field[1]): field for field in _FIELD.finditer(block)}
    for key in _ORDER_FIELDS & by_key.keys():
        try:
            found |= load("\n" * block.count("\n", 0, by_key[key].start()) + by_key[key][0])
        except SpecError:
            if key in words.AFTER_FIELDS:
                raise
    return found, [warning]


def _load_yaml(block: str) -> data.Fields:
    return data.fields(next(iter(data.load_yaml(block)), None))


def _load_toml(block: str) -> data.Fields:
    try:
        return data.fields(tomllib.loads(block))
    except (ValueError, RecursionError) as error:
        raise SpecError(f"The front matter is broken TOML: {error}. Correct it there.") from None
