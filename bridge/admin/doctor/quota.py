"""Checks of where quota figures come from, and of the guard that may stop an agent before we do."""

import os
import time

from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, ago, ok, skip, warn
from bridge.agents.quota.probe import probe_paths
from bridge.core.budget.usage import MAX_AGE_SECONDS
from bridge.core.pair import CLAUDE, CODEX
from protocol.quota import number

# Where agent-quota-guard stops an agent, unless it is told otherwise.
GUARD_HARD_LINE = 99
OWN_SOURCES = {CLAUDE: "status line", CODEX: "app-server"}
OFF = skip("The budget is turned off.")


def target(facts: PairFacts) -> Diagnosis:
    budget = facts.config.settings.budget
    if not budget.enabled:
        return OFF
    named = [name for name in ("AGENTBRIDGE_GUARD_HARD_HINT", "BUDGET_HARD") if number(os.environ.get(name))]
    line = float(os.environ[named[0]]) if named else GUARD_HARD_LINE
    if line < budget.target_util:
        text = f"The guard stops an agent at {line:g}%, before the bridge's targetUtil of {budget.target_util:g}%."
        raised = " ".join(f"{name}={GUARD_HARD_LINE}" for name in dict.fromkeys(["BUDGET_HARD", *named]))
        return warn(text, f"Run `export {raised}`, or lower budget.maximize.targetUtil in the config.")
    return ok(f"targetUtil is {budget.target_util:g}%, within the guard's hard line of {line:g}%.")


def sources(facts: PairFacts, agent: str) -> Diagnosis:
    if not facts.config.settings.budget.enabled:
        return OFF
    side, probes = facts.state.ledger.sides[agent], probe_paths(os.environ)
    readings = {OWN_SOURCES[agent]: side.own.latest} | ({"probe": side.probe} if side.probe or probes else {})
    ages = [
        f"{source}: {'no reading yet' if reading is None else ago(reading.at) if reading.at else 'undated'}"
        for source, reading in readings.items()
    ]
    text = f"From the {'; '.join(ages)}."
    if side.probe_problem:
        return warn(f"{text} The probe fails: {side.probe_problem}.", facts.run("budget") + " Mend or remove it.")
    if side.dropped:
        return warn(f"{text} A reading was dropped: {side.dropped}.", facts.run("budget"))
    if not any(readings.values()):
        why = "Figures come with the first answer, on a subscription only. A limit is handled without them."
        return skip(f"{text} {why}")
    newest = max(reading.at for reading in readings.values() if reading)
    if facts.hello and facts.state.agents[agent].turn and 0 < newest < time.time() - MAX_AGE_SECONDS:
        return warn(f"{text} That is too old to pause on.", facts.run("budget"))
    return ok(text)
