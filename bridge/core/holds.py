"""What each hold does to each kind of send. This table is the only place that says so."""

from collections.abc import Sequence

from bridge.core import outages
from bridge.core.budget import queries
from bridge.core.state import BRIDGE, HUMAN, Agent, Entry, Message, State, title

PASS, WAIT, REFUSE = "pass", "wait", "refuse"

HOLDS = ("esc", "pause", "budget", "admission", "allowance", "loop_guard", "restart", "suspended", "outage")
# REFUSE applies while the sender can still be told. Once accepted, as with `defer`, a message waits.
_ROWS = {
    #                esc   pause budget  admission allowance loop_guard restart suspended outage
    "message":      (WAIT, WAIT, REFUSE, REFUSE,   WAIT,     WAIT,      WAIT,   WAIT,     WAIT),
    "interrupt":    (WAIT, WAIT, REFUSE, REFUSE,   WAIT,     WAIT,      WAIT,   WAIT,     WAIT),
    "steer":        (WAIT, WAIT, REFUSE, PASS,     PASS,     WAIT,      PASS,   WAIT,     PASS),
    "wrap_up":      (WAIT, WAIT, REFUSE, PASS,     WAIT,     WAIT,      WAIT,   WAIT,     WAIT),
    "person":       (PASS, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT,   WAIT,     PASS),
    "answer":       (WAIT, PASS, PASS,   PASS,     WAIT,     WAIT,      WAIT,   WAIT,     WAIT),  # To their own turn.
    "fetch":        (PASS, PASS, PASS,   PASS,     PASS,     WAIT,      PASS,   PASS,     PASS),  # In a running turn.
    "task":         (WAIT, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT,   WAIT,     WAIT),
    "continuation": (WAIT, WAIT, WAIT,   PASS,     WAIT,     PASS,      WAIT,   WAIT,     WAIT),
    "resume":       (WAIT, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT,   WAIT,     WAIT),
    "notice":       (WAIT, WAIT, WAIT,   WAIT,     WAIT,     PASS,      WAIT,   WAIT,     WAIT),
    "slowdown":     (PASS, PASS, PASS,   PASS,     PASS,     PASS,      PASS,   PASS,     PASS),
    "baton":        (WAIT, WAIT, PASS,   PASS,     WAIT,     PASS,      WAIT,   WAIT,     WAIT),
    "handoff":      (WAIT, WAIT, PASS,   PASS,     WAIT,     PASS,      WAIT,   WAIT,     WAIT),
}  # fmt: skip
TABLE = {row: dict(zip(HOLDS, verdicts, strict=True)) for row, verdicts in _ROWS.items()}


def holds_on(state: State, name: str, now: float) -> list[str]:
    """The kinds of hold on this agent's mail, the budget's first."""
    agent, holds = state.agents[name], []
    if agent.pause or queries.is_paused(state.ledger, agent.account, now):
        holds.append("budget")
    elif agent.takes_turns and queries.gate(state.ledger, now, agent.account) != "open":
        holds.append("admission")
    holds += [hold.kind for hold in state.holds.values() if binds(state, hold, agent)]
    if (task := state.tasks.get(agent.profile.task)) and not task.running:
        holds.append("suspended")
    return [*holds, "outage"] if outages.holds(state, name) else holds


def binds(state: State, hold: Entry, agent: Agent) -> bool:
    """A task's own session is held by its own allowance, the pair's, and the person's pause of its member."""
    if not agent.profile.task:
        in_place = not hold.task or not (task := state.tasks.get(hold.task)) or not task.has_sessions
        return hold.agent in (agent.profile.name, "") and in_place
    if hold.kind == "allowance":
        return hold.task in ("", agent.profile.task)
    return hold.agent == agent.profile.name or (hold.kind == "pause" and hold.agent == agent.member)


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
    if hold == "outage":
        return outages.explain(state, name)
    if hold == "suspended":
        return f"Task {state.agents[name].profile.task} is not running now."
    texts = (held.text for held in state.holds.values() if held.kind == hold and binds(state, held, state.agents[name]))
    return next(texts, "")
