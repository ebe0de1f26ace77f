"""The doctor's JSON, in the shape that AgentBridge 0.1 gave it. What has no meaning here is null."""

import os
import re
import time
from typing import Any

from bridge.admin import maintenance
from bridge.admin.doctor.files import left_overs
from bridge.admin.doctor.findings import Finding, PairFacts
from bridge.core.pair import CLAUDE, CODEX
from bridge.views.budget import snapshot


def report(facts: PairFacts, findings: dict[str, Finding]) -> dict[str, Any]:
    pair, hello = facts.pair, facts.hello
    health = hello and status(facts, hello)
    failed = [name for name, finding in findings.items() if finding.status == "fail"]
    return {
        "ok": not failed,
        **({"error": f"These checks failed: {', '.join(failed)}."} if failed else {}),
        "cwd": pair.cwd,
        "pair": {
            "pairId": pair.id, "name": pair.name, "manual": False, "slot": None, "stateDir": pair.dir, "ports": None,
        },
        "env": {
            "ok": not left_overs(),
            "expectedPairId": pair.id,
            "actualPairId": os.environ.get("AGENTBRIDGE_PAIR_ID"),
            "pairName": pair.name,
            "reasons": [f"{name} is left over from AgentBridge 0.1" for name in left_overs()],
        },
        "daemon": {
            "health": health,
            "ready": health if hello and hello["codex"]["ready"] else None,
            "buildDrift": hello and maintenance.drift(hello) != 0,
        },
        "tui": {
            "attachedHere": [terminal(pid, pair.socket(CODEX)) for pid in facts.terminals],
            "attachedElsewhere": [terminal(pid, other.socket(CODEX)) for pid, other in facts.other_terminals.items()],
        },
        "checks": [
            {"name": name} | {key: value for key, value in found._asdict().items() if value}
            for name, found in findings.items()
        ],
    }  # fmt: skip


def terminal(pid: int, socket: str) -> dict[str, Any]:
    return {"pid": pid, "remoteUrl": f"unix://{socket}"}


def status(facts: PairFacts, hello: dict[str, Any]) -> dict[str, Any]:
    pair, state = facts.pair, facts.known_state
    codex, claude, agent = state.agents[CODEX], state.agents[CLAUDE], hello["codex"]["userAgent"]
    stalled = any(entry.kind == "stalled" for entry in state.inbox.values())
    version = re.search(r"/(\S+)", agent or "")
    budget = snapshot(state.ledger, time.time())
    return {
        "bridgeReady": hello["codex"]["ready"],
        "tuiConnected": bool(facts.terminals),
        "threadId": codex.conversation.thread or None,
        "queuedMessageCount": len(claude.mail.waiting) + len(claude.mail.unread),
        "proxyUrl": f"unix://{pair.socket(CODEX)}",  # Where a terminal connects. There is no proxy.
        "appServerUrl": f"unix://{pair.socket(CODEX)}",
        "pid": hello["pid"],
        "pairId": pair.id,
        "cwd": pair.cwd,
        "stateDir": pair.dir,
        "build": {"version": hello["version"], **dict.fromkeys(("commit", "bundle", "contractVersion", "codeHash"))},
        **({"budget": budget} if budget else {}),
        "turnInProgress": bool(codex.conversation.turns),
        "turnPhase": "idle" if not codex.conversation.turns else "stalled" if stalled else "running",
        "attentionWindowActive": False,
        "appServerInfo": agent and {
            "version": version and version[1], "userAgent": agent, "platformFamily": None, "platformOs": None,
        },
    }  # fmt: skip
