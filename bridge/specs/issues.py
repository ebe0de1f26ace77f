"""A tracker's issues as tasks: those of Beads, GitHub and Jira, and the rows of a table. Each is read as Markdown."""

import re
from typing import NamedTuple

from bridge.specs import data, headings, words
from bridge.specs.data import Fields, first, plain, scalar
from bridge.specs.model import (
    EMPTY_LIST,
    Claim,
    Order,
    Part,
    PartList,
    Spec,
    SpecError,
    check_count,
    distinct,
    numbered,
    slug,
)
from bridge.specs.spec import parse_spec, tidy
from protocol.visible import one_line

# The rest of the line, or the list that follows it.
_NEEDS = re.compile(
    r"(?<!not )(?<!longer )\b(?:depends on|blocked by|(?:dependencies|prerequisites|requires)(?=[*_]*[:\n]))"
    r"[*_: ]*(\n\s*(?:[-*+] .*\n?)+|\n*.*)",
    re.I,
)
_REFERENCE = re.compile(r"(?<![\w/])(?:#\d+|[A-Za-z][\w]*(?:-[\w]+)+(?:\.\d+)*)")
_ELSE = re.compile(r"\. |;|\b(?:blocks|blocking|related|see also|unblocks)\b", re.I)
_ITEM = re.compile(r"^\s*(?:[-*+•#]|\d+[.)])\s", re.M)
_CRITERIA_FIELDS = ("acceptancecriteria", "acceptance", "definitionofdone")
# Beside the description, what says something of the work.
_NOTES = ("design", "notes", "environment", "file", "files")
_BLOCKING = ("", "blocks", "conditionalblocks", "waitsfor")


class _Issue(NamedTuple):
    id: str
    title: str
    body: str
    found: Fields


def records_in(value: object) -> list[Fields]:
    """Those of JSON that lists issues. Beads keeps other things among them."""
    listed = data.fields(value).get("issues", value)
    records = [data.fields(each) for each in listed] if isinstance(listed, list) else []
    records = [each for each in records if first(each, "type") not in ("memory", "message") or "title" in each]
    if any("acceptancecriteria" in each and "issuetype" not in each for each in records):
        return []  # Ralph's stories.
    marks = {"number", "iid", "issuetype", "body", "status", "state"}
    return records if any(_field(each, "title") and marks & each.keys() for each in records) else []


def needs_in(text: str) -> list[str]:
    """What "Depends on #12 and SHOP-3" names."""
    lines = [line for match in _NEEDS.finditer(text.replace("\r", "")) for line in match[1].split("\n")]
    return [name for line in lines for name in _REFERENCE.findall(_ELSE.split(line)[0])]


def as_one(listed: PartList) -> Spec:
    parts = [spec for _, spec in listed.parts if not spec.order.closed]
    claims = [Claim(each.text, each.body) for spec in parts or [s for _, s in listed.parts] for each in spec.criteria]
    what = f"its {len(parts)} open entries" if parts else "its entries, though none is open"
    warnings = (f"This is one task for all of {what}. --split makes a task of each open one.", *listed.warnings)
    return Spec((parts or [listed.parts[0].spec])[0].title, numbered(claims), warnings, "issue list")


def split_records(records: list[Fields]) -> PartList:
    if not records:
        raise SpecError(EMPTY_LIST)
    titles = [one_line(tidy(_field(each, "title"))) for each in records]
    if "" in titles:
        raise SpecError(f"Entry {titles.index('') + 1} of the list has no title. Give it one, or remove it.")
    ids = distinct([_field(each, "id") or slug(title)[:40] for each, title in zip(records, titles, strict=True)])
    issues = [_Issue(name, title, _body(each), each) for name, title, each in zip(ids, titles, records, strict=True)]
    check_count(sum(not _closed(issue.found) for issue in issues))
    graph = _Graph(issues)
    parts = sorted(map(graph.part, issues), key=lambda part: part.spec.order.rank)
    return PartList(parts, warnings=_doubts([issue.found for issue in issues if not _closed(issue.found)]))


def _field(found: Fields, name: str) -> str:
    return first(found, *words.ISSUE_FIELDS[name])


def _body(found: Fields) -> str:
    sections = [_field(found, "body")]
    sections += [f"## {key.capitalize()}\n\n{text}" for key in _NOTES if (text := first(found, key))]
    if text := first(found, *_CRITERIA_FIELDS):
        is_plain = "\n" not in text and not _ITEM.match(text)
        sections.append(f"## Acceptance criteria\n\n{'- ' if is_plain else ''}{text}")
    return "\n\n".join(filter(None, sections))


def _closed(found: Fields) -> str:
    """Jira lets each team name its statuses, but gives a category and a resolution too."""
    if found.get("pullrequest"):
        return "a pull request"
    status = _field(found, "status")
    stated = (data.order_of({"status": each}).closed for each in (status, first(found, "statuscategory")))
    is_resolved = plain(first(found, "resolution", "resolved")) not in ("", "unresolved")
    is_ticked = first(found, "closed").lower() == "true" or re.match(r"[✅✔✓☑]|\[[xX]\]", status)
    return next(filter(None, stated), "done" if is_resolved or is_ticked else "")


def _doubts(records: list[Fields]) -> tuple[str, ...]:
    statuses = dict.fromkeys(_field(each, "status") for each in records)
    odd = ", ".join(status for status in statuses if plain(status) not in words.OPEN_STATUSES)
    warnings = [f"These statuses are read as open, so their issues are built: {odd}."] if odd else []
    if records and all("number" in each and "body" not in each for each in records):
        warnings.append("It has only the titles. Export it again: `gh issue list --json number,title,body,state`.")
    return tuple(warnings)


class _Graph:
    """A parent waits for its children, and they wait for what it does. An epic with children is only those."""

    def __init__(self, issues: list[_Issue]) -> None:
        self._issues = {issue.id: issue for issue in issues}
        self._ids = {first(i.found, key).casefold(): i.id for key in ("epicname", "issueid") for i in issues}
        self._ids |= {i.title.casefold(): i.id for i in issues if _is_epic(i)} | {i.id.casefold(): i.id for i in issues}
        self._ids.pop("", None)
        self._needs = {issue.id: _links(issue.found, "after") for issue in issues}
        self._parents: dict[str, str] = {}
        self._children: dict[str, list[str]] = {}
        for issue in issues:
            self._needs[issue.id] += [name for name in needs_in(issue.body) if name[0] == "#" or self._find(name)]
            for later in filter(None, map(self._find, _links(issue.found, "before"))):
                self._needs[later].append(issue.id)
            named = [
                _field(issue.found, "parent"),
                *_links(issue.found, "parent"),
                *_links(issue.found, "after", ("parentchild",)),
            ]
            if (parent := next(filter(None, map(self._find, named)), "")) and issue.id not in self._line(parent):
                self._parents[issue.id] = parent
                self._children.setdefault(parent, []).append(issue.id)

    def _find(self, name: str) -> str:
        return self._ids.get(name.removeprefix("#").casefold(), "")

    def _line(self, name: str) -> list[str]:
        """The issue, its parent, and so on."""
        line = [name]
        while line[-1] in self._parents:
            line.append(self._parents[line[-1]])
        return line

    def _is_group(self, name: str) -> bool:
        return name in self._children and _is_epic(self._issues[name])

    def part(self, issue: _Issue) -> Part:
        order = Order(issue.id, closed=_closed(issue.found), rank=data.rank_of(issue.found, "priority"))
        if order.closed or self._is_group(issue.id):
            order = order._replace(closed=order.closed or "an epic, built in its parts")
            return Part("", Spec(issue.title, numbered([Claim(issue.title, "")]), (), "issue list", order))
        try:
            spec = parse_spec(issue.body, title=issue.title)
        except SpecError as error:
            raise SpecError(f"In {issue.id}: {error}") from None
        line = self._line(issue.id)
        named = dict.fromkeys(name for each in line for name in self._needs[each])
        warnings = [
            f"It waits for {name}, which is not in the list and is taken as done."
            for name in named
            if not self._find(name)
        ]
        if _is_epic(issue):
            warnings.append("It is an epic with no parts in the list, so all of it is one task.")
        # What a parent says of its own children is no reason for them to wait for each other.
        inherited = [
            self._find(name)
            for each in line[1:]
            for name in self._needs[each]
            if each not in self._line(self._find(name))
        ]
        waits = [*map(self._find, self._needs[issue.id]), *inherited, *self._children.get(issue.id, ())]
        waits = [name for name in dict.fromkeys(waits) if name and name not in line]
        for name in waits:  # The loop appends to this list.
            waits += [child for child in self._children[name] if child not in waits] if self._is_group(name) else []
        order = order._replace(after=tuple(name for name in waits if not self._is_group(name)))
        about = [
            f"## For context: it is part of {(parent := self._issues[name]).title}\n\n{parent.body}"
            for name in line[1:2]
        ]
        text = "\n\n".join([f"# {issue.title}", issue.body, *about]).strip()
        return Part(text, spec._replace(order=order, warnings=(*spec.warnings, *warnings)))


def _is_epic(issue: _Issue) -> bool:
    return headings.says(_field(issue.found, "type"), ("[eé]pic[ao]?",))


def _links(found: Fields, field: str, kinds: tuple[str, ...] = _BLOCKING) -> list[str]:
    """From `a, b`, `[a, b]`, Beads' `[{depends_on_id, type}]` or GitHub's `{nodes: [{number}]}`."""
    names = []
    for value in (found.get(key) for key in words.ISSUE_FIELDS[field]):
        listed = data.fields(value).get("nodes", value)
        for each in listed if isinstance(listed, list) else [listed]:
            link = data.fields(each)
            if plain(first(link, "dependencytype", "type")) in kinds:
                names += re.split(r"[,;\s]+", first(link, "dependsonid", "number", "id") or scalar(each))
    return [name for name in names if re.search(r"\w", name) and plain(name) not in ("none", "na", "and")]
