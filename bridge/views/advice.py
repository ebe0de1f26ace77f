"""Advice for a person who reaches this machine with `--on`."""

import re

# These work on the person's own files, or in their own terminals and browser.
ONLY_HERE = ("claude", "codex", "up", "resume", "review", "init", "demo", "mcp", "web", "worker")
ADVICE = re.compile(rf"`abg(?=\s+(?!--on\s|(?:{'|'.join(ONLY_HERE)})\b)[a-z-])")


def advised(text: str, option: str) -> str:
    """Each command in backquotes gets the option once, unless it takes none."""
    remote = f"`abg {option}".rstrip()
    return ADVICE.sub(lambda _: remote, text.replace(f"{remote} ", "`abg "))
