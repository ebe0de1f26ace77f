"""What each hold does to each kind of send. This table is the only place that says so."""

from collections.abc import Sequence

from bridge.core.budget import queries
from bridge.core.state import BRIDGE, HUMAN, Agent, Message, State, title

PASS, WAIT, REFUSE = "pass", "wait", "refuse"

HOLDS = ("esc", "pause", "budget", "admission", "allowance", "loop_guard", "restart")
# REFUSE applies while the sender can still be told. Once accepted, as with `defer`, a message waits.
_ROWS = {
    #                esc   pause budget  admission allowance loop_guard restart
    "message":      (WAIT, WAIT, REFUSE, REFUSE,   WAIT,     WAIT,      WAIT),
    "interrupt":    (WAIT, WAIT, REFUSE, REFUSE,   WAIT,     WAIT,      WAIT),
    "steer":        (WAIT, WAIT, REFUSE, PASS,     PASS,     WAIT,      PASS),
    "wrap_up":      (WAIT, WAIT, REFUSE, PASS,     WAIT,     WAIT,      WAIT),
    "person":       (PASS, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT),
    "answer":       (WAIT, PASS, PASS,   PASS,     WAIT,     WAIT,      WAIT),  # To the person's own turn.
    "fetch":        (PASS, PASS, PASS,   PASS,     PASS,     WAIT,      PASS),  # In a turn that runs anyway.
    "task":         (WAIT, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT),
    "continuation": (WAIT, WAIT, WAIT,   PASS,     WAIT,     PASS,      WAIT),
    "resume":       (WAIT, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT),
    "notice":       (WAIT, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT),
    "slowdown":     (PASS, PASS, PASS,   PASS,     PASS,     PASS,      PASS),
    "baton":        (WAIT, WAIT, PASS,   PASS,     WAIT,     PASS,      WAIT),
    "handoff":      (WAIT, WAIT, PASS,   PASS,     WAIT,     PASS,      WAIT),
}  # fmt: skip
TABLE = {row: dict(zip(HOLDS, verdicts, strict=True)) for row, verdicts in _ROWS.items()}


def holds_on(state: State, name: str, now: float) -> list[str]:
    """The kinds of hold on this agent's mail, the budget's first."""
    agent, holds = state.agents[name], []
    if agent.pause or queries.is_paused(state.ledger, agent.account, now):
        holds.append("budget")
    elif agent.takes_turns and queries.gate(state.ledger, now, agent.account) != "open":
        holds.append("admission")
    return holds + [hold.kind for hold in state.holds.values() if hold.agent in (name, "")]


def row_for(agent: Agent, sender: str, kind: str, mode: str) -> str:
    if sender == BRIDGE:
        return kind
    if agent.turn and mode == "steer":
        return "steer"
    if sender == HUMAN:
        return "person"
    return "interrupt" if agent.turn and mode == "interrupt" and kind == "message" else kind


def blocker(holds: Sequence[str], row: str) -> str:
    """The first hold that does not let this kind of send pass, or ""."""
    return next((hold for hold in holds if TABLE[row][hold] != PASS), "")


def blocker_of(holds: Sequence[str], agent: Agent, message: Message) -> str:
    return blocker(holds, row_for(agent, message.sender, message.kind, message.mode)) if holds else ""


def explain(state: State, name: str, hold: str, now: float) -> str:
    """Why mail for this agent waits, as a sentence."""
    if hold == "budget":
        if queries.is_paused(state.ledger, account := state.agents[name].account, now):
            return queries.pause_reason(state.ledger, account, now)
        return f"{title(name)}'s quota has reset, and its resume is about to go."
    if hold == "admission":
        return f"{title(name)} is close to its quota limit, and takes no new work until its window resets."
    texts = (held.text for held in state.holds.values() if held.kind == hold and held.agent in (name, ""))
    return next(texts, "")
