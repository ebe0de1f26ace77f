"""From the names that specs give to an order in which they can run."""

import graphlib
import heapq
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from bridge.specs.model import Code, SpecError


class Node(NamedTuple):
    name: str
    source: str
    # What else it may be called: its file's stem or name, or its id within its file.
    aliases: tuple[str, ...]
    after: tuple[str, ...]
    closed: str


def resolve(nodes: Sequence[Node], known: Collection[str], after: Sequence[str]) -> list[list[Node | str]]:
    """For each node what it waits for: nodes, and names among `known`. Every fault is named at once."""
    by_name: dict[str, list[Node]] = {}
    by_alias: dict[str, list[Node]] = {}
    for node in nodes:
        by_name.setdefault(node.name.casefold(), []).append(node)
        for alias in {alias.casefold() for alias in node.aliases}:
            by_alias.setdefault(alias, []).append(node)
    outside = {name.casefold(): name for name in known}
    faults = [
        f"Two tasks are named {namesakes[0].name}: {_sources(namesakes)}. Rename one, or give it another `id`."
        for namesakes in map(_open_ones, by_name.values())
        if len(namesakes) > 1
    ]

    def find(name: str, asker: str, source: str) -> list[Node | str]:
        key = name.casefold()
        aliased = by_alias.get(key, [])
        found = [each for each in aliased if each.source == source] or by_name.get(key) or aliased
        if len({each.name for each in _open_ones(found)}) > 1:
            faults.append(f"{asker} waits for {name}, which could be {_sources(found)}. Use its id or full name.")
        elif not found and key not in outside:
            faults.append(f"{asker} waits for {name}, which is no spec here and no task. Add it, or correct the name.")
        return [*(_open_ones(found) or found)[:1]] or [outside.get(key, name)]

    for_all = [each for name in after for each in find(name, "--after", "")]
    resolved: list[list[Node | str]] = []
    for node in nodes:
        own = [each for name in node.after if not node.closed for each in find(name, _label(node), node.source)]
        resolved.append([*own, *(each for each in for_all if each is not node)])
    if faults:
        raise refusal(faults, "bad_backlog")
    return resolved


def sort(after: dict[str, tuple[str, ...]]) -> list[str]:
    """The names in the order given, except that each comes after those that it waits for."""
    names = list(after)
    places = {name: place for place, name in enumerate(names)}
    sorter = graphlib.TopologicalSorter({name: [each for each in after[name] if each in places] for name in names})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = " → ".join(reversed(error.args[1]))
        raise SpecError(
            f"The tasks wait for each other in a cycle: {cycle}. Remove one of these dependencies.", "bad_backlog"
        ) from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, places[name])
        ordered.append(names[heapq.heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


def refusal(faults: list[str], code: Code) -> SpecError:
    return SpecError(
        "\n  ".join([f"The backlog has {len(faults)} faults:", *faults]) if faults[1:] else faults[0], code
    )


def _open_ones(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if not node.closed]


def _label(node: Node) -> str:
    return f"{node.name} ({node.source})"


def _sources(nodes: list[Node]) -> str:
    return " and ".join(dict.fromkeys(node.source for node in nodes))
