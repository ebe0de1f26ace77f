"""Which events call for the person, and what an alert about one says.

A backlog is a run of several tasks. It is meant for the night, so it calls when it stalls and when it ends, and not
as each task ends.
"""

from collections import Counter
from typing import Any

from msgspec import Struct

from bridge.core.inbox import TEXT_CHARACTERS
from bridge.core.inbox_kinds import KINDS, stored_kind
from bridge.core.state import Entry, State, title
from bridge.runtime.replay import replay
from bridge.views import pulls
from bridge.views.advice import advised
from bridge.views.history import find_task
from bridge.views.inbox import view_of
from bridge.views.phrases import counted, spaced
from protocol.errors import Refused
from protocol.events.attention import AttentionRaised, HoldPlaced
from protocol.events.base import Record
from protocol.events.pulls import ForgeWatched
from protocol.events.resumes import PauseBegan, PauseEnded
from protocol.events.runs import RunEnded, RunStarted
from protocol.events.tasks import TaskEnded
from protocol.visible import clip, safe
from store import web
from store.pairs import Pair, last_visitors_option
from store.reader import Log

# A parked task raises attention, so that is its one alert.
CAUSES = (AttentionRaised, HoldPlaced, TaskEnded, RunEnded, PauseBegan, PauseEnded)
# Every other end of a run of one task has a cause that had its own alert.
CUT_SHORT = {"interrupted": "was interrupted", "error": "was interrupted", "deadline": "reached its deadline"}
# One cause on a forge may raise twenty of these, and the first calls for them all.
IN_NUMBERS = ("issue", "issue_waits", "pull_request")
NEEDED = "AgentBridge needs you"


class News(Struct, frozen=True):
    kind: str
    reason: str
    title: str
    text: str
    command: str | None = None


def is_cause(state: State, event: object) -> bool:
    """Whether the event may call for an alert, going by the state. `news_of_end` may yet find none."""
    match event:
        case HoldPlaced() if KINDS[event.kind].own:
            return False
        case AttentionRaised() if event.kind in IN_NUMBERS:
            return event.id == next((entry.id for entry in state.inbox.values() if entry.kind == event.kind), "")
        case AttentionRaised() | HoldPlaced():
            return not is_a_sessions(state, event.agent, event.task) or is_first_of_its_kind(state, event.id)
        case PauseBegan() | PauseEnded():
            return not is_a_sessions(state, event.agent)  # Its member pauses with it.
    return isinstance(event, CAUSES)


def is_a_sessions(state: State, agent: str, task: str = "") -> bool:
    """Whether this is about a task that has sessions of its own. An agent that has left counts as one."""
    if agent and (agent not in state.agents or state.agents[agent].profile.task):
        return True
    return task in state.tasks and state.tasks[task].has_sessions


def is_first_of_its_kind(state: State, entry_id: str) -> bool:
    """A person who has not come for one task's question is not called again for the next task's."""
    entries = state.holds | state.inbox
    if (entry := entries.get(entry_id)) is None:
        return False
    alike = (c for c in entries.values() if c.kind == entry.kind and is_a_sessions(state, c.agent, c.task))
    return entry is next(alike)


def entry_news(pair: Pair, state: State, record: Record) -> News:
    event, subject = record.event, getattr(record.event, "subject", "")
    entry = Entry(event.id, stored_kind(event.kind), record.at, event.text, event.agent, subject, event.task)
    view = view_of(pair, state, entry)
    if len(view.text) > TEXT_CHARACTERS and view.traits.is_judged:  # Nobody is to approve what they saw only in part.
        return News("needed", event.kind, NEEDED, clip(view.text, TEXT_CHARACTERS), pair.command("inbox"))
    return News("needed", event.kind, NEEDED, view.text, view.command)


def news_of(pair: Pair, state: State, record: Record) -> News | None:
    """All that `state` can tell, so not the end of a task or a run."""
    match event := record.event:
        case PauseBegan():
            return News("paused", "quota", f"{title(event.agent)} paused", event.reason)
        case PauseEnded():
            return News("resumed", "quota", f"{title(event.agent)} resumed", "Its quota pause is over.")
        case AttentionRaised() | HoldPlaced():
            return entry_news(pair, state, record)
    return None


def news_of_end(pair: Pair, record: Record) -> News | None:
    """None if the end of this task or run is no news. It blocks, on a connection of its own."""
    event = record.event
    try:
        with Log(pair.log) as log:
            return task_news(log, record) if isinstance(event, TaskEnded) else run_news(pair, log, record)
    except Refused:  # The alert matters more than its details.
        reason = event.outcome if isinstance(event, TaskEnded) else event.reason
        return News("ended", reason, f"Task {event.task}: {spaced(reason)}", "")


def backlogs(log: Log, before: int) -> dict[str, tuple[int, set[str]]]:
    """Those that were open just before this event, by id: where each began, and its tasks."""
    runs: dict[str, tuple[int, set[str]]] = {}
    for record in log.select(RunStarted, RunEnded, through=before - 1):
        if isinstance(event := record.event, RunStarted):
            runs.setdefault(event.run, (record.seq, set()))[1].update(event.tasks)
        elif not event.stalled:
            runs.pop(event.run, None)
    return {run: (seq, tasks) for run, (seq, tasks) in runs.items() if len(tasks) > 1}


def task_news(log: Log, record: Record) -> News | None:
    event, runs = record.event, backlogs(log, record.seq)
    added = find_task(log, event.task).event
    if added.terms.pr and event.outcome != "cancelled":  # Its pull request is the news.
        return None
    if any(event.task in tasks for _, tasks in runs.values()):
        return None
    if added.run in runs:  # A follow-up.
        return None
    return News("ended", event.outcome, f"Task {event.task} {event.outcome}", added.title)


def run_news(pair: Pair, log: Log, record: Record) -> News | None:
    event = record.event
    if event.reason == "killed":
        return None
    if not (text := pull_requests_of(log, record)):
        if (backlog := backlogs(log, record.seq).get(event.run)) is None:
            return single_run_news(event)
        began, tasks = backlog
        ends = (end.event for end in log.select(TaskEnded, after=began, through=record.seq))
        text = tally({end.task: end for end in ends if end.task in tasks}, len(tasks))
        if event.stalled:
            text += f" All that is left waits for you ({spaced(event.reason)})."
    if event.stalled:
        return News("needed", event.reason, "A run has stalled", text, pair.command("inbox"))
    return News("ended", event.reason, f"A run {CUT_SHORT.get(event.reason, 'is over')}", text, pair.command("report"))


def single_run_news(event: RunEnded) -> News | None:
    if event.reason not in CUT_SHORT:
        return None
    return News("ended", event.reason, f"A run {CUT_SHORT[event.reason]}", f"Task {event.task} is unfinished.")


def pull_requests_of(log: Log, record: Record) -> str:
    """Those of the run that ends here, in words. Empty if it has none."""
    event = record.event
    if not any(each.event.run == event.run for each in log.select(ForgeWatched, through=record.seq)):
        return ""
    state = replay(log, record.seq - 1)
    forge, run = state.forge, state.runs.get(event.run)
    views = (pulls.pull_view(forge, pull) for pull in forge.pulls.values() if pull.run == event.run)
    if not (links := [pulls.link(view) for view in views if view]):
        return ""
    left = f", and {counted(len(run.open), 'task')} unfinished" if run and run.open else ""
    return clip("\n".join([f"{counted(len(links), 'pull request')}{left}.", *links]), TEXT_CHARACTERS)


def tally(ends: dict[str, TaskEnded], total: int) -> str:
    outcomes = Counter[str](end.outcome for end in ends.values())
    outcomes["unfinished"] = total - len(ends)
    branches = {end.branch for end in ends.values() if end.branch}
    where = f" The work is on the branch {branches.pop()}." if len(branches) == 1 else ""
    return f"Of {counted(total, 'task')}: {', '.join(f'{n} {word}' for word, n in outcomes.items() if n)}.{where}"


def alert_of(pair: Pair, record: Record, news: News) -> dict[str, Any]:
    """What the person's command gets. Its `id` is the same on every try."""
    option = last_visitors_option(pair)
    return {
        "id": f"{pair.id}-{record.seq}-{record.at:.0f}",
        "seq": record.seq,
        "at": record.at,
        "kind": news.kind,
        "reason": news.reason,
        "title": news.title,
        "text": safe(advised(news.text, option)),
        "agent": getattr(record.event, "agent", "") or None,
        "task": getattr(record.event, "task", "") or None,
        "command": news.command and advised(f"`{news.command}", option)[1:],
        "url": link_to(pair, record.event),
        "pairId": pair.id,
        "cwd": safe(pair.cwd),
    }


def link_to(pair: Pair, event: object) -> str | None:
    """Where a phone finds it, while `abg web` has a public address. It lets nobody in who was not in already."""
    if not (address := web.address(pair.base, web.PUBLIC_ADDRESS)):
        return None
    if isinstance(event, AttentionRaised | HoldPlaced):
        return f"{address}/?entry={pair.id}.{event.id}"
    return f"{address}/p/{pair.id}/{event.task}" if isinstance(event, TaskEnded) else f"{address}/"


def alert_for(pair: Pair, record: Record) -> dict[str, Any]:
    """For an entry that no daemon raised."""
    return alert_of(pair, record, entry_news(pair, State(), record))
