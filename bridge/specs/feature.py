"""Gherkin: each scenario is a criterion, and its steps are the body."""

import textwrap
from collections.abc import Iterator
from typing import Any

from gherkin.errors import CompositeParserException, ParserException
from gherkin.parser import Parser

from bridge.specs.ids import normal_id, split_id
from bridge.specs.model import Claim, Spec, SpecError, numbered


def read(text: str) -> Spec:
    title, scenarios = parse(text)
    if not scenarios:
        raise SpecError('The feature has no scenario. Add one: a line "Scenario: NAME", then its steps.')
    return Spec(title or split_id(scenarios[0].text)[1], numbered(scenarios), (), "Gherkin")


def split(text: str) -> None:
    """A feature is one task."""


def parse(text: str, first_line: int = 1) -> tuple[str, list[Claim]]:
    text = text.replace("\xa0", " ")  # Comes along with text copied from a web page.
    try:
        feature: Any = Parser().parse(text).get("feature", {})
    except (CompositeParserException, ParserException) as error:
        cause = error.errors[0] if isinstance(error, CompositeParserException) else error
        line, words = cause.location["line"] + first_line - 1, str(cause).partition("): ")[2]
        raise SpecError(f"Line {line}: the Gherkin is broken ({words[:300]}). Correct it there.") from None
    lines = text.split("\n")
    nodes = list(_nodes(feature))
    # Each node's text ends where the next one's tags begin.
    starts = [min(each["location"]["line"] for each in [node, *node.get("tags", [])]) - 1 for _, node in nodes]
    scenarios = []
    for (kind, node), end in zip(nodes, [*starts[1:], len(lines)], strict=False):
        steps = textwrap.dedent("\n".join(lines[node["location"]["line"] : end])).strip()
        if kind == "scenario" and (name := node["name"] or " ".join(steps.split())):
            tagged = next(filter(None, (normal_id(tag["name"][1:]) for tag in node["tags"])), None)
            scenarios.append(Claim(f"{tagged}: {name}" if tagged and not split_id(name)[0] else name, steps))
    return feature.get("name", ""), scenarios


def _nodes(parent: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Backgrounds, rules and scenarios, in the order of the text."""
    for child in parent.get("children", []):
        for kind, node in child.items():
            yield kind, node
            yield from _nodes(node)
