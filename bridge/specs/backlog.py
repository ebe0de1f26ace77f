"""From files and directories to a backlog: named tasks, in an order in which they can run. Nothing is written."""

import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from bridge.specs import folders, ordering
from bridge.specs.context import Context
from bridge.specs.model import (
    EMPTY_LIST,
    Claim,
    Format,
    Order,
    PartList,
    Spec,
    SpecError,
    check_count,
    numbered,
    printable,
    short_title,
)
from bridge.specs.spec import SYNTAXES, parse_spec, read_file, split_spec, suffix
from protocol.events.tasks import Criterion

# Leaves room in the name of a branch or a directory, even at three bytes a character.
NAME_CHARACTERS = 64
# In a directory, such a file is more likely to be data than work.
_PASSED_OVER = {"unknown": "unknown format", "issue list": "a list of issues: name it, with --split"}


class Item(NamedTuple):
    """`text` is the spec as the agents get it. `after` names earlier items, and tasks that exist already."""

    name: str
    source: str
    title: str
    text: str
    criteria: tuple[Criterion, ...]
    after: tuple[str, ...]
    format: Format
    warnings: tuple[str, ...]


class Skipped(NamedTuple):
    name: str
    source: str
    reason: str


class Backlog(NamedTuple):
    name: str
    items: tuple[Item, ...]
    skipped: tuple[Skipped, ...]
    warnings: tuple[str, ...]


class _Draft(NamedTuple):
    name: str
    source: str
    aliases: tuple[str, ...]
    text: str
    spec: Spec


def read_backlog(
    paths: Sequence[str], *, split: bool = False, known: Collection[str] = (), after: Sequence[str] = ()
) -> Backlog:
    """`known` are the names of tasks that exist already. Every item waits for those in `after`."""
    reading = _Reading(split)
    for path in paths:
        reading.add(path)
    drafts = reading.without_listed_prds(reading.drafts)
    faults = reading.faults + [f"{d.source}: {d.spec.order.fault}" for d in drafts if d.spec.order.fault]
    if faults:
        raise ordering.refusal(list(dict.fromkeys(faults)), "bad_spec")
    check_count(sum(not draft.spec.order.closed for draft in drafts))
    nodes = [ordering.Node(d.name, d.source, d.aliases, d.spec.order.after, d.spec.order.closed) for d in drafts]
    waits = ordering.resolve(nodes, known, after)
    items = {d.name: _item(d, needs) for d, needs in zip(drafts, waits, strict=True) if not d.spec.order.closed}
    ordered = ordering.sort({name: item.after for name, item in items.items()})
    closed = [Skipped(d.name, printable(d.source), d.spec.order.closed) for d in drafts if d.spec.order.closed]
    return Backlog(
        _backlog_name(paths),
        tuple(items[name] for name in ordered),
        (*closed, *reading.others),
        tuple(map(printable, reading.warnings)),
    )


def _item(draft: _Draft, needs: list[ordering.Node | str]) -> Item:
    spec, after, warnings = draft.spec, [], list(draft.spec.warnings)
    for need in needs:
        if isinstance(need, str) or not need.closed:
            after.append(need if isinstance(need, str) else need.name)
        elif need.closed != "done":
            warnings.append(f"It depends on {need.name}, which is {need.closed}, and will be built without it.")
    source, title, waits = printable(draft.source), short_title(spec.title), tuple(dict.fromkeys(after))
    return Item(draft.name, source, title, draft.text, spec.criteria, waits, spec.format, tuple(warnings))


class _Reading:
    """Goes on past a bad file, so that all of them are named at once."""

    def __init__(self, split: bool) -> None:
        self.split = split
        self.drafts: list[_Draft] = []
        self.others: list[Skipped] = []
        self.warnings: list[str] = []
        self.faults: list[str] = []
        self._seen: set[str] = set()

    def add(self, path: str) -> None:
        if path == "-":
            self.faults.append("A backlog is read from files, since they name its tasks. Save the input as one.")
            return
        if not os.path.isdir(path):
            self.drafts += self._file(path, named=True)
            return
        try:
            found = list(folders.search(path, split=self.split))
        except OSError as error:
            self.faults.append(f"Cannot list {error.filename}: {error.strerror}.")
            return
        drafts, faults = [], len(self.faults)
        is_empty = not any(os.path.realpath(file) in self._seen for file, _ in found)
        for file, role in found:
            if role == "other":
                self._pass_over(file, "no spec")
            else:
                drafts += self._file(file, named=False) if role == "spec" else [_finished(file)]
        if is_empty and not drafts and len(self.faults) == faults:
            self.faults.append(f"There is no spec in {path}. Put one there: a .md, .feature, .json or .yaml file.")
        drafts = self.without_listed_prds(drafts)
        self.drafts += _in_own_order(drafts) if self.split else drafts

    def without_listed_prds(self, drafts: list[_Draft]) -> list[_Draft]:
        """Ralph's list is made from a PRD, which stays beside it. The list is the one that says what is done."""
        lists: dict[str, str] = {}
        sources = {draft.source: draft.spec.format for draft in drafts}
        prds = [path for path in sources if suffix(path) == ".md"]
        for listing in (path for path, format in sources.items() if format in ("Ralph", "Task Master")):
            lists |= {path: listing for path in prds if _is_prd_of(path, listing)}
        for path, listing in lists.items():
            self._pass_over(path, f"the same as {printable(os.path.basename(listing))}")
        return [draft for draft in drafts if draft.source not in lists]

    def _pass_over(self, path: str, reason: str) -> None:
        self.others.append(Skipped(printable(os.path.basename(path)), printable(path), reason))

    def _file(self, path: str, *, named: bool) -> list[_Draft]:
        """`named` tells a file that the person named from one that was found in a directory."""
        if (real := os.path.realpath(path)) in self._seen:
            return []
        self._seen.add(real)
        try:
            return self._read(path, named)
        except SpecError as error:
            self.faults.append(str(error) if f"spec {path}:" in str(error) else f"{path}: {error}")
            return []

    def _read(self, path: str, named: bool) -> list[_Draft]:
        text = read_file(path)
        spec = parse_spec(text, path)
        if not named and spec.format in _PASSED_OVER and SYNTAXES.get(suffix(path)) != "markdown":
            self._pass_over(path, _PASSED_OVER[spec.format])
            return []
        if text.strip() == "[]":
            raise SpecError(EMPTY_LIST)
        spec = _with_deltas(spec, path)
        if self.split and (parts := _split(text, path, spec, named)):
            return self._parts(path, text, parts)
        if self.split and named:
            self.warnings.append(f"{path} is no list of tasks, so it stays one task.")
        if named and not self.split:  # To name a file is to ask for it, whatever its status.
            spec = spec.with_order(closed="")
        elif _is_built(path):
            spec = spec.with_order(closed="done")
        context = Context(path)
        self.warnings += context.warnings
        aliases = (_stem(path), os.path.basename(path), _file_name(path), spec.order.id)
        return [_Draft(_name(spec.order.id) or _file_name(path), path, aliases, context.around_whole(text), spec)]

    def _parts(self, path: str, text: str, parts: PartList) -> list[_Draft]:
        context = Context(path, whole=text if _is_markdown(path) else "")
        self.warnings += [*(f"{path}: {warning}" for warning in parts.warnings), *context.warnings]
        group = _name(parts.group) or _file_name(path)
        drafts = []
        for own, spec in parts.parts:
            name = f"{group}-{_name(spec.order.id)}"
            drafts.append(_Draft(name, path, (spec.order.id,), "" if spec.order.closed else context.around(own), spec))
        return drafts


def _split(text: str, path: str, spec: Spec, named: bool) -> PartList | None:
    """A spec with acceptance criteria has check boxes too, and is one task unless its headings name several."""
    is_list = spec.format in ("Ralph", "Task Master", "issue list", "task list") or _stem(path).lower() == "tasks"
    listed = split_spec(text, path) if is_list or (named and spec.format == "check boxes") else None
    if not _is_markdown(path) or not (is_list or (named and os.path.basename(path) not in folders.LEADS)):
        return listed
    from bridge.specs import sections

    return sections.split(text, listed)


def _with_deltas(spec: Spec, path: str) -> Spec:
    """An OpenSpec proposal says why. What must hold is in the scenarios beside it."""
    deltas = [parse_spec(read_file(each), each) for each in folders.deltas(path)]
    if not any(each.format == "OpenSpec" for each in deltas):
        return spec
    marked = [each for each in (spec, *deltas) if each.format != "plain text"]
    criteria = numbered([Claim(criterion.text, criterion.body) for each in marked for criterion in each.criteria])
    warnings = tuple(warning for each in (*marked, *deltas) for warning in each.warnings)
    title = _file_name(path) if spec.title.lower() == "why" else spec.title
    return Spec(title, criteria, tuple(dict.fromkeys(warnings)), "OpenSpec", spec.order)


def _is_prd_of(path: str, listing: str) -> bool:
    """By its name, which may be that of the list's branch, or else by the titles of the stories."""
    if os.path.splitext(path)[0] == os.path.splitext(listing)[0]:
        return True
    if os.path.dirname(path) != os.path.dirname(listing) or "prd" not in _stem(path).lower():
        return False
    text, listed = read_file(path).casefold(), read_file(listing)
    if re.search(rf'"branchName": *"[^"]*/{re.escape(_stem(path).removeprefix("prd-"))}"', listed):
        return True
    stories = split_spec(listed, listing)
    titles = [each.title.casefold() for _, each in stories.parts] if stories else []
    return 2 * sum(title in text for title in titles) > len(titles)


def _is_built(path: str) -> bool:
    """Whether the spec is a feature's, and every box of that feature's `tasks.md` is ticked."""
    tasks = os.path.join(os.path.dirname(path), "tasks.md")
    if os.path.basename(path) not in folders.LEADS or not os.path.isfile(tasks):
        return False
    parts = split_spec(read_file(tasks), tasks)
    return parts is not None and all(part.spec.order.closed for part in parts.parts)


def _in_own_order(drafts: list[_Draft]) -> list[_Draft]:
    """A directory's files by Backlog.md's `ordinal`. Unless one names another, each waits for the one before it."""
    files: dict[str, list[_Draft]] = {}
    for draft in drafts:
        files.setdefault(draft.source, []).append(draft)
    ranked = sorted(files.values(), key=lambda parts: parts[0].spec.order.rank if len(parts) == 1 else Order().rank)
    if any(len(parts) == 1 and parts[0].spec.order.after for parts in ranked):
        return [draft for parts in ranked for draft in parts]
    chained: list[_Draft] = []
    last: tuple[str, ...] = ()
    for parts in ranked:
        pending = [part for part in parts if not part.spec.order.closed]
        ids = {part.spec.order.id for part in pending}
        chained += [part if ids & set(part.spec.order.after) else _waiting(part, last) for part in parts]
        awaited = {name for part in pending for name in part.spec.order.after}
        last = tuple(part.name for part in pending if part.spec.order.id not in awaited) or last
    return chained


def _waiting(draft: _Draft, names: tuple[str, ...]) -> _Draft:
    return draft._replace(spec=draft.spec.with_order(after=(*draft.spec.order.after, *names)))


def _finished(path: str) -> _Draft:
    """Its name is all that is needed of it. Backlog.md calls a file `task-7 - Title.md`."""
    stem = _stem(path)
    name = stem.partition(" - ")[0]
    return _Draft(_name(name), path, (stem, name), "", Spec("", (), (), "unknown", Order(closed="done")))


def _is_markdown(path: str) -> bool:
    return SYNTAXES.get(suffix(path), "markdown") == "markdown"


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _file_name(path: str) -> str:
    """Its stem, unless that is the same in every feature's directory. The top of a repository is no feature's."""
    directory, file = os.path.split(os.path.abspath(path))
    is_shared = file in (*folders.LEADS, "prd.json", "tasks.json")
    is_features = is_shared and not os.path.exists(os.path.join(directory, ".git"))
    return _name(os.path.basename(directory) if is_features else _stem(path)) or "spec"


def _backlog_name(paths: Sequence[str]) -> str:
    shared = os.path.commonpath([os.path.abspath(path) for path in paths])
    return (_name(os.path.basename(shared)) if os.path.isdir(shared) else _file_name(shared)) or "backlog"


def _name(text: str) -> str:
    """What can stand in a branch's name, and be typed without quotes."""
    name = re.sub(r"(?:[^\w.]|\.(?!\d))+", "-", unicodedata.normalize("NFC", text))
    return name[:NAME_CHARACTERS].strip("-.")
