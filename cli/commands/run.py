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
from bridge.runtime.replay import state_of
from bridge.views.phrases import counted, listed
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Detach, Json
from cli.launch import launchers
from cli.runs import branch, deadline, dry_run, follow, preflight, workers
from cli.runs.options import FORGE, LIMITS, PLACE, Choices, ForgeChoices, option, takes_choices
from cli.runs.progress import Progress, outside_the_tree
from cli.runs.proposal import Proposal, is_issue_url, is_task_id
from cli.runs.result import Conclusion
from cli.terminal import output, spec_view
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair

PANEL = commands.TASKS
LOCAL_JOBS = "With a hub: build this many here, and the rest on workers. The default is 2."


@takes_choices()
def command(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SPEC...", help="Specs (files, directories, text or -), issues' URLs, or task ids."),
    ] = None,
    *,
    choices: Choices,
    until: Annotated[str, option("--until", "TIME", "Stop at a clean point at this time: 07:00.", LIMITS)] = "",
    timeout: Annotated[str, option("--timeout", "SPAN", "Or after this long: 90m.", LIMITS)] = "",
    no_input: Annotated[
        bool, option("--no-input", None, "Never wait for you: do all else, then exit 3.", LIMITS)
    ] = False,
    local_jobs: Annotated[int | None, option("--local-jobs", "N", LOCAL_JOBS, PLACE, min=0, max=64)] = None,
    rebase: Annotated[
        bool, option("--rebase", None, "First carry the branch's tasks onto --base, or your HEAD.", PLACE)
    ] = False,
    issues: Annotated[str, option("--issues", "LABEL", "Build origin's open issues that have this label.", FORGE)] = "",
    pr: Annotated[
        bool, option("--pr", None, "Push each approved task as a pull request, and see to its CI and comments.", FORGE)
    ] = False,
    draft: Annotated[bool, option("--draft", None, "Open the pull requests as drafts.", FORGE)] = False,
    watch: Annotated[
        bool, option("--watch", None, "Go on taking up issues and comments, until the deadline or --stop.", FORGE)
    ] = False,
    dry: Annotated[bool, typer.Option("--dry-run", help="Try the set-up and checks, and show the plan.")] = False,
    detach: Detach = False,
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

    Example, from issues to pull requests: `abg run --issues night --pr --until 07:00`

    Example, on a server: `abg run specs/ --into night --on box`
    """
    pair = selection.pair()
    if stop:
        return stop_runs(pair, sources or [], as_json)
    if followed:
        follower = follow.Follower(pair, followed)
        return Conclusion(pair, follower.tasks, see_through(follower, follow.Signals(signal.SIGINT))).show(as_json)
    forge = forge_choices(ForgeChoices(issues, pr, draft, watch), sources or [], rebase)
    if not (sources or rebase or issues):
        raise Refused("usage", "Name a spec, a directory of specs, a task or `--issues LABEL`. See `abg run --help`.")
    if choices.after and sources and all(map(is_task_id, sources)):
        raise Refused(
            "usage", f"--after orders new specs. For a recorded task: `abg task start {sources[0]} --after ID`."
        )
    order = choices.order(
        control.StartRun, jobs=choices.jobs or 0, until=deadline.of(until, timeout), no_input=no_input, rebase=rebase
    )
    if local_jobs is not None:
        order = replace(order, terms=replace(order.terms, kind="worktree"))
    proposal = Proposal(pair, order, sources or (), forge)
    if proposal.terms.kind == "worktree" and isinstance(proposal.order, control.StartRun):
        proposal.order = replace(proposal.order, local_jobs=workers.local_jobs(proposal, local_jobs))
    return dry_run.show(proposal, order.until, order.jobs, as_json) if dry else run(proposal, detach, as_json)


def forge_choices(asked: ForgeChoices, sources: list[str], rebase: bool) -> ForgeChoices | None:
    has_issues = asked.label or any(map(is_issue_url, sources))
    if asked.draft and not asked.pr:
        raise Refused("usage", "--draft is for pull requests: add --pr.")
    if asked.watch and not (asked.pr or has_issues):
        raise Refused("usage", "--watch follows a forge: add `--issues LABEL` or --pr.")
    if rebase and asked.pr:
        raise Refused("usage", "--rebase would need a push by force, which --pr never makes. Leave it out.")
    if has_issues and any(map(is_task_id, sources)):
        raise Refused("usage", "Name either issues or tasks. The same issues again go on with their tasks.")
    return asked if asked.pr or has_issues else None


def run(proposal: Proposal, detach: bool, as_json: bool) -> int:
    pair = proposal.pair
    again = typed_again() if proposal.order.backlog or proposal.order.forge else ""
    if not proposal.preview.has_work:
        spec_view.warn(proposal.notes)
        return Conclusion(pair, proposal.preview.done, "", again=again, branch=proposal.terms.into).show(as_json)
    preflight.check(proposal)
    launchers.start(pair, unattended=False)
    preflight.announce(proposal)
    signals = follow.Signals(signal.SIGINT)
    with contextlib.ExitStack() as stack:
        if proposal.terms.kind != "worktree" and not detach:
            stack.enter_context(outside_the_tree(pair, proposal.first_id))
        admission = follow.start(pair, proposal.order)
        if kept := branch.await_reset(proposal):
            output.note(kept)
        asked, reason = list(admission.done), ""
        if admission.run:  # The last of its tasks may have ended meanwhile.
            follower = follow.Follower(pair, admission.seq)
            if detach:
                return go_on_detached(proposal, follower, admission.seq, as_json)
            reason = see_through(follower, signals)
            asked += [task for task in follower.tasks if task not in (*admission.follow_ups, *asked)]
    carries = bool(proposal.order.drop or (proposal.order.rebase and proposal.terms.into))
    return Conclusion(pair, asked, reason, again=again, branch=proposal.terms.into, carries=carries).show(as_json)


def see_through(follower: follow.Follower, signals: follow.Signals) -> str:
    state, tasks = follower.state, follower.open_tasks
    until = state.runs[follower.run].until
    what = f"Task {tasks[0]}" if len(tasks) == 1 else f"A run of {counted(len(tasks), 'task')}"
    verb = "goes on" if any(state.tasks[task].has_begun for task in tasks) else "starts"
    if not tasks:
        what, verb = "The run", "looks at the forge"
    with Progress(follower.pair) as progress:
        ends = f", until {output.clock(until)}" if until else ""
        stop = "Ctrl-C" if sys.stderr.isatty() else f"`{stop_command(follower)}`"
        progress.tell(f"{what} {verb}{ends}. {stop} stops it, and loses nothing.")
        if tasks:
            progress.tell_waits(state, tasks)
        return follower.follow(progress, signals)


def stop_command(follower: follow.Follower) -> str:
    return follower.pair.command(" ".join(["run --stop", *(follower.open_tasks or follower.tasks)[:1]]))


def typed_again() -> str:
    """This command line, without what held only for this time."""
    words = sys.argv[1:]
    for name in ("--pair", "--until", "--timeout"):
        words = take_option(words, name)[1]
    for name in ("--json", "--detach"):
        words = take_flag(words, name)[1]
    return shlex.join(words)


def go_on_detached(proposal: Proposal, follower: follow.Follower, seq: int, as_json: bool) -> int:
    pair, tasks = proposal.pair, follower.open_tasks
    pid, path = follow.detach(pair, seq, next(iter(tasks), follower.run))
    stop = pair.command("run --stop") if len(follower.state.runs) == 1 else stop_command(follower)
    fields = {"id": next(iter(tasks), None), "pid": pid, "progress": path}
    more = {"tasks": tasks, "branch": proposal.terms.into or None, "stop": stop}
    what = f"Task {tasks[0]} runs" if len(tasks) == 1 else f"{len(tasks)} tasks run" if tasks else "It runs"
    advice = f"`{pair.command('report')}` says how it stands, and `{stop}` stops it."
    output.result(as_json, fields | more, f"{what} in the background. The progress is in {path}\n{advice}")
    return 0


def stop_runs(pair: Pair, tasks: list[str], as_json: bool) -> int:
    if not all(map(is_task_id, tasks)):
        raise Refused("usage", "--stop takes the ids of tasks, or nothing to stop every run.")
    runs = [run for run in state_of(pair).runs.values() if not tasks or {*run.open, *run.tasks} & {*tasks}]
    for run in runs:
        lifecycle.ask(pair, control.StopRun(run.id))
    stopped = [task for run in runs for task in run.open]
    if as_json:
        output.emit_json({"ok": True, "stopped": stopped})
    elif runs:
        whose = f" of {listed(stopped)}" if stopped else ""
        output.say(f"Stopped the run{whose}. Nothing is lost: the same `abg run` again goes on.")
    else:
        output.warn(f"No run of {listed(tasks)} is under way." if tasks else "No run is under way.")
    return 0
