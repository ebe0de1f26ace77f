"""`abg run`."""

import contextlib
import shlex
import signal
import sys
from typing import Annotated

import typer
from msgspec.structs import replace

from bridge.admin import lifecycle
from bridge.agents.arguments import take_flag, take_option
from bridge.runtime.replay import replay
from bridge.views.phrases import counted, listed
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.launch import launchers
from cli.runs import deadline, dry_run, follow, preflight
from cli.runs.options import LIMITS, Choices, option, takes_choices
from cli.runs.plan import Plan, is_task_id
from cli.runs.progress import Progress, outside_the_tree
from cli.runs.result import Result
from cli.terminal import output, spec_view
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair
from store.reader import Log

PANEL = commands.TASKS
# The plan is made again if a task ends meanwhile, which may happen a few times in a busy run.
READINGS = 10


@takes_choices()
def command(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SPEC...", help="Spec files or directories, a spec's text, - for stdin, or task ids."),
    ] = None,
    *,
    choices: Choices,
    until: Annotated[str, option("--until", "TIME", "Stop at a clean point at this time: 07:00.", LIMITS)] = "",
    timeout: Annotated[str, option("--timeout", "SPAN", "Or after this long: 90m.", LIMITS)] = "",
    no_input: Annotated[
        bool, option("--no-input", None, "Never wait for you: do all else, then exit 3.", LIMITS)
    ] = False,
    dry: Annotated[bool, typer.Option("--dry-run", help="Show the order, the criteria and who would pay.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Return at once, and go on in the background.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop every run, or that of these tasks.")] = False,
    followed: Annotated[int, typer.Option("--follow", hidden=True)] = 0,
    as_json: Json = False,
) -> int:
    """Have one agent build a task and another review it, with no terminal of theirs open.

    One spec is built in your directory. Several specs, or a directory, are a backlog: each gets a git worktree, and
    is merged into a branch once it is approved. The same command again goes on where it was.

    Exits 0 if all is approved, 1 if not, and 3 if it needs you or its time is up.

    Example: `abg run spec.md --check 'tests:pytest -q'`

    Example: `abg run specs/ --check 'tests:pytest -q' --into night --until 07:00`
    """
    pair = selection.pair()
    if stop:
        return stop_runs(pair, sources or [], as_json)
    if followed:
        follower = follow.Follower(pair, followed)
        return Result(pair, follower.tasks, see_through(follower, follow.Signals(signal.SIGINT))).show(as_json)
    if not sources:
        raise Refused("usage", "Name a spec, a directory of specs or a task. See `abg run --help`.")
    if choices.after and all(map(is_task_id, sources)):
        raise Refused(
            "usage", f"--after orders new specs. For a recorded task: `abg task start {sources[0]} --after ID`."
        )
    ends_at, plan = deadline.of(until, timeout), Plan(pair, sources, choices)
    if dry:
        return dry_run.show(plan, ends_at, as_json)
    return run(plan, ends_at, no_input, detach, as_json)


def run(plan: Plan, until: float, no_input: bool, detach: bool, as_json: bool) -> int:
    pair = plan.pair
    if plan.items or plan.tasks:
        preflight.check(plan)
        launchers.start(pair, unattended=False)
        preflight.announce(plan)
    else:
        spec_view.warn(plan.notes)
    signals = follow.Signals(signal.SIGINT)
    with contextlib.ExitStack() as stack:
        if (plan.items or plan.tasks) and plan.terms.kind != "worktree" and not detach:
            stack.enter_context(outside_the_tree(pair, plan.first_id))
        plan, seq = submit(plan, until, no_input)
        asked, reason = plan.done, ""
        if seq:
            follower = follow.Follower(pair, seq)
            if detach:
                return go_on_detached(plan, follower, seq, as_json)
            reason = see_through(follower, signals)
            asked = [*plan.done, *(task for task in follower.tasks if task not in plan.follow_ups)]
    again = typed_again() if plan.backlog and plan.is_backlog else ""
    return Result(pair, asked, reason, again=again, branch=plan.terms.into).show(as_json)


def submit(plan: Plan, until: float, no_input: bool) -> tuple[Plan, int]:
    """Return the plan that was taken, and where its run starts in the log: at 0 if nothing is left to run."""
    for readings_left in reversed(range(READINGS)):
        if not (plan.items or plan.tasks):
            break
        request = replace(plan.request, until=until, no_input=no_input)
        # Whoever joins a run and names no limit leaves it the ones that it has.
        if run := next((plan.state.runs[task.run] for task in plan.open_tasks if task.run in plan.state.runs), None):
            request = replace(
                request, jobs=request.jobs or run.jobs, until=until or (0 if run.expired else run.until),
                no_input=no_input or (run.no_input and not run.stalled),
            )  # fmt: skip
        try:
            return plan, follow.start(plan.pair, request)
        except Refused as refusal:
            if refusal.code != "stale" or not readings_left:
                raise
        # A spec in place is not matched to a task that has ended, and its task may be the one that just did.
        in_place = [task.id for task in plan.twins.values() if not task.in_worktree and task.step != "draft"]
        plan = Plan(plan.pair, in_place or plan.sources, plan.choices)
    return plan, 0


def see_through(follower: follow.Follower, signals: follow.Signals) -> str:
    state, tasks = follower.state, follower.open_tasks
    until = state.runs[follower.run].until
    what = f"Task {tasks[0]}" if len(tasks) == 1 else f"A run of {counted(len(tasks), 'task')}"
    verb = "goes on" if any(state.tasks[task].has_begun for task in tasks) else "starts"
    with Progress(follower.pair) as progress:
        ends = f", until {output.clock(until)}" if until else ""
        stop = "Ctrl-C" if sys.stderr.isatty() else f"`{follower.pair.command(f'run --stop {tasks[0]}')}`"
        progress.tell(f"{what} {verb}{ends}. {stop} stops it, and loses nothing.")
        progress.tell_waits(state, tasks)
        return follower.follow(progress, signals)


def typed_again() -> str:
    """This command line, without what held only for this time."""
    words = sys.argv[1:]
    for name in ("--pair", "--until", "--timeout"):
        words = take_option(words, name)[1]
    for name in ("--json", "--detach"):
        words = take_flag(words, name)[1]
    return shlex.join(words)


def go_on_detached(plan: Plan, follower: follow.Follower, seq: int, as_json: bool) -> int:
    pair, tasks = plan.pair, follower.open_tasks
    pid, path = follow.detach(pair, seq, tasks[0])
    stop = pair.command("run --stop" if len(follower.state.runs) == 1 else f"run --stop {tasks[0]}")
    if as_json:
        more = {"tasks": tasks, "branch": plan.terms.into or None, "stop": stop}
        output.emit_json({"ok": True, "id": tasks[0], "pid": pid, "progress": path, **more})
        return 0
    what = f"Task {tasks[0]} runs" if len(tasks) == 1 else f"{len(tasks)} tasks run"
    output.say(f"{what} in the background. The progress is in {path}")
    output.say(f"`{pair.command('report')}` says how it stands, and `{stop}` stops it.")
    return 0


def stop_runs(pair: Pair, tasks: list[str], as_json: bool) -> int:
    if not all(map(is_task_id, tasks)):
        raise Refused("usage", "--stop takes the ids of tasks, or nothing to stop every run.")
    with Log(pair.log) as log:
        runs = [run for run in replay(log).runs.values() if not tasks or run.open.keys() & tasks]
    for run in runs:
        lifecycle.ask(pair, control.StopRun(run.id))
    stopped = [task for run in runs for task in run.open]
    if as_json:
        output.emit_json({"ok": True, "stopped": stopped})
    elif stopped:
        output.say(f"Stopped the run of {listed(stopped)}. Nothing is lost: the same `abg run` again goes on.")
    else:
        spec_view.warn([f"No run of {listed(tasks)} is under way." if tasks else "No run is under way."])
    return 0
