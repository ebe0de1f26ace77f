"""`abg run`."""

import os
import re
import signal
import subprocess
from typing import Annotated

import anyio
import typer

from bridge.admin import lifecycle
from bridge.agents.runs.runner import Runner
from bridge.core.state import CLAUDE, HUMAN, State
from bridge.core.tasks.orders import merged, open_task
from bridge.runtime.replay import replay
from bridge.system import environment, programs
from bridge.views import status
from bridge.views.task_work import TaskWork
from bridge.views.tasks import task_views
from bridge.worktree.checks import run_check
from cli import commands, launchers, output, selection, spec_view, task_input, task_view
from cli.options import Json
from cli.run_progress import Progress, outside_the_tree, progress_path
from cli.task_input import Checks, Rounds, To, Tokens, Turns, Unsandboxed
from protocol import control
from protocol.errors import Refused
from protocol.events.runs import RunStarted
from protocol.events.tasks import Check, Limits, TaskEnded
from store.files import open_private
from store.pairs import Pair
from store.reader import Log

PANEL = commands.TASKS
# By the reason for which a run stopped. Every other reason is a limit that waits for the person.
RESULTS = {"approved": 0, "cancelled": 1, "killed": 1, "restarts": 1, "interrupted": 130}
NEEDS_YOU = 3
# A sandbox starts within a second.
PROBE_SECONDS = 30


def command(
    source: Annotated[
        str, typer.Argument(metavar="FILE|TEXT|ID", help="A spec, its text, - for standard input, or a task.")
    ],
    check: Checks = None,
    to: To = None,
    tokens: Tokens = None,
    turns: Turns = None,
    rounds: Rounds = None,
    unsandboxed: Unsandboxed = False,
    unattended: Annotated[
        bool, typer.Option("--unattended", help="Ask for no permission, and run checks unsandboxed.")
    ] = False,
    safe: Annotated[bool, typer.Option("--safe", hidden=True)] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Go on in the background.")] = False,
    as_json: Json = False,
) -> int:
    """Have one agent build a task and the other review it, with no terminal of theirs open.

    Exits 0 if it is approved, 1 if it failed, and 3 if it needs you.

    Example: `abg run spec.md --check 'tests:pytest -q'`
    """
    pair, checks, limits = selection.pair(), task_input.parse_checks(check), Limits(tokens, turns, rounds)
    unattended = launchers.is_unattended(unattended, safe)
    unsandboxed = unsandboxed or unattended
    given = None if re.fullmatch(r"t\d+", source) else task_input.read(source)
    with Log(pair.log) as log:
        state = replay(log)
        ends = (record.event for record in log.select(TaskEnded, through=state.seq))
        if not given and (end := next((end for end in ends if end.task == source), None)):
            return conclude(pair, source, {source}, end.outcome, as_json)  # It ended while no run was there.
        task = find_twin(log, state, given[0]) if given else open_task(state, source).id
    begun = task and state.tasks[task].step != "draft"
    kept = [*(() if begun else state.checks.values()), *(state.tasks[task].checks if task else ())]
    check_tools(pair, state, merged([*kept, *checks], unsandboxed))
    launchers.start(pair, unattended)
    progress = Progress(pair)
    runner = Runner(pair, unattended, progress.show, progress.tell)
    with lifecycle.presence(pair, control.Launch("runner", unattended), lambda: runner.stop("killed")):
        if given:
            spec_view.tell(given[1])
            task = task or task_input.record(pair, *given, checks, unsandboxed, limits)
        start = control.StartTask(task, to or "", checks, unsandboxed, limits)
        if detach:
            return go_on_detached(pair, start, unattended, as_json)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, lambda *_: runner.stop("interrupted"))
        with outside_the_tree(pair, task):
            progress.tell(f"Task {task} {'goes on' if begun else 'starts'}. Ctrl-C loses nothing.")
            reason = runner.drive(start)
    return conclude(pair, task, runner.tasks, reason, as_json)


def find_twin(log: Log, state: State, spec: str) -> str:
    """The person's open task with this very spec, so that the same command goes on with it."""
    return next((t.id for t in state.tasks.values() if t.by == HUMAN and log.event(t.seq).spec == spec), "")


def check_tools(pair: Pair, state: State, checks: tuple[Check, ...]) -> None:
    """Refuse what cannot work before a build is paid for."""
    if not (state.agents[CLAUDE].attached and status.live_pid(state.agents[CLAUDE])):
        programs.find("claude")
    if not all(check.unsandboxed for check in checks):
        environ = environment.for_commands(pair)
        probe = anyio.run(
            lambda: run_check("true", pair.cwd, timeout_seconds=PROBE_SECONDS, sandboxed=True, environ=environ)
        )
        if probe.outcome == "unavailable":
            raise Refused("no_sandbox", probe.output)


def go_on_detached(pair: Pair, start: control.StartTask, unattended: bool, as_json: bool) -> int:
    """Return once the log shows that a run in the background has taken over."""
    lifecycle.ask(pair, start)
    path, mode = progress_path(pair, start.task), "--unattended" if unattended else "--safe"
    with Log(pair.log) as log, open(path, "wb", opener=open_private) as progress:
        news, ended = log.follow(log.last_seq), False
        child = subprocess.Popen(
            environment.abg_command("run", start.task, mode, f"--pair={pair.name}"),
            cwd=pair.cwd, stdin=subprocess.DEVNULL, stdout=progress, stderr=progress, start_new_session=True,
        )  # fmt: skip
        for record in news:
            if record and isinstance(record.event, RunStarted) and record.event.pid == child.pid:
                break
            if record is None:
                if ended:  # And the log has been read once more since.
                    raise Refused("run_failed", f"The run in the background ended as it began: see {path}.")
                ended = child.poll() is not None
    if as_json:
        output.emit_json({"ok": True, "id": start.task, "pid": child.pid, "progress": path})
    else:
        output.say(f"Task {start.task} runs in the background, as process {child.pid}. Its progress is in {path}")
        output.say(f"See `{pair.command(f'task show {start.task}')}`, and `abg inbox` for what waits for you.")
    return 0


def conclude(pair: Pair, task: str, family: set[str], reason: str, as_json: bool) -> int:
    with Log(pair.log) as log:
        state = replay(log)
        reports = {report["id"]: report for report in task_views(log, state) if report["id"] in family}
    code, report, waiting = RESULTS.get(reason, NEEDS_YOU), reports.pop(task), status.attention(pair, state)
    unfinished = next((name for name in state.tasks if name in family), None)
    again = pair.command(f"run {unfinished}") if unfinished else None
    report = TaskWork(pair).complete(report)
    if as_json:
        more = {"followUps": list(reports.values()), "attention": waiting, "next": again}
        output.emit_json({"ok": code == 0, "reason": reason, "task": report, **more})
        return code
    # A follow-up changes the files by design.
    lines = task_view.summary(report | {"approvalHolds": None} if reports else report)
    lines += task_view.section("Follow-ups", list(task_view.listing(list(reports.values()))) if reports else [])
    lines += task_view.waiting(waiting) if code else []
    if again:
        stop = pair.command(f"task cancel {unfinished}")
        lines += ["", f"{'Then go' if code == NEEDS_YOU else 'Nothing is lost. Go'} on with `{again}`, or `{stop}`."]
    output.say("\n".join(["", *lines] if os.isatty(1) else lines))
    return code
