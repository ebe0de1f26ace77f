"""Runs recorded probe output through the production rules."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from bridge.config.layers import resolve
from bridge.core.budget.ledger import Ledger, evolve
from bridge.core.budget.rules import take_probe_failure, take_reading, update_gates
from bridge.core.pair import AGENTS
from bridge.views.budget import figures
from protocol.events.base import Event
from protocol.quota import from_probe, number


class CaseError(ValueError):
    """A line that is no case. The message names the line."""


def simulate(text: str) -> Iterator[dict[str, Any]]:
    """`{name, snapshots}` for each line of JSON in `text`."""
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield run_case(json.loads(line))
        except json.JSONDecodeError as error:
            problem = f"{error.msg} at column {error.colno}; write each case as JSON on one line"
            raise CaseError(f"line {line_number}: {problem}") from None
        except (ValueError, RecursionError) as error:
            raise CaseError(f"line {line_number}: {error}") from None


def run_case(case: object) -> dict[str, Any]:
    if not isinstance(case, dict) or not isinstance(case.get("steps"), list):
        raise CaseError('a case is an object with a list of "steps", each {"now", "claude", "codex"}')
    settings, _ = resolve([("config", "project", {"budget": case.get("config", {})})], {})
    ledger = Ledger(settings.budget)
    snapshots = []
    for index, step in enumerate(case["steps"], 1):
        now = number(step.get("now")) if isinstance(step, dict) else None
        if now is None:
            raise CaseError(f'step {index} needs "now", a time in Unix seconds')
        for event in _poll(ledger, step, now):
            evolve(ledger, event, now)
        snapshots.append(figures(ledger, now) if ledger.settings.enabled else None)
    return {"name": case.get("name"), "snapshots": snapshots}


def _poll(ledger: Ledger, step: dict[str, Any], now: float) -> Iterable[Event]:
    for agent in AGENTS:
        if reading := from_probe(step.get(agent), now):
            yield from take_reading(ledger, agent, reading, now)
        else:
            yield from take_probe_failure(ledger, agent, "it gave nothing")
    yield from update_gates(ledger, now)
