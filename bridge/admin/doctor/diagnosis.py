"""What a check is given, and what it answers."""

import os
import time
from functools import cached_property
from typing import Any, Literal, NamedTuple

from bridge import config
from bridge.admin import binaries
from bridge.core.budget.units import span
from bridge.core.pair import AGENTS, CODEX
from bridge.core.state import State
from bridge.runtime.replay import state_of
from bridge.system import client, processes
from protocol.errors import Refused
from store.pairs import Pair, all_pairs


class Diagnosis(NamedTuple):
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    hint: str = ""


def ok(detail: str) -> Diagnosis:
    return Diagnosis("ok", detail)


def skip(detail: str, hint: str = "") -> Diagnosis:
    """There is nothing to check yet, or no way to check it. That is no fault."""
    return Diagnosis("skip", detail, hint)


def warn(detail: str, hint: str) -> Diagnosis:
    return Diagnosis("warn", detail, hint)


def fail(detail: str, hint: str) -> Diagnosis:
    return Diagnosis("fail", detail, hint)


def ago(at: float) -> str:
    return f"{span(time.time() - at)} ago"


class PairFacts:
    """One pair. Each fact is looked up once, so that all checks speak of the same moment."""

    def __init__(self, pair: Pair, *, asks_forge: bool = False) -> None:
        self.pair, self.asks_forge = pair, asks_forge
        self.hello: dict[str, Any] | None = client.probe(pair)

    def run(self, words: str) -> str:
        return f"Run `{self.pair.command(words)}`."

    @cached_property
    def state(self) -> State:
        """Raises Refused if the log cannot be read."""
        return state_of(self.pair)

    @cached_property
    def known_state(self) -> State:
        """For the checks that can do without the log."""
        try:
            return self.state
        except (Refused, OSError):
            return State()

    @cached_property
    def config(self) -> config.Loaded:
        overrides = (self.known_state.config.overrides if self.hello else {}) | config.overrides_from(os.environ)
        return config.load(self.pair.cwd, overrides, None)

    @cached_property
    def programs(self) -> dict[str, binaries.Binary | Refused]:
        found: dict[str, binaries.Binary | Refused] = {}
        for agent in AGENTS:
            try:
                found[agent] = binaries.examine(agent, os.environ)
            except Refused as refusal:
                found[agent] = refusal
        return found

    @cached_property
    def terminals(self) -> list[int]:
        return processes.using_socket(self.pair.socket(CODEX))

    @cached_property
    def other_terminals(self) -> dict[int, Pair]:
        others = (other for other in all_pairs(self.pair.base) if other.id != self.pair.id)
        return {pid: other for other in others for pid in processes.using_socket(other.socket(CODEX))}
