"""`abg status`."""

import time
from collections.abc import Iterator
from itertools import islice

from bridge.agents.acp import membership
from bridge.core import holds
from bridge.core.fleet import places
from bridge.core.pair import CLAUDE, CODEX
from bridge.core.state import State, title
from bridge.core.tasks.scheduling import quota_wait
from bridge.runtime.replay import state_of
from bridge.views import task_words
from bridge.views.phrases import counted
from bridge.views.status import AgentStatus, RunStatus, Status, status
from bridge.views.tasks import standing
from cli import commands, queries
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import inbox_view, layout, output
from protocol.visible import clip
from store.pairs import Pair

PANEL = commands.LOOK
LABEL_WIDTH, LISTED_TASKS, TITLE_CHARACTERS = 8, 10, 100


def command(as_json: Json = False) -> None:
    """Show who is doing what, and what waits for you.

    Example: `abg status --json`
    """
    if as_json:
        queries.print_status()
        return
    state = state_of(pair := selection.pair())
    membership.foresee(state)
    report = status(pair, state)
    daemon = report.daemon
    lines = [
        *labelled("Pair", f"{pair.id} in {pair.cwd}"),
        *labelled("Daemon", f"running, pid {daemon.pid}" if daemon.running else "not running"),
    ]
    for name, agent in report.agents.items():
        if agent.role == "member":
            lines += member(pair, state, report, name)
    for run in report.runs:
        lines += labelled("Run", run_words(run))
    output.say("\n".join([*lines, *tasks(state, report), *inbox_view.section(report.inbox)]))


def labelled(label: str, text: str) -> list[str]:
    return layout.item(f"{label:{LABEL_WIDTH}} ", text, margin=0)


def member(pair: Pair, state: State, report: Status, name: str) -> Iterator[str]:
    words = [*doing(report.agents[name]), reach(pair, report, name)]
    yield from labelled(title(name), ", ".join(filter(None, words)))
    # The other holds wait for the person, and are listed below.
    for hold in holds.holds_on(state, name, now := time.time()):
        if hold in ("budget", "admission", "outage"):
            yield from labelled("", holds.explain(state, name, hold, now))


def doing(agent: AgentStatus) -> Iterator[str]:
    yield agent.state
    if agent.queued:
        yield f"{agent.queued} queued"
    if agent.unattended:
        yield "UNATTENDED"


def reach(pair: Pair, report: Status, name: str) -> str:
    if name == CODEX:
        return f"thread {report.codex.thread_id}" if report.codex.thread_id else "no thread yet"
    if name == CLAUDE:
        return f"pushes by {report.claude.route}" if report.claude.attached else f"run `{pair.command(name)}`"
    return "starts when it has mail" if report.agents[name].state == "off" else ""


def run_words(run: RunStatus) -> str:
    words = [
        f"{run.ended} of {counted(run.ended + run.open, 'task')} ended",
        run.branch and f"into {run.branch}",
        f"until {output.clock(run.until)}" if run.until else "",
        run.stalled and "waits for you",
    ]
    return ", ".join(filter(None, words))


def tasks(state: State, report: Status) -> Iterator[str]:
    """Those that have begun, the running ones first, each with its own sessions."""
    begun = sorted((*state.working_tasks, *places.away(state)), key=lambda task: not task.running)
    for task in begun[:LISTED_TASKS]:
        words = task_words.standing(standing(state, task))
        yield from labelled("Task", f"{task.id} {words}: {clip(task.spec.title, TITLE_CHARACTERS)}")
        there = (name for name, agent in report.agents.items() if task.machine and agent.task == task.id)
        for name in (*task.crew.sessions.values(), *there) if task.running else ():
            session = report.agents[name]
            yield from labelled("", f"{name}, its {session.role}: {', '.join(doing(session))}")
    for line in layout.more(len(begun[LISTED_TASKS:]), "abg task list"):
        yield from labelled("", line)
    next_up = (state.tasks[task_id] for task_id in islice(state.board.ready, 1))
    waits = (quota_wait(state, task, time.time(), None) for task in (*begun, *next_up) if not task.machine)
    for wait in dict.fromkeys(filter(None, waits)):
        yield from labelled("Quota", wait)
