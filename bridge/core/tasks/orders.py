"""What the person may do to a task. An agent that delegates one gives the same order."""

from msgspec.structs import replace

from bridge.core.commands import Delegate, Reopen
from bridge.core.fleet import instructions
from bridge.core.mail import check_text
from bridge.core.state import HUMAN, State, title
from bridge.core.steps import Steps, check_agents, notice
from bridge.core.tasks import crew, safeguards
from bridge.core.tasks.endings import end, park, unpark, withdraw_prompt
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events import tasks as events
from protocol.events.branches import TaskCarried
from protocol.limits import OPEN_TASKS


def add_check(state: State, command: control.AddCheck, now: float) -> Steps:
    """A corrected check reaches the tasks that nobody has worked on, and a corrected set-up every open task."""
    old, new = state.checks.get(command.check.label), command.check
    yield events.CheckRegistered(new)
    for task in [task for task in state.tasks.values() if old in task.checks and old != new]:
        if not task.has_begun or task.is_opening or (old and old.lane == new.lane == "setup"):
            yield events.TaskAmended(task.id, merged([*task.checks, new], unsandboxed=False), task.limits)


def remove_check(state: State, command: control.RemoveCheck, now: float) -> Steps:
    remembered = (*state.board.checks_by_backlog.values(), *state.board.checks_by_branch.values())
    if not any(check.label == command.label for checks in remembered for check in checks):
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
    request, origin = command.request, command.origin
    request = inherited(request, origin) if origin else request
    check_room(state, request)
    event = added(state, command.agent, request, checks_of(state, request))
    yield (event := following(state, event, origin) if origin else event)
    task = state.tasks[event.task]
    if request.builder is not None:
        yield events.TaskQueued(task.id, request.builder)
    if task.spec.root and (earlier := state.board.follow_ups[task.spec.root] - 1) >= state.settings.follow_ups:
        text = f"Task {task.spec.root} has already led to {earlier} follow-ups, and {task.id} would be one more."
        yield from park(state, task, "follow_up_limit", text)
    return event


def check_room(state: State, request: control.AddTask) -> None:
    check_crew(state, request.builder or "", request.terms)
    if len(state.tasks) >= OPEN_TASKS:
        raise Refused("too_many_tasks", f"The limit of {OPEN_TASKS:,} open tasks is reached: cancel some.")


def inherited(request: control.AddTask, origin: Task) -> control.AddTask:
    """A follow-up keeps its origin's checks, limits and terms, or it would be a way around them."""
    terms = origin.terms if origin.in_worktree else request.terms or events.Terms()
    terms = replace(terms, protect=origin.terms.protect, plan=origin.terms.plan, reviewers=())
    return replace(request, checks=origin.checks, limits=origin.limits, terms=terms)


def following(state: State, event: events.TaskAdded, origin: Task) -> events.TaskAdded:
    after = (origin.id,) if origin.in_worktree and origin.id in state.tasks else ()
    run = origin.run if origin.run in state.runs else ""
    return replace(event, origin=origin.id, root=origin.spec.root or origin.id, after=after, run=run)


def checks_of(state: State, request: control.AddTask) -> tuple[events.Check, ...]:
    """A draft gets the checks that are registered when it starts. Whoever names fewer still gets the set-up."""
    setup = [check for check in state.checks.values() if check.lane == "setup"]
    named = [*setup, *named_checks(state, request.labels)] if request.labels else state.checks.values()
    return merged([*(() if request.builder is None else named), *request.checks], unsandboxed=False)


def added(state: State, by: str, request: control.AddTask, checks: tuple[events.Check, ...]) -> events.TaskAdded:
    return events.TaskAdded(
        task=f"t{state.counts.tasks + 1}",
        title=request.title,
        spec=request.spec,
        criteria=request.criteria,
        checks=checks,
        by=by,
        limits=request.limits,
        key=request.key,
        terms=request.terms or events.Terms(),
    )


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
    yield from add_note(state, settled_task(state, command.task), command.text)


def add_note(state: State, task: Task, text: str) -> Steps:
    """After the last verdict nobody would be prompted again, so the builder gets the task back."""
    yield events.TaskNoted(task.id, text)
    yield from tell_actor(state, task, "task_note", f"The person adds a note to task {task.id}.", (state.seq,))
    is_approved = task.step == "reviewing" and set(task.panel) <= {*task.proof.approvals}
    if (
        (is_approved or task.step == "merging")
        and task.terms.kind != "review"
        and not (task.is_moving_branch or task.machine)
    ):
        yield from unpark(state, task)
        yield events.TaskSentBack(task=task.id)


def replace_spec(state: State, command: control.AmendTask, now: float) -> Steps:
    """Work that has begun goes back to its builder, or its planner."""
    task = settled_task(state, command.task)
    if task.terms.kind == "review":
        raise Refused("wrong_step", f"Task {task.id} is a review, which has no spec: `abg task note` adds to it.")
    if task.round.carried and not task.has_begun:
        raise Refused("wrong_step", f"Task {task.id} is being merged again: `abg task reopen` then asks for more.")
    yield from withdraw_prompt(state, task)
    yield from drop_planners(state, task)
    if task.parked in ("round_limit", "check_limit", "no_report", "no_verdict", "plan", *safeguards.DOUBTS):
        yield from unpark(state, task)
    yield events.SpecReplaced(task.id, command.title, command.spec, command.criteria)


def drop_planners(state: State, task: Task) -> Steps:
    for key, name in list(task.crew.sessions.items()):
        if key.startswith("planner:"):
            yield from crew.dismiss(state, name, "its part in the plan is over")


def has_work_to_accept(task: Task) -> bool:
    is_built = task.step in ("building", "checking", "reviewing") or task.parked in ("no_change", "taken")
    return is_built and not task.is_opening and task.terms.kind != "review"


def accept(state: State, command: control.AcceptTask, now: float) -> Steps:
    task = settled_task(state, command.task)
    if not has_work_to_accept(task):
        raise Refused("wrong_step", f"Task {task.id} is {task.step}, so there is no work that you could accept.")
    if task.machine:
        yield from instructions.accept(state, task)
        return
    if task.parked == "taken":  # The commit that they have is carried, and so found to be there.
        commit, as_written = state.board.carrying[task.id], bool(task.spec.as_written)
        yield from unpark(state, task)
        yield TaskCarried(task.id, commit, accepted=True, as_written=as_written)
        return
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
    reopened = reopening(old)
    if not command.commit:
        place, left_out = old.place, tuple(old.place.left_by_checks)
        reopened = replace(reopened, base=place.base, start=place.start, snapshot=old.proof.snapshot, left_out=left_out)
        reopened = replace(reopened, reports=tuple(old.texts.reports))
    elif not old.terms.into:
        reopened = replace(reopened, terms=replace(reopened.terms, base=command.commit))
    yield reopened
    yield events.TaskNoted(old.id, command.text)


def reopening(old: Task) -> events.TaskReopened:
    return events.TaskReopened(
        task=old.id,
        spec=old.spec.seq,
        title=old.spec.title,
        criteria=old.spec.criteria,
        checks=old.checks,
        limits=old.limits,
        terms=replace(old.terms, plan=False, reviewers=tuple(old.crew.reviewers)),
        builder=old.crew.builder,
        name=old.spec.name,
        notes=tuple(old.texts.notes),
        sessions=old.crew.session_count,
        digest=old.spec.digest,
    )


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
