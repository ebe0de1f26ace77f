"""A check of the agents beyond the pair's two: those that the person added, and each task's own sessions."""

from bridge.admin.doctor.findings import Finding, PairFacts, ok, warn
from bridge.core.attention import BLOCKING_KINDS
from bridge.core.pair import AGENTS
from bridge.core.state import title
from bridge.views import status
from bridge.views.attention import attention
from bridge.views.phrases import listed
from protocol.visible import one_line

# The entries which say that an agent is out of order, rather than that it asks something.
FAULT_KINDS = (*BLOCKING_KINDS, "server", "stalled", "absent", "unread", "task_silent")


def other_agents(facts: PairFacts) -> Finding:
    state, running = facts.state, bool(facts.hello)
    others = {name: agent for name, agent in status.agents(state, running).items() if name not in AGENTS}
    if not others:
        return ok("None.")
    lines = [f"{title(name)} is {agent['state']}." for name, agent in others.items() if agent["role"] == "member"]
    sessions = [f"{name} ({agent['state']})" for name, agent in others.items() if agent["role"] != "member"]
    summary = " ".join([*lines, f"Sessions of tasks: {listed(sessions)}."] if sessions else lines)
    faults = [e for e in attention(facts.pair, state, running) if e["agent"] in others and e["kind"] in FAULT_KINDS]
    if not faults:
        return ok(summary)
    # Whoever runs `abg doctor` is not helped by being sent to it.
    commands = (next(c for c in (e["command"], *e["otherCommands"]) if not c.endswith(" doctor")) for e in faults)
    hint = f"Run {listed([f'`{command}`' for command in dict.fromkeys(commands)])}."
    return warn("\n".join([summary, *(one_line(entry["text"]) for entry in faults)]), hint)
