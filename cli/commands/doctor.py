"""`abg doctor`."""

import os
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from bridge.admin import doctor
from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts
from bridge.admin.doctor.live import try_route
from bridge.core.pair import CLAUDE, CODEX
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, parse_duration
from cli.terminal import output
from store.pairs import find_pair

PANEL = commands.ADMIN
COLOURS = {"ok": 32, "warn": 33, "fail": 31, "skip": 2}
NAME_WIDTH = max(map(len, doctor.CHECKS))


def command(
    live: Annotated[bool, typer.Option("--live", help="Also send each agent a message. It costs a turn each.")] = False,
    timeout: Annotated[str, typer.Option(metavar="SPAN", help="How long --live waits for each.")] = "30s",
    forge: Annotated[
        bool, typer.Option("--forge", help="Check the token for github.com before its first use.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check the pair, and say what to type for each problem. Without --live, it changes nothing.

    Example: `abg doctor --live`
    """
    pair, seconds = find_pair(selection.name), parse_duration(timeout)
    # First, so that the other checks see the pair that it started.
    tried = {f"live ({name})": try_route(pair, name, seconds) for name in (CODEX, CLAUDE) if live}
    diagnoses = dict(doctor.examine(PairFacts(pair, asks_forge=forge))) | tried
    failed = [name for name, diagnosis in diagnoses.items() if diagnosis.status == "fail"]
    if as_json:
        checks = [
            {"name": name} | {key: value for key, value in diagnosis._asdict().items() if value}
            for name, diagnosis in diagnoses.items()
        ]
        error = {"error": f"These checks failed: {', '.join(failed)}.", "code": "checks_failed"} if failed else {}
        output.emit_json({"ok": not failed, **error, "pairId": pair.id, "cwd": pair.cwd, "checks": checks})
    else:
        print("\n".join(line for name, diagnosis in diagnoses.items() for line in lines(name, diagnosis)))
    if failed:
        raise typer.Exit(1)


def lines(name: str, diagnosis: Diagnosis) -> Iterator[str]:
    status = f"{diagnosis.status:4}"
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        status = f"\x1b[{COLOURS[diagnosis.status]}m{status}\x1b[0m"
    first, *rest = output.safe(diagnosis.detail).split("\n")
    yield f"{status}  {name:{NAME_WIDTH}}  {first}"
    if diagnosis.hint:
        rest.append(f"-> {output.safe(diagnosis.hint)}")
    for line in rest:
        yield f"{'':{NAME_WIDTH + 8}}{line}"
