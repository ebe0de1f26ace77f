"""What the person gives for a task: a spec and checks."""

import os
import re
import sys
from typing import Annotated

import typer

from bridge.specs.spec import SPEC_BYTES, Spec, parse_spec, read_file, read_spec
from protocol.errors import Refused
from protocol.events.tasks import Check

LABEL = r"[\w.-]{1,64}"
DOCUMENT = r"\.(md|markdown|txt|rst)"
# Meant as a file, however it is misspelt: one word that ends like a document or has a slash, or a path to a document.
FILE_NAME = rf"\S*({DOCUMENT}|\.(feature|json|ya?ml)|/[!-~]*)|(\.{{0,2}}|~)/.*{DOCUMENT}"

Unsandboxed = Annotated[bool, typer.Option("--unsandboxed", help="Run checks with all your rights.")]


def read(source: str) -> tuple[str, Spec]:
    """The text and the meaning of a spec, from a file, from `-`, or given as it is."""
    is_file = source != "-" and (os.path.exists(source) or re.fullmatch(FILE_NAME, source, re.IGNORECASE))
    if is_file:
        text = read_file(source)
    else:
        text = read_spec(sys.stdin.buffer.read(SPEC_BYTES + 1) if source == "-" else os.fsencode(source))
    spec = parse_spec(text, source if is_file else "")
    if spec.order.after:
        warning = f"It names what it comes after ({', '.join(spec.order.after)}), but only tasks of a backlog wait."
        spec = spec._replace(warnings=(*spec.warnings, warning))
    return text, spec


def checked(check: Check) -> Check:
    if not re.fullmatch(LABEL, check.label):
        raise Refused("bad_check", f"{check.label!r} cannot label a check: use 1 to 64 letters, digits, . - or _.")
    if not check.command.strip():
        raise Refused("bad_check", f"Check {check.label} has no command: give one, such as 'pytest -q'.")
    if re.search("[\ud800-\udfff]", check.command):
        raise Refused("bad_check", f"The command of check {check.label} is not UTF-8: put it in a script.")
    return check


def parse_checks(given: list[str] | None) -> tuple[Check, ...]:
    """From `LABEL:COMMAND`, or from a bare command, which its first word labels."""
    checks: dict[str, Check] = {}
    for words in given or ():
        if labelled := re.fullmatch(rf"({LABEL}):(.*)", words, re.DOTALL):
            check = Check(labelled[1], labelled[2].strip())
        else:
            check = Check(next(iter(re.findall(r"\w[\w.-]{0,63}", words)), "check"), words)
        if checks.setdefault(check.label, checked(check)) != check:
            raise Refused("bad_check", f"Two checks are labelled {check.label}: give each its own, as LABEL:COMMAND.")
    return tuple(checks.values())
