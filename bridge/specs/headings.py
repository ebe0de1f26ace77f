"""What a heading means, going by its words."""

import re
import unicodedata
from typing import NamedTuple

from bridge.specs import words

# A longer line is prose, whatever it says.
LABEL_CHARACTERS = 120
MARKED_DONE = re.compile(r"✅|\[x\]|~~|[-–—(\[] *\**(?:done|completed?)\W*$", re.I)
BOLD_LINE = re.compile(r"(\*\*|__)((?:(?!\1).)+)\1\s*[:：]?")


def _any(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


_BARE_ACCEPTANCE = re.compile(_any(*words.ACCEPTANCE, *words.ACCEPTANCE_OPENERS))
_ACCEPTANCE = re.compile(rf"^{_BARE_ACCEPTANCE.pattern}|{_any(*words.ACCEPTANCE)}$|^{_any(*words.ACCEPTANCE_ALONE)}$")
_VERIFICATION = re.compile(_any(*words.VERIFICATION))
_ASIDE = re.compile(_any(*words.ASIDES))
_IGNORED = re.compile(_any(*words.IGNORED))
_NUMBERING = re.compile(r"^\W*(?:\d+(?:\.\d+)*|[一二三四五六七八九十]+(?=\W)|[ivx]+(?=[.)]))")
_PARTS = re.compile(r"[(（/|:：]")
# As in "Task 1 (AC: 2)", "(Acceptance criteria: #1, #3)" and "Task 1 - AC: 2".
_CITATION = re.compile(
    r"(?<=.)(?:\b|(?<=\W))(?:ACs?|acceptance criteri(?:a|on)) ?[:：] ?(?:#|AC|\d|all\b)[^)）]*", re.I
)
_SCENARIO = re.compile(
    rf"(?:[\d.]{{1,12}} )?(?P<bold>\*\*|__|){_any(*words.SCENARIO)} ?(?:[#A-Z]{{0,3}}-?[\d.]{{1,9}}|[A-Z])?"
    r"(?P<closed>\*\*|__|) ?(?:[:：]|(?<=\d\.)|[-–—](?= ))",
    re.I,
)
_REQUIREMENT = re.compile(r"Requirement ?[:：]", re.I)
_FIRST_STEP = re.compile(rf"[\W\d_]*{_any(*words.FIRST_STEP)}(?![^\W_])", re.I)
_STEP = re.compile(rf"[\W\d_]*{_any(*words.FIRST_STEP, *words.FURTHER_STEP, *words.LAST_STEP)}(?![^\W_])", re.I)
_LAST_STEP = re.compile(rf"[\W\d_]*{_any(*words.LAST_STEP)}(?![^\W_])", re.I)
_THEN = re.compile(rf"(?:\n[ \t]*|\*\*|, ){_any(*words.LAST_STEP)}\b|\b(?-i:THEN|Then)\b", re.I)
_NUMBERED = re.compile(
    rf"[\W\d_]{{0,12}}(?:(?P<story>{_any(*words.STORIES)})|(?P<phase>{_any(*words.PHASES)}))(?P<gap>[ -]?)#?"
    r"(?P<number>\d{1,4}(?P<dotted>[.-]\d{1,3}){0,3}[a-z]?)(?P<rest>(?:[^\w.]|\.(?!\d)).*)?",
    re.I,
)
_COMMIT = re.compile(
    r"(?:step \d+ |t\d+ )?(?:git |final )?commit"
    r"(?: (?:and push|it|(?:the |all |your )?(?:changes|work)|(?:with|using) (?:the |a )?message.*))?"
)


class Numbered(NamedTuple):
    """A heading such as "Story 2.1: Make a link", whose `id` is `story-2.1`."""

    word: str
    id: str
    is_story: bool
    title: str


def numbered(heading: str) -> Numbered | None:
    """ "Phase 1 notes" only speaks of a phase."""
    match = _NUMBERED.fullmatch(heading)
    if not match or (match["gap"] == " " and not match["dotted"] and re.match(r" +\w", match["rest"] or "")):
        return None
    word = (match["story"] or match["phase"]).lower().replace(" ", "-")
    return Numbered(word, f"{word}-{match['number']}", bool(match["story"]), _words(match["rest"] or ""))


def says(text: str, patterns: tuple[str, ...], around: str = "{}$") -> bool:
    """Whether its words are one of the patterns, or hold one as `around` has it."""
    return bool(re.match(around.format(_any(*patterns)), _words(text)))


def is_commit(text: str) -> bool:
    """Whether an item only says to commit, as "Commit messages are linted" does not."""
    lead = re.split(r"[:`\"“(]", re.sub(r"(?i)^[\W_]*(?:step [\d.]+\W*)?", "", text))[0]
    if re.match(r"(?i)(?:commit )?`", text):
        return bool(re.fullmatch(r"(?i)(?:`git commit|commit `)[^`]*`\W*", text))
    return bool(_COMMIT.fullmatch(_words(lead)))


def is_label(text: str) -> bool:
    """Whether the text introduces what follows, and claims nothing itself."""
    return len(text) <= LABEL_CHARACTERS and (text.endswith((":", "：")) or bool(BOLD_LINE.fullmatch(text)))


def names_acceptance(heading: str) -> bool:
    if scenario_name(heading) or names_requirement(heading):
        return only_names_acceptance(_PARTS.split(heading)[-1])
    heading = _CITATION.sub("", heading)
    if is_label(heading) and _BARE_ACCEPTANCE.search(_words(heading)):
        return True
    return any(_ACCEPTANCE.search(_words(part)) for part in _PARTS.split(heading))


def only_names_acceptance(heading: str) -> bool:
    return bool(_BARE_ACCEPTANCE.fullmatch(_words(heading)))


def names_verification(heading: str) -> bool:
    return any(_VERIFICATION.fullmatch(_words(part)) for part in _PARTS.split(heading)[:2])


def names_expectation(heading: str) -> bool:
    return says(_PARTS.split(heading)[0], words.EXPECTATION)


def names_todo(heading: str) -> bool:
    return says(heading, words.TODO, r".*\b{}(?: list)?$")


def names_finished(heading: str) -> bool:
    return says(heading, words.FINISHED, r"{}(?: \d+)*$")


def names_aside(heading: str) -> bool:
    return bool(_ASIDE.fullmatch(_words(heading)))


def is_ignored(heading: str) -> bool:
    return bool(_IGNORED.match(_words(heading)))


def names_requirement(heading: str) -> bool:
    """Whether it is OpenSpec's "Requirement: …"."""
    return bool(_REQUIREMENT.match(heading))


def scenario_name(heading: str) -> str:
    """The "Pay in full" of "Scenario 1: Pay in full", or "" if the heading is no scenario's."""
    match = _SCENARIO.match(heading)
    if not match:
        return ""
    name = heading[match.end() :]
    if match["bold"] and not match["closed"]:
        name = name.replace(match["bold"], "", 1)
    return name.strip() or heading


def are_steps(lines: list[str]) -> bool:
    """Whether the lines tell one story: Given or When first, and Then on a line of its own."""
    return bool(lines and _FIRST_STEP.match(lines[0])) and any(_LAST_STEP.match(line) for line in lines[1:])


def is_step(line: str) -> bool:
    return bool(_STEP.match(line))


def tells_story(text: str) -> bool:
    """Whether the text goes from Given or When to Then, on any number of lines."""
    return bool(_FIRST_STEP.match(text) and _THEN.search(text))


def _words(text: str) -> str:
    composed = unicodedata.normalize("NFC", text.lower())
    return " ".join(re.findall(r"[^\W_]+", _NUMBERING.sub("", composed)))
