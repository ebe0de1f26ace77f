"""JSON and YAML, within limits. Numbers stay text, since `1.10` and `007` are ids here."""

import json
import re

from bridge.specs import words
from bridge.specs.model import SPEC_BYTES, Order, SpecError, printable

# No format here nests a tenth as deep.
DEPTH = 64

Fields = dict[str, object]


class Oversized(SpecError):
    """Sound, but it would cost too much to read."""


def load_json(text: str) -> object:
    try:
        value = json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise SpecError(
            f"Line {error.lineno}, column {error.colno}: the JSON is broken ({error.msg}). Correct it there."
        ) from None
    except RecursionError:
        raise _too_deep("JSON") from None
    level = [value]
    for _ in range(DEPTH):
        level = [child for each in level for child in _children(each)]
    if level:
        raise _too_deep("JSON")
    return value


def load_json_lines(text: str) -> list[object]:
    values = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            values += [load_json(line)] if line.strip() else []
        except SpecError as error:
            raise SpecError(str(error).replace("Line 1,", f"Line {number},")) from None
    return values


def _children(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def load_yaml(text: str) -> list[object]:
    """Its documents. The base loader makes only text, lists and mappings, so no tag can run code."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        _measure_yaml(text, loader)
        return list(yaml.load_all(text, loader))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may meet its own limit first.
            raise _too_deep("YAML") from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise SpecError(f"Line {line}: the YAML is broken ({error.problem}{begun}). Correct it there.") from None
    except (yaml.YAMLError, UnicodeError) as error:
        stray = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, stray.start() if stray else 0) + 1
        raise SpecError(f"Line {line}: the YAML is broken ({str(error).splitlines()[0]}). Correct it there.") from None


def _measure_yaml(text: str, loader: type) -> None:
    """Refuse what is too deep, or too large once its aliases are written out, before any of it is built."""
    import yaml

    size, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = size - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) or 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        if len(opened) > DEPTH:
            raise _too_deep("YAML")
        if size > SPEC_BYTES:
            raise Oversized("The YAML is over 1 MB once its aliases are written out. Use fewer of them.")


def _too_deep(language: str) -> Oversized:
    return Oversized(f"The {language} is nested too deeply, over {DEPTH} levels. Flatten it.")


def fields(value: object) -> Fields:
    """A mapping under plain keys: `depends_on`, `dependsOn` and `Depends-On` are all `dependson`."""
    return {plain(key): each for key, each in value.items()} if isinstance(value, dict) else {}


def plain(word: str) -> str:
    return re.sub(r"[\W_]", "", word.lower())


def scalar(value: object) -> str:
    """The value as text, or "" if it is null, a list or a mapping."""
    if value is None or isinstance(value, dict | list) or value in ("null", "~"):
        return ""
    return printable(str(value)).strip()


def first(found: Fields, *keys: str) -> str:
    return next(filter(None, (scalar(found.get(key)) for key in keys)), "")


def order_of(found: Fields) -> Order:
    after = [name for key in words.AFTER_FIELDS for name in _names(found.get(key))]
    fault = "Its dependencies are no list of names. Write them as `after: [login, export]`." if None in after else ""
    status = plain(first(found, "status"))
    closed = status if status in words.DROPPED_STATUSES else ""
    if status in words.DONE_STATUSES or first(found, "passes").lower() == "true":
        closed = "done"
    return Order(first(found, "id"), tuple(dict.fromkeys(filter(None, after))), closed, fault=fault)


def rank_of(found: Fields, key: str) -> float:
    number = re.fullmatch(r"[Pp]?(-?\d{1,15}(?:\.\d+)?)", first(found, key))
    return float(number[1]) if number else Order().rank


def _names(value: object) -> list[str | None]:
    """From `[a, b]`, `a, b` or `[{id: a}]`. None stands for an entry that is no name."""
    listed = value if isinstance(value, list) else [value] if isinstance(value, dict) else scalar(value).split(",")
    names = [first(fields(each), "id") or None if isinstance(each, dict | list) else scalar(each) for each in listed]
    return [name for name in names if name is None or name.lower() not in ("", "none")]
