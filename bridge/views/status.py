"""Who is doing what, and what waits for the person."""

from collections.abc import Iterator

from msgspec import field

from bridge.core import inbox, outages
from bridge.core.fleet import places
from bridge.core.fleet.state import AT
from bridge.core.pair import CLAUDE, CODEX
from bridge.core.state import State
from bridge.core.tasks.state import Run, Task
from bridge.views.inbox import EntryView, left_undone, live_pid, waiting
from protocol.events.base import Value
from store.files import lock_holder
from store.pairs import Pair


class AgentStatus(Value, frozen=True):
    kind: str
    account: str
    role: str
    member: str
    task: str | None
    step: str | None
    state: str
    since: float | None
    attached: bool
    queued: int
    unattended: bool


class TaskStatus(Value, frozen=True):
    id: str
    title: str
    step: str
    builder: str
    running: bool
    machine: str | None


class RunStatus(Value, frozen=True):
    id: str
    branch: str | None
    ended: int
    open: int
    until: float | None
    stalled: str | None


class DaemonStatus(Value, frozen=True):
    running: bool
    pid: int | None


class ClaudeStatus(Value, frozen=True):
    attached: bool
    state: str
    route: str | None
    session_id: str | None
    unattended: bool


class CodexStatus(Value, frozen=True):
    pid: int | None
    socket: str
    thread_id: str | None
    state: str
    unattended: bool


class Status(Value, frozen=True, kw_only=True):
    ok: bool = True
    pair_id: str
    cwd: str
    log: str
    daemon: DaemonStatus
    claude: ClaudeStatus
    codex: CodexStatus
    agents: dict[str, AgentStatus]
    queued: dict[str, int]
    task: TaskStatus | None
    tasks: list[TaskStatus]
    runs: list[RunStatus]
    inbox: list[EntryView] = field(name="attention")


def activity(state: State, name: str, attached: bool) -> str:
    """One word for what an agent is doing."""
    agent = state.agents[name]
    if not attached:
        return absence(state, name)
    if inbox.stopping(state, name, "turn"):
        return "waiting"
    if agent.conversation.turns:
        return "busy"
    if is_paused(state, name):
        return "paused"
    return "idle"


def is_paused(state: State, name: str) -> bool:
    return bool(state.agents[name].pause or outages.of(state, name)) or is_paused_by_person(state, name)


def is_paused_by_person(state: State, name: str) -> bool:
    names = (name, state.agents[name].member)
    return any(hold.kind == "pause" and hold.agent in names for hold in state.holds.values())


def absence(state: State, name: str) -> str:
    """`off` is as it should be: the daemon starts the agent when it has work."""
    agent = state.agents[name]
    if task := state.tasks.get(agent.profile.task):
        return "down" if task.running else "off"
    if agent.starts_on_mail:
        return "paused" if is_paused(state, name) else "off"
    return "down" if agent.takes_turns else "away"


def agent_status(state: State, name: str, attached: bool) -> AgentStatus:
    agent, task = state.agents[name], state.task_of(name)
    word = activity(state, name, attached)
    return AgentStatus(
        kind=agent.profile.kind,
        account=agent.account,
        role=agent.profile.role,
        member=agent.member,
        task=task.id if task else None,
        step=task.step if task and task.actor == name and not task.parked else None,
        state=word,
        since=since(state, name, word),
        attached=attached,
        queued=agent.mail.count,
        unattended=(attached and agent.link.unattended) or bool(agent.link.unattended_threads),
    )


def since(state: State, name: str, word: str) -> float | None:
    agent = state.agents[name]
    pauses = [hold.since for hold in state.holds.values() if hold.kind == "pause" and hold.agent == agent.member]
    pauses += [outage.since] if (outage := outages.of(state, name)) else []
    starts = {
        "waiting": [c.since for c in state.inbox.values() if c.traits.stops == "turn" and c.agent == name],
        "busy": [turn.started_at for turn in agent.conversation.turns.values()],
        "paused": [agent.pause.since] if agent.pause else pauses,
        "idle": [max(agent.conversation.idle_since, agent.link.attached_at)],
    }
    return min(starts.get(word, ()), default=0) or None


def agents(state: State, running: bool) -> dict[str, AgentStatus]:
    """By name: the members, and the sessions of the open tasks. This takes the log's word for who is attached."""
    here = {name: agent_status(state, name, running and agent.link.attached) for name, agent in state.agents.items()}
    return here | dict(on_workers(state, running))


def on_workers(state: State, running: bool) -> Iterator[tuple[str, AgentStatus]]:
    """Of a worker's sessions, home knows the one whose move it is."""
    fleet = state.board.fleet
    for task in places.away(state):
        lease, progress = fleet.leases[task.id], fleet.leases[task.id].progress
        if not (progress.actor and (move := task.move) and (member := state.agents.get(move.member))):
            continue
        words = {
            "away": not (running and fleet.workers[lease.worker].presence == "present"),
            "off": not task.running,
            "waiting": any(entry.traits.stops == "turn" and entry.task == task.id for entry in state.inbox.values()),
            "paused": progress.quota_wait or progress.provider_wait,
        }
        word = next((word for word, holds in words.items() if holds), "busy")
        seen = AgentStatus(
            kind=member.profile.kind,
            account=member.account,
            role=move.role,
            member=move.member,
            task=task.id,
            step=None if task.parked else task.step,
            state=word,
            since=task.phase.since if word == "busy" else None,
            attached=word not in ("away", "off"),
            queued=0,
            unattended=False,
        )
        yield f"{progress.actor}{AT}{lease.worker}", seen


def task_status(task: Task) -> TaskStatus:
    return TaskStatus(
        id=task.id,
        title=task.spec.title,
        step=task.step,
        builder=task.crew.builder,
        running=task.running,
        machine=task.machine or None,
    )


def run_status(state: State, run: Run) -> RunStatus:
    branches = (state.tasks[task].terms.into for task in run.open)
    return RunStatus(
        id=run.id,
        branch=next(filter(None, branches), None),
        ended=sum(outcome is not None for outcome in run.tasks.values()),
        open=len(run.open),
        until=run.until or None,
        stalled=run.stalled or None,
    )


def status(pair: Pair, state: State) -> Status:
    """The log's account, checked against the processes that really run."""
    pid = lock_holder(pair.path("daemon.lock"))
    claude, codex = state.agents[CLAUDE], state.agents[CODEX]
    team, codex_pid = agents(state, pid is not None), live_pid(codex)
    if codex_pid is None:
        team[CODEX] = agent_status(state, CODEX, False)
    lead, helper = team[CLAUDE], team[CODEX]
    return Status(
        pair_id=pair.id,
        cwd=pair.cwd,
        log=pair.log,
        daemon=DaemonStatus(running=pid is not None, pid=pid),
        claude=ClaudeStatus(
            attached=lead.attached,
            state=lead.state,
            route=claude.link.route if lead.attached else None,
            session_id=claude.conversation.thread or None,
            unattended=lead.unattended,
        ),
        codex=CodexStatus(
            pid=codex_pid,
            socket=pair.socket(CODEX),
            thread_id=codex.conversation.thread or None,
            state=helper.state,
            unattended=helper.unattended,
        ),
        agents=team,
        queued={name: agent.queued for name, agent in team.items()},
        task=task_status(state.task) if state.task else None,
        tasks=[task_status(task) for task in (*state.working_tasks, *places.away(state))],
        runs=[run_status(state, run) for run in state.runs.values()],
        inbox=waiting(pair, state, pid is not None),
    )


def glance(pair: Pair, state: State) -> str:
    """The pair in one line, for Claude Code's status bar."""
    claude, codex = state.agents[CLAUDE], state.agents[CODEX]
    counts = {
        "queued": len(codex.mail.waiting),
        "unread": claude.mail.count,
        "in worktrees": sum(task.running and task.in_worktree for task in state.working_tasks),
        "on workers": sum(task.running for task in places.away(state)),
        "for you (abg inbox)": len(state.holds) + len(state.inbox) + len(list(left_undone(pair, state))),
    }
    parts = [f"abg {pair.name}", f"Codex {activity(state, CODEX, codex.link.attached)}"]
    return " · ".join(parts + [f"{count} {what}" for what, count in counts.items() if count])
