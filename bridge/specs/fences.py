"""Scenarios in a Markdown code block. People write them more loosely there than Gherkin allows."""

import re
import textwrap

from bridge.specs import headings
from bridge.specs.model import Claim, SpecError

GHERKIN = ("gherkin", "feature", "cucumber")
UNMARKED = ("", "text")

_SCENARIO_LINE = re.compile(r"^[ \t]*(?:Scenario(?: Outline)?:|# *language *:)", re.M)
_FEATURE_LINE = re.compile(r"^[ \t]*(?:Feature:|# *language *:)", re.M)


def scenarios(text: str, first_line: int) -> tuple[list[Claim], str]:
    """Those that it names, and what is wrong with the block if the parser refuses it."""
    if not _SCENARIO_LINE.search(text):
        return _by_name(text), ""
    from bridge.specs import feature

    try:
        if _FEATURE_LINE.search(text):
            return feature.parse(text, first_line)[1], ""
        return feature.parse(f"Feature:\n{text}", first_line - 1)[1], ""
    except SpecError as error:
        return _by_name(text), f"{error} Until then, its scenarios are told by their first lines."


def stories(text: str) -> list[Claim]:
    """Each run of steps with no name, from Given to Then."""
    runs = re.split(r"\n[ \t]*\n", text.strip())
    return [Claim(" ".join(run.split()), "") for run in runs if headings.tells_story(run)]


def _by_name(text: str) -> list[Claim]:
    found: list[tuple[str, list[str]]] = []
    for line in text.split("\n"):
        if name := headings.scenario_name(line.strip()):
            found.append((name, []))
        elif found:
            found[-1][1].append(line)
    return [Claim(name, textwrap.dedent("\n".join(steps)).strip()) for name, steps in found]
