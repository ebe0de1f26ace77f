"""Fresh figures for a person who asks, whether or not a daemon runs."""

import time

import anyio

from bridge.agents.claude.account import without_declined_key
from bridge.agents.quota import questions
from bridge.agents.quota.account import Account
from bridge.core.budget import ledger, rules
from bridge.core.pair import CLAUDE
from bridge.core.state import State
from bridge.system import environment
from store.pairs import Pair

# The person is waiting, and the last figures will do.
PATIENCE_SECONDS = 5


def freshen(pair: Pair, state: State) -> None:
    """Ask Claude Code, and add what its account then has to `state`. A daemon takes the same into the log."""
    if questions.is_old(state, state.settings.budget.fresh_ttl_seconds):
        anyio.run(ask, pair, state)


async def ask(pair: Pair, state: State) -> None:
    environ = without_declined_key(questions.claude_environment(state, environment.for_claude(pair)))
    account = Account(pair.base, CLAUDE, environ)
    with anyio.move_on_after(PATIENCE_SECONDS):
        if reading := await questions.claude_usage(pair, state, environ):
            account.publish(reading, time.time())
    if latest := account.latest():
        now = time.time()
        for event in rules.take_reading(state.ledger, CLAUDE, latest, now):
            ledger.evolve(state.ledger, event, now)
