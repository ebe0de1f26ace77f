"""What the person can do about an inbox entry, as data. A terminal spells it as a command, and a page as a button."""

from msgspec import Struct

from bridge.core.inbox_kinds import Entry, Verb
from bridge.core.pair import AGENTS
from bridge.core.state import State
from bridge.core.tasks.state import Task

ON_TASK: tuple[Verb, ...] = ("accept", "cancel")
ON_PAIR: tuple[Verb, ...] = ("start", "budget", "pairs", "doctor", "logs", "salvage")


class Action(Struct, frozen=True, omit_defaults=True):
    """`id` names the entry, task or agent that the verb takes, if any. `run` may take `more` tasks."""

    verb: Verb
    id: str = ""
    more: tuple[str, ...] = ()


def task_id_of(state: State, entry: Entry) -> str:
    agent = state.agents.get(entry.agent)
    return entry.task or (agent.profile.task if agent else "")


def actions_for(state: State, entry: Entry) -> list[Action]:
    """Those of its kind that would work now. The first is the advice."""
    if entry.traits.verbs[0] in ("launch", "open") or (entry.kind == "permission" and not entry.subject):
        return way_to(state, entry.agent, starting="launch" in entry.traits.verbs)
    if entry.kind == "restarts" and not entry.agent:  # It is the daemon that keeps dying.
        return [Action("start")]
    task = task_id_of(state, entry)
    ids = {"resume": entry.agent, "run": task} | dict.fromkeys(ON_TASK, task) | dict.fromkeys(ON_PAIR, "")
    return [Action(verb, ids.get(verb, entry.id)) for verb in fitting(entry.traits.verbs, state.tasks.get(task))]


def fitting(verbs: tuple[Verb, ...], task: Task | None) -> list[Verb]:
    if verbs[:2] == ("answer", "continue") and not (task and task.request.words):
        return ["continue", "answer", *verbs[2:]]  # It left no last words to answer.
    has_no_work = task and (task.terms.kind == "review" or task.is_opening)
    return [verb for verb in verbs if verb != "accept" or not has_no_work]


def way_to(state: State, name: str, starting: bool) -> list[Action]:
    """What starts this agent, or puts the person in front of it."""
    task = state.task_of(name)
    if name in AGENTS:
        return [Action("launch", name), Action("run", task.id)] if task and starting else [Action("launch", name)]
    if task and task.has_sessions and not starting:
        return [Action("open", task.id)]
    return [Action("doctor"), Action("logs")]
