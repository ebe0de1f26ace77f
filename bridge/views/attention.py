"""All that needs the person, each with the command that settles it. Every screen and alert takes it from here."""

import os
import time
from collections.abc import Iterator
from typing import Any

from bridge.core.attention import BLOCKING_KINDS, NEWS_KINDS, PARKING_KINDS, find
from bridge.core.pair import AGENTS
from bridge.core.state import Agent, Concern, State, title
from bridge.core.tasks.state import Task
from bridge.system import processes
from bridge.views.phrases import counted, listed
from protocol.errors import Refused
from protocol.framing import decode_frame
from store import spool, trouble
from store.files import lock_holder
from store.pairs import Pair

Entry = dict[str, Any]

GO_ON, ANSWER, CANCEL, ACCEPT = "continue {id}", "answer {id} TEXT", "task cancel {task}", "task accept {task}"
DIAGNOSE = ("doctor", "logs")
# What the person types to settle each kind of entry, and what they may type instead.
REMEDIES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(NEWS_KINDS, (GO_ON,)),
    **dict.fromkeys(PARKING_KINDS, (GO_ON, CANCEL)),
    **dict.fromkeys(("esc", "pause", "allowance", "loop_guard", "restart"), (GO_ON,)),
    **dict.fromkeys(("round_limit", "check_limit"), (GO_ON, ACCEPT, CANCEL)),
    **dict.fromkeys(("no_report", "no_verdict"), (ANSWER, GO_ON, CANCEL)),
    **dict.fromkeys(("question", "input"), (ANSWER,)),
    **dict.fromkeys(("permission", "doubt"), ("approve {id}", "deny {id}")),
    "plan": ("approve {id}", "approve {id} --edit", ANSWER, "deny {id}"),
    "resume_unacknowledged": ("resume {agent}",),
    "review_wait": ("budget",),
    "tree_busy": ("pairs",),
}
# While one of these stands, its task goes no further.
STOPPING_KINDS = (*PARKING_KINDS, *BLOCKING_KINDS, "plan", "question", "input", "permission", "allowance")


def attention(pair: Pair, state: State, running: bool | None = None) -> list[Entry]:
    """What is in the log and what no daemon could put there, oldest first."""
    if running is None:
        running = lock_holder(pair.path("daemon.lock")) is not None
    concerns = [c for c in (*state.holds.values(), *state.attention.values()) if not has_lapsed(state, c, running)]
    entries = [*(entry_for(pair, state, concern) for concern in concerns), *left_undone(pair, state)]
    unlogged = list(beyond_the_log(pair))
    # The watchdog's own entry says that the daemon is down, and why.
    if not running and not any(entry["kind"] == "restarts" for entry in unlogged):
        entries += without_a_daemon(pair, state)
    return [*unlogged, *sorted(entries, key=lambda entry: entry["since"])]


def as_logged(pair: Pair, state: State) -> list[Entry]:
    """For a moment in the past, of which there are no processes or files to ask."""
    entries = [entry_for(pair, state, concern) for concern in (*state.holds.values(), *state.attention.values())]
    return sorted([*entries, *left_undone(pair, state)], key=lambda entry: entry["since"])


def aftermath(pair: Pair, state: State, entry_id: str) -> str:
    """What to tell whoever settles this entry, if that alone will set nobody to work."""
    if (concern := state.attention.get(entry_id)) is None or not concern.task:
        return ""
    if task := state.tasks.get(concern.task):
        is_stopped = task.halted and task.run not in state.runs
        return f" Task {task.id} is stopped: `{pair.command(f'run {task.id}')}` goes on." if is_stopped else ""
    if concern.agent in state.agents:
        return ""
    reopen = pair.command(f"task reopen {concern.task} TEXT")
    return f" Nobody hears it, since task {concern.task} has ended. If its work must change: `{reopen}`."


def live_pid(agent: Agent) -> int | None:
    process = agent.link.process
    return process.pid if process and processes.is_alive(process.pid, process.birth) else None


def has_lapsed(state: State, concern: Concern, running: bool) -> bool:
    """A request dies with the agent that made it, even if no daemon was there to see that."""
    agent = state.agents.get(concern.agent)
    if concern.kind != "permission" or agent is None:
        return False
    return not live_pid(agent) if agent.link.process else not running


def entry_for(pair: Pair, state: State, concern: Concern) -> Entry:
    agent = state.agents.get(concern.agent)
    task_id = concern.task or (agent.profile.task if agent else "")
    task = state.tasks.get(task_id)
    fields = {"id": concern.id, "agent": concern.agent, "task": task_id}
    commands = [words.format(**fields) for words in remedies(state, concern, task)]
    blocks = held_up(state, [task]) if task and concern.kind in STOPPING_KINDS else []
    found = entry(pair, concern.kind, concern.since, concern.text, *commands)
    return found | {"id": concern.id, "agent": concern.agent or None, "task": task_id or None, "blocks": blocks}


def entry(pair: Pair, kind: str, since: float, text: str, *commands: str) -> Entry:
    """`blocks` lists the other tasks that cannot start meanwhile."""
    command, *others = map(pair.command, commands)
    return {
        "id": None, "kind": kind, "since": since, "text": text, "agent": None, "task": None, "blocks": [],
        "command": command, "otherCommands": others,
    }  # fmt: skip


def remedies(state: State, concern: Concern, task: Task | None) -> tuple[str, ...]:
    kind = concern.kind
    if kind in ("absent", "task_silent") or (kind == "permission" and not concern.subject):
        return way_to(state, concern.agent, starting=kind == "absent")
    if kind == "restarts" and not concern.agent:  # The daemon's own.
        return ("start",)
    words = REMEDIES.get(kind, DIAGNOSE)
    if kind in ("no_report", "no_verdict") and not (task and task.words):
        return GO_ON, ANSWER, CANCEL  # It left no last words to answer.
    if task and (task.terms.kind == "review" or task.unprompted):
        return tuple(each for each in words if each != ACCEPT)
    return words


def way_to(state: State, name: str, starting: bool) -> tuple[str, ...]:
    """The commands that start this agent, or put the person in front of it."""
    task = state.task_of(name)
    if name in AGENTS:
        return (name, f"run {task.id}") if task and starting else (name,)
    if task and task.has_sessions and not starting:
        return (f"task open {task.id}",)
    return DIAGNOSE


def held_up(state: State, stuck: list[Task]) -> list[str]:
    """The queued tasks that wait for these, directly or not."""
    ahead = {task.id for task in stuck}
    holds_tree = any(task is state.task for task in stuck)
    bad_setups = {task.run for task in stuck if task.parked == "setup_failed" and task.unprompted}
    queued = [task for task in state.tasks.values() if task.step == "queued" and task.id not in ahead]

    def waits(task: Task) -> bool:
        beside = (holds_tree and task.takes_tree) or (task.in_worktree and task.run in bad_setups)
        return task.id not in ahead and (beside or not ahead.isdisjoint(task.after))

    while found := [task.id for task in queued if waits(task)]:
        ahead.update(found)
    return [task.id for task in queued if task.id in ahead]


def left_undone(pair: Pair, state: State) -> Iterator[Entry]:
    """Tasks that nothing will take up until the person runs them."""
    by_run: dict[str, list[Task]] = {}
    for task in state.tasks.values():
        if task.halted and task.run not in state.runs:
            by_run.setdefault(task.run, []).append(task)
    for left in by_run.values():
        cause = "The run's deadline came" if left[0].halted == "deadline" else "The run was stopped"
        yield about(pair, state, left, "unfinished", f"{cause} with {counted(len(left), 'task')} unfinished: {{}}.")
    awaited = {other for task in state.tasks.values() if task.step == "queued" for other in task.after}
    if drafts := [task for task in state.tasks.values() if task.step == "draft" and task.id in awaited]:
        yield about(pair, state, drafts, "unstarted", "Other tasks come after {}, which nobody has started.")


def about(pair: Pair, state: State, tasks: list[Task], kind: str, text: str) -> Entry:
    ids = [task.id for task in tasks]
    found = entry(pair, kind, max(task.since for task in tasks), text.format(listed(ids)), f"run {' '.join(ids)}")
    return found | {"task": ids[0] if len(ids) == 1 else None, "blocks": held_up(state, tasks)}


def without_a_daemon(pair: Pair, state: State) -> Iterator[Entry]:
    """Work that waits for a daemon, as after a reboot. An idle one also leaves before it would remark on mail."""
    from bridge.core.pending_work import work_owed  # Off the path of `abg status` in a running pair.

    if owed := [task for run in state.runs.values() if not run.stalled for task in run.open]:
        text = f"A run has {counted(len(owed), 'task')} to go, but the daemon is not running."
        yield entry(pair, "daemon_down", state.at, text, "start")
    elif stranded := list(stranded_mail(pair, state)):
        yield from stranded
    elif (task := state.task) and not (task.parked or task.halted or task.run in state.runs):
        yield about(pair, state, [task], "unfinished", "Task {} is unfinished, and the pair is not running.")
    elif work_owed(state, time.time()):
        yield entry(pair, "daemon_down", state.at, "Work is unfinished, and the daemon is not running.", "start")


def stranded_mail(pair: Pair, state: State) -> Iterator[Entry]:
    for name, agent in state.agents.items():
        times = [m.at for m in (*agent.mail.unread.values(), *agent.mail.waiting.values()) if m.waking and not m.hold]
        if times and not agent.profile.task and not find(state.attention, "absent", name):
            text = f"Mail waits for {title(name)}, and the pair is not running."
            words = f"run {state.task.id}" if state.task else name if name in AGENTS else "start"
            yield entry(pair, "absent", min(times), text, words) | {"agent": name}


def beyond_the_log(pair: Pair) -> Iterator[Entry]:
    """What no daemon could record: that the log cannot be written, or that the watchdog has given up."""
    if fault := trouble.read(pair.log):
        words = "log salvage" if fault.code == "damaged_log" else "doctor"
        yield entry(pair, "log", fault.since, fault.text, words) | {"id": "log"}
    try:
        for path, data in spool.waiting(pair):
            if data.startswith(b'{"op":"raise"'):
                request = decode_frame(data)
                kind = request["kind"]
                yield entry(pair, kind, os.path.getmtime(path), request["text"], "start") | {"id": kind}
    except (OSError, Refused):
        return  # A daemon is taking them in.
