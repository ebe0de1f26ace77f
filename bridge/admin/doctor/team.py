"""A check of the agents beyond the pair's two: those that the person added, and each task's own sessions."""

import copy
import shutil

from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, ok, warn
from bridge.agents.acp import membership
from bridge.config import agents
from bridge.core.pair import AGENTS
from bridge.core.state import State, title
from bridge.views import status
from bridge.views.inbox import spelt, waiting
from bridge.views.phrases import listed
from protocol.errors import Refused
from protocol.visible import one_line


def other_agents(facts: PairFacts) -> Diagnosis:
    try:
        added = agents.load()
    except Refused as refusal:
        return warn(str(refusal), "Mend that file. Until then, no agent is added or removed.")
    if missing := [name for name, setting in added.items() if not shutil.which(setting.command[0])]:
        causes = (f"{title(name)} cannot start: {added[name].command[0]} is not on PATH." for name in missing)
        return warn("\n".join(causes), f"Install it, or run `abg agent rm {missing[0]}`.")
    state = copy.deepcopy(facts.state)
    membership.foresee(state)
    others = {name: agent for name, agent in status.agents(state, bool(facts.hello)).items() if name not in AGENTS}
    if not others:
        return ok("None.")
    return health(facts, state, others)


def health(facts: PairFacts, state: State, others: dict[str, status.AgentStatus]) -> Diagnosis:
    lines = [f"{title(name)} is {agent.state}." for name, agent in others.items() if agent.role == "member"]
    sessions = [f"{name} ({agent.state})" for name, agent in others.items() if agent.role != "member"]
    summary = " ".join([*lines, f"Sessions of tasks: {listed(sessions)}."] if sessions else lines)
    faults = [entry for entry in waiting(facts.pair, state) if entry.agent in others and entry.traits.fault]
    if not faults:
        return ok(summary)
    # Whoever runs `abg doctor` is not helped by being sent to it.
    commands = (spelt(facts.pair, next(a for a in entry.actions if a.verb != "doctor")) for entry in faults)
    hint = f"Run {listed([f'`{command}`' for command in dict.fromkeys(commands)])}."
    return warn("\n".join([summary, *(one_line(entry.text) for entry in faults)]), hint)
