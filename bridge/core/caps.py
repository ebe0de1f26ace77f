"""A spend cap, or credits that are spent: a limit that no wait is known to end, so it is put before the person.

The entry stands for as long as the limit does. Dismissing it says that the person has seen to it.
"""

from bridge.core import inbox
from bridge.core.budget import queries, rules
from bridge.core.state import State, title
from bridge.core.steps import Steps


def put(state: State, name: str) -> Steps:
    """The entry is the member's, since the session that met the cap may be dismissed."""
    agent = state.agents[name]
    if (cap := state.ledger.sides[agent.account].cap) and not is_raised(state, agent.account):
        text = f"{title(agent.member)} is refused until you add credit or raise a cap. Its provider says: {cap}"
        yield from inbox.put(state, "spend_cap", text, agent.member, agent.account)


def follow_inbox(state: State, now: float) -> Steps:
    for entry in [entry for entry in state.inbox.values() if entry.kind == "spend_cap"]:
        if not state.ledger.sides[entry.subject].cap:
            yield inbox.cleared(entry, "settled")
    for account, side in state.ledger.sides.items():
        if side.cap and not is_raised(state, account):
            yield from rules.take_reset(state.ledger, account, now)


def is_raised(state: State, account: str) -> bool:
    return any(entry.kind == "spend_cap" and entry.subject == account for entry in state.inbox.values())


def stops(state: State, name: str) -> bool:
    """Whether this agent can do nothing until the person acts."""
    ledger = state.ledger
    return ledger.sides[state.agents[name].account].waits_for_person and queries.is_enforced(ledger, state.at)
