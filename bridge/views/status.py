"""Who is doing what, and what waits for the person."""

from typing import Any

from bridge.core.pair import CLAUDE, CODEX
from bridge.core.state import State
from bridge.core.tasks.state import Run, Task
from bridge.views.inbox import left_undone, waiting
from bridge.views.inbox import live_pid as live_pid
from store.files import lock_holder
from store.pairs import Pair


def activity(state: State, name: str, attached: bool) -> str:
    """One word for what an agent is doing."""
    agent = state.agents[name]
    if not attached:
        return absence(state, name)
    if any(entry.traits.stops == "turn" and entry.agent == name for entry in state.inbox.values()):
        return "waiting"
    if agent.conversation.turns:
        return "busy"
    if agent.pause or is_paused_by_person(state, name):
        return "paused"
    return "idle"


def is_paused_by_person(state: State, name: str) -> bool:
    names = (name, state.agents[name].member)
    return any(hold.kind == "pause" and hold.agent in names for hold in state.holds.values())


def absence(state: State, name: str) -> str:
    """`off` is as it should be: the daemon starts the agent when it has work."""
    agent = state.agents[name]
    if task := state.tasks.get(agent.profile.task):
        return "down" if task.running else "off"
    if agent.starts_on_mail:
        return "paused" if agent.pause or is_paused_by_person(state, name) else "off"
    return "down" if agent.takes_turns else "away"


def agent_status(state: State, name: str, attached: bool) -> dict[str, Any]:
    agent, task = state.agents[name], state.task_of(name)
    word = activity(state, name, attached)
    return {
        "kind": agent.profile.kind,
        "account": agent.account,
        "role": agent.profile.role,
        "member": agent.member,
        "task": task and task.id,
        "step": task.step if task and task.actor == name and not task.parked else None,
        "state": word,
        "since": since(state, name, word),
        "attached": attached,
        "queued": len(agent.mail.waiting) + len(agent.mail.unread),
        "unattended": (attached and agent.link.unattended) or bool(agent.link.unattended_threads),
    }


def since(state: State, name: str, word: str) -> float | None:
    agent = state.agents[name]
    pauses = [hold.since for hold in state.holds.values() if hold.kind == "pause" and hold.agent == agent.member]
    starts = {
        "waiting": [c.since for c in state.inbox.values() if c.traits.stops == "turn" and c.agent == name],
        "busy": [turn.started_at for turn in agent.conversation.turns.values()],
        "paused": [agent.pause.since] if agent.pause else pauses,
        "idle": [max(agent.conversation.idle_since, agent.link.attached_at)],
    }
    return min(starts.get(word, ()), default=0) or None


def agents(state: State, running: bool) -> dict[str, dict[str, Any]]:
    """By name: the members, and the sessions of the open tasks. This takes the log's word for who is attached."""
    return {name: agent_status(state, name, running and agent.link.attached) for name, agent in state.agents.items()}


def task_status(task: Task) -> dict[str, Any]:
    return {"id": task.id, "title": task.spec.title, "step": task.step, "builder": task.crew.builder}


def run_status(state: State, run: Run) -> dict[str, Any]:
    branches = (state.tasks[task].terms.into for task in run.open)
    return {
        "id": run.id,
        "branch": next(filter(None, branches), None),
        "ended": sum(outcome is not None for outcome in run.tasks.values()),
        "open": len(run.open),
        "until": run.until or None,
        "stalled": run.stalled or None,
    }


def status(pair: Pair, state: State) -> dict[str, Any]:
    """The log's account, checked against the processes that really run."""
    pid = lock_holder(pair.path("daemon.lock"))
    claude, codex = state.agents[CLAUDE], state.agents[CODEX]
    team, codex_pid = agents(state, pid is not None), live_pid(codex)
    if codex_pid is None:
        team[CODEX] = agent_status(state, CODEX, False)
    attached = team[CLAUDE]["attached"]
    return {
        "ok": True,
        "pairId": pair.id,
        "cwd": pair.cwd,
        "log": pair.log,
        "daemon": {"running": pid is not None, "pid": pid},
        "claude": {
            "attached": attached,
            "state": team[CLAUDE]["state"],
            "route": claude.link.route if attached else None,
            "sessionId": claude.conversation.thread or None,
            "unattended": team[CLAUDE]["unattended"],
        },
        "codex": {
            "pid": codex_pid,
            "socket": pair.socket(CODEX),
            "threadId": codex.conversation.thread or None,
            "state": team[CODEX]["state"],
            "unattended": team[CODEX]["unattended"],
        },
        "agents": team,
        "queued": {name: agent["queued"] for name, agent in team.items()},
        "task": state.task and task_status(state.task),
        "tasks": [task_status(task) | {"running": task.running} for task in state.working_tasks],
        "runs": [run_status(state, run) for run in state.runs.values()],
        "attention": waiting(pair, state, pid is not None),
    }


def glance(pair: Pair, state: State) -> str:
    """The pair in one line, for Claude Code's status bar."""
    claude, codex = state.agents[CLAUDE], state.agents[CODEX]
    counts = {
        "queued": len(codex.mail.waiting),
        "unread": len(claude.mail.waiting) + len(claude.mail.unread),
        "in worktrees": sum(task.running and task.in_worktree for task in state.working_tasks),
        "for you (abg inbox)": len(state.holds) + len(state.inbox) + len(list(left_undone(pair, state))),
    }
    parts = [f"abg {pair.name}", f"Codex {activity(state, CODEX, codex.link.attached)}"]
    return " · ".join(parts + [f"{count} {what}" for what, count in counts.items() if count])
