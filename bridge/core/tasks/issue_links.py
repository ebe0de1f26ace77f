"""The words with which a commit closes an issue on a forge. Only a spec may ask for that."""

import re
from collections.abc import Collection

from bridge.core.state import HUMAN
from protocol.events.tasks import SpecReplaced, TaskAdded

# GitHub's and Gitea's, and those that only GitLab has.
KEYWORD = r"\b(?:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|implement(?:s|ed|ing)?)"
ISSUE = r"(?:(?:\w[\w.-]{0,99}/){0,9}(?:\w[\w.-]{0,99})?[#!]\d+|GH-\d+|https?://\S{1,300}?/(?:issues|pulls?)/\d+)\b"
CLOSING = re.compile(
    rf"(?P<keyword>{KEYWORD})(?P<gap>[\s:*_\[]{{1,20}}(?:issues?\s+)?)"
    rf"(?P<issues>{ISSUE}(?:[\s,]{{1,9}}(?:and\s+)?(?:issues?\s+)?{ISSUE})*)",
    re.IGNORECASE,
)
# What stands before a statement, as against "does not fix #5" or "the last release fixed #5".
OPENING = re.compile(r"(?:^|[.!;:,(]|\s[-–—]|\b(?:this|also|and))[-\s*_>#+]*$", re.IGNORECASE)
QUOTED = re.compile(r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)|<!--.*?(?:-->|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)


def closed_by(spec: str) -> tuple[str, ...]:
    """One line for each issue that the spec says it closes, since GitHub wants a keyword before each."""
    lines: dict[str, str] = {}
    for line in QUOTED.sub(" ", spec).splitlines():
        for found in CLOSING.finditer(line):
            if OPENING.search(line[max(0, found.start() - 40) : found.start()]):
                for issue in issues_in(found):
                    lines.setdefault(issue, f"{found['keyword'].capitalize()} {issue}")
    return tuple(lines.values())


def closings(issue: int, spec: TaskAdded | SpecReplaced) -> tuple[str, ...]:
    """Work that was read from an issue closes that, and none that its text names. An agent's spec closes none."""
    if issue:
        return (f"Closes #{issue}",)
    return () if isinstance(spec, TaskAdded) and spec.by != HUMAN else closed_by(f"{spec.title}\n{spec.spec}")


def issues_in(closing: re.Match[str]) -> list[str]:
    return re.findall(ISSUE, closing["issues"], re.IGNORECASE)


def closing_only(text: str, allowed: Collection[str]) -> str:
    """The text, which still names every issue, but closes only those of the `allowed` lines."""
    own = {line.split()[-1] for line in allowed}

    def mention(found: re.Match[str]) -> str:
        if own.issuperset(issues_in(found)):
            return found[0]
        if found["keyword"] == "fix" and found["gap"].startswith(":"):  # The type of a conventional commit.
            return f"fix{found['gap']}refs {found['issues']}"
        return f"{'Refs' if found[0][0].isupper() else 'refs'}{found['gap']}{found['issues']}"

    return CLOSING.sub(mention, text)
