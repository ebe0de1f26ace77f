"""A worker does as home's newest assignments say. Each task has a run of its own, and the ordinary rules build it."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from bridge.core import inbox, settling
from bridge.core.fleet import rights
from bridge.core.fleet.rights import Allowed
from bridge.core.fleet.state import Hire
from bridge.core.state import HUMAN, Entry, State, title
from bridge.core.steps import Steps
from bridge.core.tasks import orders, runs
from bridge.core.tasks.endings import end
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events import files, tasks
from protocol.events import fleet as events
from protocol.events.attention import HoldLifted
from protocol.events.pulls import RoundBegan
from protocol.events.runs import RunStarted
from protocol.fleet import Assignment, Assignments, Brief, Conditions, Step

PAUSED_AT_HOME = "is paused at home."
# The frames take a moment. A deadline that differs by more has been moved, or one of the clocks has.
DRIFT_SECONDS = 30


def hire_for(state: State, frame: Assignments, given: Assignment) -> Hire | None:
    hire = state.board.fleet.hires.get(given.task)
    return hire if hire and (hire.log, hire.attempt) == (frame.log, given.attempt) else None


def was_over(state: State, frame: Assignments, given: Assignment) -> bool:
    hire, _ = state.board.fleet.past.get(given.task, (None, 0))
    return hire is not None and hire.log == frame.log and hire.attempt >= given.attempt


def refusal(state: State, given: Assignment, allowed: Allowed) -> str:
    terms = given.conditions.terms
    if given.task in state.tasks and given.task not in state.board.fleet.hires:
        return f"It has a task {given.task} of its own."
    if terms.kind != "worktree" or not (given.task[:1] == "t" and given.task[1:].isdecimal()):  # It names a directory.
        return "It builds only tasks in worktrees."
    if given.brief and not isinstance(next(iter(given.brief.texts), None), tasks.TaskAdded | tasks.SpecReplaced):
        return "It was sent no spec."
    lacks = [name for name in (given.builder, *terms.reviewers) if name and name not in state.agents]
    return f"It has no agent named {lacks[0]}." if lacks else rights.refusal(terms.access, allowed)


def is_in_the_way(state: State, task: str) -> bool:
    """An earlier attempt has yet to be cleared away."""
    return task in state.tasks or task in state.board.spent_worktrees


def commits_needed(state: State, frame: Assignments, given: Assignment) -> Iterator[str]:
    hire = hire_for(state, frame, given)
    if given.brief and not hire:
        yield from filter(None, (given.brief.base, given.brief.seed))
    yield from (step.instruction.tip for step in unheard(hire, given) if step.instruction.tip)


def unheard(hire: Hire | None, given: Assignment) -> list[Step]:
    return [step for step in given.steps if hire and step.number > hire.heard]


def obey(state: State, frame: Assignments, allowed: Allowed, fetched: Collection[str], now: float) -> Steps:
    """The deadlines in the frame are by this machine's clock."""
    listed = {(given.task, given.attempt) for given in frame.tasks}
    for task_id, hire in list(state.board.fleet.hires.items()):
        if hire.log != frame.log or (hire.attempt <= frame.seq and (task_id, hire.attempt) not in listed):
            yield from release(state, state.tasks[task_id])
    for given in frame.tasks:
        if given.brief and may_take(state, frame, given, allowed, fetched):
            yield from take(state, frame, given, given.brief, allowed)
        if held := hire_for(state, frame, given):
            yield from follow(state, held, given, allowed, fetched, now)
    # Home stops talking to a worker that holds nothing, which would then never hear that a pause is over.
    yield from follow_pauses(state, frame.paused if frame.tasks else ())


def may_take(state: State, frame: Assignments, given: Assignment, allowed: Allowed, fetched: Collection[str]) -> bool:
    if was_over(state, frame, given) or is_in_the_way(state, given.task) or refusal(state, given, allowed):
        return False
    return all(commit in fetched for commit in commits_needed(state, frame, given))


def conditions_here(state: State, given: Assignment, base: str, allowed: Allowed) -> Conditions:
    """The task is merged at home, which also makes the commit that the person gets."""
    conditions = rights.narrowed(given.conditions, allowed)
    fallback = conditions.terms.fallback if conditions.terms.fallback in state.agents else ""
    terms = replace(conditions.terms, base=base, into="", pr="", signoff=False, mends=(), fallback=fallback)
    return replace(conditions, terms=terms)


def take(state: State, frame: Assignments, given: Assignment, brief: Brief, allowed: Allowed) -> Steps:
    spec, *texts = brief.texts
    assert isinstance(spec, tasks.TaskAdded | tasks.SpecReplaced)  # Or it was refused.
    here, task = conditions_here(state, given, brief.base, allowed), given.task
    taken = events.TaskTaken(task, frame.log, given.attempt, brief.seed, came_after=brief.came_after)
    added = tasks.TaskAdded(task, spec.title, spec.spec, spec.criteria, checks=here.checks, by=HUMAN)
    yield replace(added, limits=here.limits, terms=here.terms, name=brief.name)
    for text in texts:
        if isinstance(text, tasks.PlanDrafted | tasks.PlanApproved):
            yield tasks.PlanDrafted(task, given.builder, text.text)
            taken = replace(taken, plan=state.seq)
        elif isinstance(text, RoundBegan):
            yield replace(text, task=task)
            taken = replace(taken, feedback=state.seq)
        elif isinstance(text, tasks.TaskNoted | files.CheckFinished):
            yield replace(text, task=task)
    yield replace(taken, is_rework=brief.is_rework, is_round=brief.is_round)
    yield tasks.TaskQueued(task, given.builder)
    yield run_for(state, state.tasks[task], given, given.until)


def release(state: State, task: Task) -> Steps:
    outcome: tasks.Outcome = "cancelled" if not task.delivered else "accepted" if task.round.accepted else "approved"
    yield from (inbox.cleared(entry, "settled") for entry in list(state.inbox.values()) if entry.task == task.id)
    yield events.TaskReleased(task.id)
    yield from end(state, task, outcome)


def follow(
    state: State, hire: Hire, given: Assignment, allowed: Allowed, fetched: Collection[str], now: float
) -> Steps:
    task = state.tasks[given.task]
    for step in () if refusal(state, given, allowed) else unheard(hire, given):
        if step.number != hire.heard + 1 or (step.instruction.tip and step.instruction.tip not in fetched):
            break
        try:
            yield from carry_out(state, task, step, conditions_here(state, given, task.terms.base, allowed), now)
        except Refused as refused:
            text = f"Your word on task {task.id} ({step.instruction.verb}) had no effect. {refused}"
            yield from inbox.put(state, "failed", text, subject=f"{task.id} {step.number}", task=task.id)
        if task.id not in state.tasks:
            return
        yield events.InstructionHeard(task.id)
    if hire.may_run != given.may_run:
        yield events.TaskCleared(task.id, given.may_run)
    yield from follow_run(state, task, given, now)


def run_for(state: State, task: Task, given: Assignment, until: float) -> RunStarted:
    run = task.run if task.run in state.runs else f"r{state.seq + 1}"
    started = RunStarted(task.id, 0, "", run, (task.id,))
    return replace(started, jobs=1, until=until, no_input=given.no_input, access=task.terms.access)


def follow_run(state: State, task: Task, given: Assignment, now: float) -> Steps:
    run = state.runs.get(task.run)
    if given.halted == "interrupted":
        yield from [runs.ended(run, "interrupted")] if run else ()
    elif given.halted or 0 < given.until <= now:
        yield from [run_for(state, task, given, now)] if run and not (run.expired or 0 < run.until <= now) else ()
    elif not run or run.expired or run.no_input != given.no_input or abs(run.until - given.until) > DRIFT_SECONDS:
        yield run_for(state, task, given, given.until)


def keep_within(state: State, allowed: Allowed) -> Steps:
    """The owner may have joined again with less."""
    for task in map(state.tasks.__getitem__, state.board.fleet.hires):
        has = Conditions(task.terms, task.checks, task.limits)
        if (kept := rights.narrowed(has, allowed)) != has:
            yield tasks.TaskAmended(task.id, kept.checks, kept.limits, kept.terms)


def follow_pauses(state: State, paused: tuple[str, ...]) -> Steps:
    for hold in [hold for hold in state.holds.values() if is_homes(hold) and hold.agent not in paused]:
        yield HoldLifted(hold.id, "bridge")
    for name in (name for name in paused if name in state.agents):
        yield from inbox.place(state, "pause", f"{title(name)} {PAUSED_AT_HOME}", name)


def is_homes(hold: Entry) -> bool:
    return hold.kind == "pause" and hold.text.endswith(PAUSED_AT_HOME)


def carry_out(state: State, task: Task, step: Step, here: Conditions, now: float) -> Steps:
    given, text = step.instruction, next(iter(step.texts), None)
    if given.verb == "terms":
        yield from amend(state, task, here)
    elif given.verb == "merge_again":
        yield from merge_again(task, step)
    elif given.verb == "accept":
        yield from orders.accept(state, control.AcceptTask(task.id), now)
    elif isinstance(text, tasks.SpecReplaced):
        yield from orders.replace_spec(state, control.AmendTask(task.id, text.title, text.spec, text.criteria), now)
    elif entry := next((each for each in waits_of(state, task) if each.id == given.entry), None):
        yield from settle(state, entry, given, now)
    elif isinstance(text, tasks.TaskNoted):  # Also an answer whose question is no longer open.
        yield from orders.add_note(state, task, text.text)


def amend(state: State, task: Task, here: Conditions) -> Steps:
    """Home let the checks change while it took the task to be building. Here it may have come further."""
    yield tasks.TaskAmended(task.id, here.checks, here.limits, here.terms)
    if task.step == "merging" and not (task.is_proven or task.round.accepted):
        yield tasks.TaskSentBack(task.id)


def merge_again(task: Task, step: Step) -> Steps:
    """As if the merge had failed here."""
    if commit := task.delivered:
        given = step.instruction
        yield files.MergeBegan(task.id, commit, "", given.tip, "")
        yield from (replace(text, task=task.id) for text in step.texts if isinstance(text, files.CheckFinished))
        yield files.MergeFailed(task.id, given.tip, given.conflicts)


def settle(state: State, entry: Entry, given: events.Instruction, now: float) -> Steps:
    if given.verb == "answer":
        yield from settling.answer(state, control.Answer(entry.id, given.text), now)
    elif given.verb != "continue":
        permit = control.Permit(entry.id, given.verb == "approve", given.text, given.always)
        yield from settling.permit(state, permit, now)
    elif "continue" in entry.traits.verbs and (entry.task or entry.id not in state.holds):  # The rest are the owner's.
        yield from settling.go_on(state, control.Continue(entry.id), now)


def waits_of(state: State, task: Task) -> Iterator[Entry]:
    """What home must hear of for this task. What is about the whole machine goes with the oldest that is at work."""
    at_work = (other for other in state.board.fleet.hires if not state.tasks[other].delivered)
    is_first = next(at_work, "") == task.id
    for entry in (*state.holds.values(), *state.inbox.values()):
        agent = state.agents.get(entry.agent)
        about = entry.task or (agent.profile.task if agent else "")
        if about == task.id or (is_first and not about and not is_homes(entry)):
            yield entry


def deliver(state: State, now: float) -> Steps:
    """A worker's landing. Home checks the merged result, so nothing is checked twice here."""
    for task in map(state.tasks.__getitem__, state.board.fleet.hires):
        if (merge := task.candidate) and merge.stage == "checking":
            yield events.TaskDelivered(task.id, merge.id, task.proof.snapshot)
