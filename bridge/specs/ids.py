"""Criterion ids, in the ways that people write them."""

import re

_AC = "[AaＡａ][CcＣｃ]"
_JOINER = r"(?:\\?[-_－＿\u2010-\u2014])"
# `AC-1.2` is an id of its own. `AC-1a` and `AC-1's` are none.
_NUMBER = r"(?P<number>\d{1,9})(?P<dotted>(?:\.\d{1,9}){0,4})(?![\dA-Za-z]|[-._]\d|\.[a-z][:*]|['’]s)"
# After a mere space, only punctuation tells `AC 2: …` from `AC 220 volts`.
_ID = rf"{_AC}(?:{_JOINER}?|[ #]{{1,2}}(?=\d+(?:\.\d+)*+(?:[*_`\])】）:：.]| [-–—]|$))){_NUMBER}"
_CLOSERS = {"[": "]", "(": ")", "【": "】", "（": "）"}
_OPENER = re.compile(r"\*{1,3}|_{1,3}|[`\[(【（]")
_LEADING_ID = re.compile(rf"(?P<openers>[*_`\[(【（]{{0,6}}){_ID}")
# A dash or a full stop that touches a word belongs to it, as in `--json` and `.env`.
_SEPARATOR = re.compile(r"\s*(?:[:：、，。．）]|[–—]+|(?:-{1,2}|[.,)|])(?=\s|$))?\s*")
_LINK_TARGET = re.compile(r"\([^()\s]*\)")
_MENTION = re.compile(rf"(?<![\dA-Za-z]){_AC}{_JOINER}?(\d{{1,9}})(?![\dA-Za-z]{{2}}|\d)((?:\.\d+)+|[a-z])?")


def format_id(number: int) -> str:
    return f"AC-{number:03d}"


def normal_id(text: str) -> str | None:
    """`AC-002` for `AC-2`, `ac_002` or `**AC-002**:`; None for anything but one id."""
    found, rest = split_id(text.strip())
    return None if rest else found


def split_id(text: str) -> tuple[str | None, str]:
    """The id that starts the text, and the text without it or the markup around it."""
    match = _LEADING_ID.match(text)
    if not match:
        return None, text
    rest = text[match.end() :]
    for opener in reversed(_OPENER.findall(match["openers"])):
        inside, closer, after = rest.partition(_CLOSERS.get(opener, opener))
        if closer == "]" and (target := _LINK_TARGET.match(after)):
            after = after[target.end() :]
        rest = inside + after
    separator = _SEPARATOR.match(rest)
    return format_id(int(match["number"])) + match["dotted"], rest[separator.end() if separator else 0 :].strip()


def mentioned_ids(line: str) -> list[str]:
    """Every id in the line. One with a suffix, such as `AC-1.2`, keeps it."""
    return [format_id(int(number)) + suffix for number, suffix in _MENTION.findall(line)]
