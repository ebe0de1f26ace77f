"""What the person may do to a task. An agent that delegates one gives the same order."""

from msgspec.structs import astuple, replace

from bridge.core.commands import Delegate, Reopen
from bridge.core.mail import check_text
from bridge.core.state import HUMAN, State, title
from bridge.core.steps import Steps, check_agents, notice
from bridge.core.tasks import crew
from bridge.core.tasks.endings import end, park, unpark, withdraw_prompt
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events import tasks as events
from protocol.limits import OPEN_TASKS


def add_check(state: State, command: control.AddCheck, now: float) -> Steps:
    yield events.CheckRegistered(command.check)


def remove_check(state: State, command: control.RemoveCheck, now: float) -> Steps:
    named_checks(state, (command.label,))
    yield events.CheckRemoved(command.label)


def named_checks(state: State, labels: tuple[str, ...]) -> list[events.Check]:
    for label in labels:
        if label not in state.checks:
            known = ", ".join(state.checks) or "none"
            raise Refused(
                "unknown_check",
                f"No check is labelled {label!r} (registered: {known}). The person adds one with `abg check add`.",
            )
    return [state.checks[label] for label in labels]


def merged(checks: list[events.Check], unsandboxed: bool) -> tuple[events.Check, ...]:
    """One check for each label: the last."""
    by_label = {check.label: check for check in checks}
    return tuple(replace(check, unsandboxed=check.unsandboxed or unsandboxed) for check in by_label.values())


def open_task(state: State, task_id: str) -> Task:
    if task := state.tasks.get(task_id):
        return task
    known = ", ".join(list(state.tasks)[:20]) or "none"
    raise Refused("unknown_task", f"Task {task_id!r} is unknown or has ended (open tasks: {known}).")


def check_crew(state: State, builder: str, terms: events.Terms | None) -> None:
    terms = terms or events.Terms()
    check_agents(state, *filter(None, (builder, *terms.reviewers, terms.fallback)), members_only=True)
    reviewers = set(terms.reviewers)
    everybody = all(founder in reviewers for founder in list(state.agents)[:2])
    if terms.kind == "in_place" and (builder in reviewers or (everybody and not builder)):
        raise Refused(
            "own_work",
            "The builder cannot review its own work: name another reviewer, or use --worktree for fresh sessions.",
        )


def add(state: State, command: control.AddTask, now: float) -> Steps:
    return (yield from delegate(state, Delegate(HUMAN, command), now))


def delegate(state: State, command: Delegate, now: float) -> Steps:
    """A follow-up keeps its origin's checks, limits and terms, or it would be a way around them."""
    request, origin = command.request, command.origin
    if origin:
        terms = origin.terms if origin.in_worktree else request.terms or events.Terms()
        terms = replace(terms, protect=origin.terms.protect, plan=origin.terms.plan, reviewers=())
        after = (origin.id,) if origin.in_worktree and origin.id in state.tasks else ()
        request = replace(request, checks=origin.checks, limits=origin.limits, terms=terms, after=after)
    added = yield from record(state, command.agent, request, origin)
    task = state.tasks[added.task]
    if request.builder is not None:
        yield events.TaskQueued(task.id, request.builder)
    if task.spec.root and (earlier := state.board.follow_ups[task.spec.root] - 1) >= state.settings.follow_ups:
        text = f"Task {task.spec.root} has already led to {earlier} follow-ups, and {task.id} would be one more."
        yield from park(state, task, "follow_up_limit", text)
    return added


def record(state: State, by: str, request: control.AddTask, origin: Task | None = None) -> Steps:
    check_crew(state, request.builder or "", request.terms)
    for task_id in request.after:
        open_task(state, task_id)
    if len(state.tasks) >= OPEN_TASKS:
        raise Refused("too_many_tasks", f"The limit of {OPEN_TASKS:,} open tasks is reached: cancel some.")
    # A draft gets the checks that are registered when it starts. Whoever names fewer still gets the set-up.
    setup = [check for check in state.checks.values() if check.lane == "setup"]
    named = [*setup, *named_checks(state, request.labels)] if request.labels else state.checks.values()
    checks = merged([*(() if request.builder is None else named), *request.checks], request.unsandboxed)
    line = (origin.id, origin.spec.root or origin.id) if origin else ("", "")
    added = events.TaskAdded(
        f"t{state.counts.tasks + 1}", request.title, request.spec, request.criteria, checks, by, request.limits, *line,
        request.key, request.terms or events.Terms(), request.name, request.after,
        origin.run if origin and origin.run in state.runs else "",
    )  # fmt: skip
    yield added
    return added


def start(state: State, command: control.StartTask, now: float) -> Steps:
    task = open_task(state, command.task)
    check_amendment(state, task, command)
    if command.after:
        check_order(state, task, command.after)
        after = tuple(dict.fromkeys((*task.after, *command.after)))
        yield events.TaskAmended(task.id, task.checks, task.limits, after=after)
    yield from amend(state, task, command)


def check_order(state: State, task: Task, after: tuple[str, ...]) -> None:
    if task.has_begun or task.running:
        raise Refused("wrong_step", f"Task {task.id} has begun, so it is too late for --after.")
    ahead = [open_task(state, task_id).id for task_id in after]
    for task_id in ahead:  # The list grows.
        if task_id == task.id:
            raise Refused("bad_backlog", f"Task {task.id} would wait for itself, through {', '.join(after)}.")
        ahead += [other for other in state.tasks[task_id].after if other in state.tasks and other not in ahead]


def check_amendment(state: State, task: Task, command: control.StartTask) -> None:
    if not task.has_begun:
        check_crew(state, command.builder or task.crew.builder, command.terms or task.terms)
    checks = merged([*task.checks, *command.checks], command.unsandboxed)
    if task.step in ("checking", "reviewing", "merging") and commands_of(checks) != commands_of(task.checks):
        raise Refused(
            "wrong_step",
            f"Task {task.id} is {task.step}, so its checks cannot change now: leave out --check, or cancel the task.",
        )


def commands_of(checks: tuple[events.Check, ...]) -> dict[str, str]:
    return {check.label: check.command for check in checks if check.lane != "setup"}


def amend(state: State, task: Task, command: control.StartTask) -> Steps:
    """Queue a draft. A task that has begun keeps its place and its crew, and takes the rest."""
    terms = command.terms or task.terms
    if task.has_begun:
        terms = replace(task.terms, access=terms.access, protect=terms.protect, fallback=terms.fallback)
    registered = state.checks.values() if task.step == "draft" and terms.kind != "review" else ()
    checks = merged([*registered, *task.checks, *command.checks], command.unsandboxed)
    limits = zip(astuple(task.limits), astuple(command.limits), strict=True)
    amended = events.TaskAmended(task.id, checks, events.Limits(*(old if new is None else new for old, new in limits)))
    if (amended.checks, amended.limits, terms) != (task.checks, task.limits, task.terms):
        yield amended if terms == task.terms else replace(amended, terms=terms)
        if task.parked in ("check_unavailable", "setup_failed"):
            yield from unpark(state, task)
    if (
        task.step == "draft"
        or task.halted
        or (task.step == "queued" and command.builder not in ("", task.crew.builder))
    ):
        yield events.TaskQueued(task.id, task.crew.builder if task.has_begun else command.builder or task.crew.builder)


def settled_task(state: State, task_id: str) -> Task:
    """The task, unless its branch may be moving."""
    task = open_task(state, task_id)
    if task.is_moving_branch:
        raise Refused("wrong_step", f"Task {task.id} is being merged: try again in a moment.")
    return task


def cancel(state: State, command: control.CancelTask, now: float) -> Steps:
    task = settled_task(state, command.task)
    if not task.has_sessions:
        yield from tell_actor(
            state, task, "task_cancelled", f"The person cancelled task {task.id}. Stop working on it."
        )
    yield from end(state, task, "cancelled")


def tell_actor(state: State, task: Task, topic: str, text: str, cites: tuple[int, ...] = ()) -> Steps:
    """Whoever is at work on the task hears it at once. For the others it comes with their next prompt."""
    actor = state.agents.get(task.actor)
    if actor and (actor.message(task.request.prompt) or (actor.turn and actor.work.task == task.id)):
        yield notice(state, task.actor, topic, text, mode="steer", cites=cites)


def note(state: State, command: control.NoteTask, now: float) -> Steps:
    check_text(command.text, "note")
    task = open_task(state, command.task)
    yield events.TaskNoted(task.id, command.text)
    yield from tell_actor(state, task, "task_note", f"The person adds a note to task {task.id}.", (state.seq,))


def replace_spec(state: State, command: control.AmendTask, now: float) -> Steps:
    """Work that has begun goes back to its builder, or its planner."""
    task = settled_task(state, command.task)
    if task.terms.kind == "review":
        raise Refused("wrong_step", f"Task {task.id} is a review, which has no spec: `abg task note` adds to it.")
    yield from withdraw_prompt(state, task)
    yield from drop_planners(state, task)
    if task.parked in ("round_limit", "check_limit", "no_report", "no_verdict", "plan"):
        yield from unpark(state, task)
    yield events.SpecReplaced(task.id, command.title, command.spec, command.criteria)


def drop_planners(state: State, task: Task) -> Steps:
    for key, name in list(task.crew.sessions.items()):
        if key.startswith("planner:"):
            yield from crew.dismiss(state, name, "its part in the plan is over")


def accept(state: State, command: control.AcceptTask, now: float) -> Steps:
    task = settled_task(state, command.task)
    if task.step not in ("building", "checking", "reviewing") or task.is_opening or task.terms.kind == "review":
        raise Refused("wrong_step", f"Task {task.id} is {task.step}, so there is no work that you could accept.")
    text = f"The person accepts task {task.id} as it is. Stop working on it."
    yield from withdraw_prompt(state, task)
    yield from tell_actor(state, task, "task_accepted", text)
    yield from unpark(state, task)
    yield events.TaskAccepted(task.id)


def reopen(state: State, command: Reopen, now: float) -> Steps:
    """`command.task` is as it was just before it ended. What was merged stays merged, and the rest is new work."""
    old = command.task
    check_text(command.text, "note")
    check_reopening(state, old)
    terms = replace(old.terms, plan=False, reviewers=tuple(old.crew.reviewers))
    reopened = events.TaskReopened(
        task=old.id,
        spec=old.spec.seq,
        title=old.spec.title,
        criteria=old.spec.criteria,
        checks=old.checks,
        limits=old.limits,
        terms=replace(terms, base=command.commit) if command.commit and not terms.into else terms,
        builder=old.crew.builder,
        name=old.spec.name,
        notes=tuple(old.texts.notes),
        sessions=old.crew.session_count,
        digest=old.spec.digest,
    )
    if not command.commit:
        place, left_out = old.place, tuple(old.place.left_by_checks)
        reopened = replace(reopened, base=place.base, start=place.start, snapshot=old.proof.snapshot, left_out=left_out)
    yield reopened
    yield events.TaskNoted(old.id, command.text)


def check_reopening(state: State, old: Task) -> None:
    if old.id in state.tasks:
        raise Refused("wrong_step", f"Task {old.id} is still open: `abg task note` adds to it.")
    if old.terms.kind == "review":
        raise Refused("wrong_step", f"Task {old.id} was a review: run `abg review` again.")
    if old.id in state.board.spent_worktrees:
        raise Refused("wrong_step", f"The worktree of task {old.id} is being removed: try again in a moment.")
    for name in filter(None, (old.crew.builder, *old.crew.reviewers)):
        if name not in state.agents:
            raise Refused("unknown_agent", f"{title(name)} worked on task {old.id} and has left: add it again first.")
