"""All that needs the person, each with what settles it. Every screen and alert takes it from here."""

import os
import shlex
import time
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import asdict, replace

from bridge.core import revisions
from bridge.core.actions import Action, actions_for, task_id_of
from bridge.core.inbox_kinds import KINDS, Entry, Kind, Verb, stored_kind
from bridge.core.pair import AGENTS
from bridge.core.state import Agent, State, title
from bridge.core.tasks import bases
from bridge.core.tasks.state import Task
from bridge.runtime.replay import state_of
from bridge.system import processes
from bridge.views.phrases import counted, listed, spaced
from bridge.views.task_view import Plan
from protocol.errors import Refused
from protocol.events.attention import EntryKind
from protocol.framing import decode_frame
from store import spool, trouble
from store.files import lock_holder
from store.pairs import Pair

# How an action is typed, where that is not its verb and then its id.
SPELLINGS: dict[Verb, str] = {
    "answer": "answer {} TEXT",
    "edit": "approve {} --edit",
    "accept": "task accept {}",
    "cancel": "task cancel {}",
    "open": "task open {}",
    "launch": "{}",
    "salvage": "log salvage",
}


class EntryView(Struct, frozen=True, kw_only=True, rename="camel"):
    """`command` and `other_commands` spell out the `actions`. `blocks` lists the tasks that cannot start meanwhile.

    A control that gives the `revision` as `shown` settles only what was shown.
    """

    id: str | None = None
    kind: EntryKind
    since: float
    text: str
    agent: str | None = None
    task: str | None = None
    blocks: list[str] = []
    actions: list[Action]
    command: str
    other_commands: list[str]
    revision: str | None = None

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]

    @property
    def name(self) -> str:
        return f"{self.id} {spaced(self.kind)}" if self.id not in (None, self.kind) else spaced(self.kind)

    @property
    def consequence(self) -> str:
        return f"It holds up {listed(self.blocks)}." if self.blocks else ""

    def action(self, verb: Verb) -> Action | None:
        return next((action for action in self.actions if action.verb == verb), None)


class PairEntry(EntryView, frozen=True, kw_only=True):
    """An entry among those of several pairs."""

    pair_id: str
    pair: str
    cwd: str
    waited_seconds: float


def waiting(pair: Pair, state: State, running: bool | None = None) -> list[EntryView]:
    """What is in the log and what no daemon could put there, oldest first."""
    if running is None:
        running = lock_holder(pair.path("daemon.lock")) is not None
    logged = (
        entry for entry in (*state.holds.values(), *state.inbox.values()) if not has_lapsed(state, entry, running)
    )
    views = [*(view_of(pair, state, entry) for entry in logged), *left_undone(pair, state)]
    unlogged = list(beyond_the_log(pair))
    # The watchdog's own entry says that the daemon is down, and why.
    if not running and not any(view.kind == "restarts" for view in unlogged):
        views += without_a_daemon(pair, state)
    return [*unlogged, *sorted(views, key=lambda view: view.since)]


def as_logged(pair: Pair, state: State) -> list[EntryView]:
    """For a moment in the past, of which there are no processes or files to ask."""
    views = [view_of(pair, state, entry) for entry in (*state.holds.values(), *state.inbox.values())]
    return sorted([*views, *left_undone(pair, state)], key=lambda view: view.since)


def across(pairs: list[Pair], here: str) -> list[PairEntry]:
    """Oldest first. Each entry's commands work when they are typed in the directory `here`."""
    present = (pair for pair in pairs if os.path.isdir(pair.cwd))  # Nothing can be settled for a project that is gone.
    return sorted((entry for pair in present for entry in of_pair(pair, here)), key=lambda entry: entry.since)


def of_pair(pair: Pair, here: str) -> Iterator[PairEntry]:
    try:
        views = waiting(pair, state_of(pair))
    except (Refused, OSError) as error:
        views = [bare(pair, "broken", time.time(), str(error))]
    lead = "" if here == pair.cwd else f"cd {shlex.quote(pair.cwd)} && "
    for view in views:
        moved = replace(view, command=lead + view.command, other_commands=[lead + each for each in view.other_commands])
        waited = max(time.time() - view.since, 0)
        yield PairEntry(**asdict(moved), pair_id=pair.id, pair=pair.name, cwd=pair.cwd, waited_seconds=waited)


def aftermath(pair: Pair, state: State, entry_id: str) -> str:
    """What to tell whoever settles this entry, if that alone will set nobody to work."""
    if (entry := state.inbox.get(entry_id)) is None or not entry.task:
        return ""
    if task := state.tasks.get(entry.task):
        is_stopped = task.halted and task.run not in state.runs
        return f" Task {task.id} is stopped: `{pair.command(f'run {task.id}')}` goes on." if is_stopped else ""
    if entry.agent in state.agents:
        return ""
    reopen = pair.command(f"task reopen {entry.task} TEXT")
    return f" Nobody hears it, since task {entry.task} has ended. If its work must change: `{reopen}`."


def live_pid(agent: Agent) -> int | None:
    process = agent.link.process
    return process.pid if process and processes.is_alive(process.pid, process.birth) else None


def has_lapsed(state: State, entry: Entry, running: bool) -> bool:
    """A request dies with the agent that made it, even if no daemon was there to see that."""
    agent = state.agents.get(entry.agent)
    if entry.kind != "permission" or agent is None:
        return False
    return not live_pid(agent) if agent.link.process else not running


def view_of(pair: Pair, state: State, entry: Entry) -> EntryView:
    task_id = task_id_of(state, entry)
    blocks = held_up(state, [state.tasks[task_id]]) if task_id in state.tasks and entry.traits.stops else []
    view = bare(pair, entry.kind, entry.since, entry.text, *actions_for(state, entry))
    view = replace(view, id=entry.id, revision=revisions.of_entry(state, entry))
    return replace(view, agent=entry.agent or None, task=task_id or None, blocks=blocks)


def in_full(entry: EntryView, plan: Plan | None) -> str:
    """The log's entry has only the start of a long plan, and of what its critic says. `plan` is that of its task."""
    if not (plan and entry.action("edit")):
        return entry.text
    criticism = f"\n\n{title(plan.critic)} says:\n{plan.criticism}" if plan.critic and plan.criticism else ""
    return f"{title(plan.by)}'s plan for task {entry.task}:\n{plan.text}{criticism}"


def bare(pair: Pair, kind: EntryKind, since: float, text: str, *actions: Action) -> EntryView:
    """With no `actions`, those of its kind."""
    offered = list(actions or map(Action, KINDS[kind].verbs))
    command, *others = (spelt(pair, action) for action in offered)
    return EntryView(kind=kind, since=since, text=text, actions=offered, command=command, other_commands=others)


def spelt(pair: Pair, action: Action) -> str:
    words = SPELLINGS.get(action.verb, f"{action.verb} {{}}")
    return pair.command(words.format(" ".join([action.id, *action.more])).rstrip())


def held_up(state: State, stuck: list[Task]) -> list[str]:
    """The queued tasks that wait for these, directly or not."""
    ahead = {task.id for task in stuck}
    holds_tree = any(task is state.task for task in stuck)
    bad_setups = {task.run for task in stuck if bases.stops_the_run(state, task)}
    queued = [task for task in state.tasks.values() if task.step == "queued" and task.id not in ahead]

    def waits(task: Task) -> bool:
        beside = (holds_tree and task.takes_tree) or (task.in_worktree and task.run in bad_setups)
        return task.id not in ahead and (beside or not ahead.isdisjoint(task.after))

    while found := [task.id for task in queued if waits(task)]:
        ahead.update(found)
    return [task.id for task in queued if task.id in ahead]


def halted_groups(state: State) -> list[list[Task]]:
    by_run: dict[tuple[str, ...], list[Task]] = {}
    for task in state.tasks.values():
        if task.halted and task.run not in state.runs:
            # A follow-up may be built in another place than its origin, and then no one command runs both.
            by_run.setdefault((task.run, *task.venue), []).append(task)
    return list(by_run.values())


def left_undone(pair: Pair, state: State) -> Iterator[EntryView]:
    """Tasks that nothing will take up until the person runs them."""
    for left in halted_groups(state):
        cause = "The run's deadline came" if left[0].halted == "deadline" else "The run was stopped"
        yield about(pair, state, left, "unfinished", f"{cause} with {counted(len(left), 'task')} unfinished: {{}}.")
    awaited = {other for task in state.tasks.values() if task.step == "queued" for other in task.after}
    if drafts := [task for task in state.tasks.values() if task.step == "draft" and task.id in awaited]:
        yield about(pair, state, drafts, "unstarted", "Other tasks come after {}, which nobody has started.")


def about(pair: Pair, state: State, tasks: list[Task], kind: EntryKind, text: str) -> EntryView:
    first, *more = ids = [task.id for task in tasks]
    since = max(task.phase.since for task in tasks)
    view = bare(pair, kind, since, text.format(listed(ids)), Action("run", first, tuple(more)))
    return replace(view, task=None if more else first, blocks=held_up(state, tasks))


def without_a_daemon(pair: Pair, state: State) -> Iterator[EntryView]:
    """Work that waits for a daemon, as after a reboot. An idle one also leaves before it would remark on mail."""
    from bridge.core.pending_work import work_owed  # Off the path of `abg status` in a running pair.

    if owed := [task for run in state.runs.values() if not run.stalled for task in run.open]:
        text = f"A run has {counted(len(owed), 'task')} to go, but the daemon is not running."
        yield bare(pair, "daemon_down", state.at, text)
    elif any(not run.stalled for run in state.runs.values()):
        yield bare(pair, "daemon_down", state.at, "A run follows its pull requests, but the daemon is not running.")
    elif stranded := list(stranded_mail(pair, state)):
        yield from stranded
    elif (task := state.task) and not (task.parked or task.halted or task.run in state.runs):
        yield about(pair, state, [task], "unfinished", "Task {} is unfinished, and the pair is not running.")
    elif work_owed(state, time.time()):
        yield bare(pair, "daemon_down", state.at, "Work is unfinished, and the daemon is not running.")


def stranded_mail(pair: Pair, state: State) -> Iterator[EntryView]:
    reported = {entry.agent for entry in state.inbox.values() if entry.kind == "absent"}
    for name, agent in state.agents.items():
        times = [m.at for m in (*agent.mail.unread.values(), *agent.mail.waiting.values()) if m.waking and not m.hold]
        if times and not agent.profile.task and name not in reported:
            text = f"Mail waits for {title(name)}, and the pair is not running."
            start = Action("launch", name) if name in AGENTS else Action("start")
            action = Action("run", state.task.id) if state.task else start
            yield replace(bare(pair, "absent", min(times), text, action), agent=name)


def beyond_the_log(pair: Pair) -> Iterator[EntryView]:
    """What no daemon could record: that the log cannot be written, or that the watchdog has given up."""
    if fault := trouble.read(pair.log):
        action = Action("salvage" if fault.code == "damaged_log" else "doctor")
        yield replace(bare(pair, "log", fault.since, fault.text, action), id="log")
    try:
        for path, data in spool.waiting(pair):
            if data.startswith(b'{"op":"raise"'):
                request = decode_frame(data)
                kind = stored_kind(request["kind"])
                yield replace(bare(pair, kind, os.path.getmtime(path), request["text"], Action("start")), id=kind)
    except (OSError, Refused):
        return  # A daemon is taking them in.
