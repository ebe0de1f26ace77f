"""What the person and the agents may do to a task. `task_flow` says what the bridge does next."""

from msgspec.structs import astuple, replace

from bridge.core import attention
from bridge.core.budget import queries
from bridge.core.commands import BeginTask, ConcludeChecks, Delegate, Judge, Park, Question, Report
from bridge.core.mail import check_text
from bridge.core.pair import HELPER, LEAD
from bridge.core.state import BRIDGE, HUMAN, State, Task, title
from bridge.core.steps import Steps, check_agents, notice
from bridge.core.task_flow import park, unpark, withdraw_prompt
from protocol import control
from protocol.errors import Refused
from protocol.events import tasks as events
from protocol.events.attention import AttentionRaised, HoldLifted
from protocol.events.turns import AskSettled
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


def add(state: State, command: control.AddTask, now: float) -> Steps:
    return (yield from delegate(state, Delegate(HUMAN, command), now))


def delegate(state: State, command: Delegate, now: float) -> Steps:
    request = command.request
    check_builder(state, request.builder or "")
    if len(state.tasks) >= OPEN_TASKS:
        raise Refused("too_many_tasks", f"The limit of {OPEN_TASKS:,} open tasks is reached: cancel some.")
    # A draft gets the checks that are registered when it starts.
    registered = [] if request.builder is None else named_checks(state, request.labels or tuple(state.checks))
    checks = merged([*registered, *request.checks], request.unsandboxed)
    added = events.TaskAdded(
        f"t{state.task_count + 1}", request.title, request.spec, request.criteria, checks, command.agent,
        request.limits, command.origin, command.root, request.key,
    )  # fmt: skip
    yield added
    if request.builder is not None:
        yield events.TaskQueued(added.task, request.builder)
    if command.root and command.line >= state.settings.follow_ups:
        text = f"Task {command.root} has already led to {command.line} follow-ups, and {added.task} would be one more."
        yield from park(state, state.tasks[added.task], "follow_up_limit", text)
    return added


def merged(checks: list[events.Check], unsandboxed: bool) -> tuple[events.Check, ...]:
    """One check for each label: the last."""
    by_label = {check.label: check for check in checks}
    return tuple(replace(check, unsandboxed=check.unsandboxed or unsandboxed) for check in by_label.values())


def check_builder(state: State, builder: str) -> None:
    if builder:
        check_agents(state, builder)


def open_task(state: State, task_id: str) -> Task:
    if task := state.tasks.get(task_id):
        return task
    known = ", ".join(state.tasks) or "none"
    raise Refused("unknown_task", f"Task {task_id!r} is unknown or has ended (open tasks: {known}).")


def start(state: State, command: control.StartTask, now: float) -> Steps:
    """Queue a draft. A task that has begun only takes the new checks and limits."""
    task = open_task(state, command.task)
    check_builder(state, command.builder)
    registered = state.checks.values() if task.step == "draft" else ()
    checks = merged([*registered, *task.checks, *command.checks], command.unsandboxed)
    if task.step in ("checking", "reviewing") and commands_of(checks) != commands_of(task.checks):
        raise Refused(
            "wrong_step",
            f"Task {task.id} is {task.step}, so its checks cannot change now: leave out --check, or cancel the task.",
        )
    limits = zip(astuple(task.limits), astuple(command.limits), strict=True)
    amended = events.TaskAmended(task.id, checks, events.Limits(*(old if new is None else new for old, new in limits)))
    if (amended.checks, amended.limits) != (task.checks, task.limits):
        yield amended
        if task.parked == "check_unavailable" and command.unsandboxed:
            yield from unpark(state, task)
    if task.step in ("draft", "queued"):
        yield events.TaskQueued(task.id, command.builder or task.builder)


def commands_of(checks: tuple[events.Check, ...]) -> dict[str, str]:
    return {check.label: check.command for check in checks}


def note_run(state: State, command: control.NoteRun, now: float) -> Steps:
    yield command.event


def begin(state: State, command: BeginTask, now: float) -> Steps:
    task = state.tasks.get(command.task)
    if task and task.step == "queued" and not state.task:
        yield events.TaskStarted(task.id, task.builder or choose_builder(state, now), command.base)


def choose_builder(state: State, now: float) -> str:
    """The budget's lighter side; else the helper, unless it takes no work."""
    if lighter := queries.lighter_side(state.ledger, now):
        return lighter
    return LEAD if queries.gate(state.ledger, now) != "open" and not state.agents[LEAD].pause else HELPER


def report(state: State, command: Report, now: float) -> Steps:
    task = open_task(state, command.task)
    if task.step != "building":
        raise Refused("wrong_step", f"Task {task.id} is {task.step}, so there is nothing to report. Wait to be asked.")
    if command.agent != task.builder:
        raise Refused("not_builder", f"{title(task.builder)} builds task {task.id}, so only it can report it done.")
    yield from accept_move(state, task)
    reported = events.TaskReported(task.id, command.agent, command.summary, command.key)
    yield reported
    return reported


def accept_move(state: State, task: Task) -> Steps:
    """The move that the task waited for has come, however late."""
    yield from withdraw_prompt(state, task)
    if task.parked in ("no_report", "no_verdict"):
        yield from unpark(state, task)


def conclude_checks(state: State, command: ConcludeChecks, now: float) -> Steps:
    task = state.tasks.get(command.task)
    if task is None or task.step != "checking":
        return
    if command.tree:
        yield events.ReviewOpened(task.id, task.reviewer, command.tree, command.diff)
        return
    yield events.ChecksFailed(task.id)
    if task.failed_runs >= state.settings.failed_check_runs:
        text = f"The checks of task {task.id} have failed {task.failed_runs} times in a row."
        yield from park(state, task, "check_limit", text)


def park_for(state: State, command: Park, now: float) -> Steps:
    if task := state.tasks.get(command.task):
        yield from park(state, task, command.cause, command.text)


def judge(state: State, command: Judge, now: float) -> Steps:
    task = open_task(state, command.task)
    check_verdict(task, command)
    yield from accept_move(state, task)
    given: events.ReviewVoided | events.VerdictGiven
    if command.verdict == "approved" and command.tree != task.tree:
        given = events.ReviewVoided(task.id, command.agent, command.key)
    else:
        given = events.VerdictGiven(
            task.id, command.agent, command.verdict, command.summary, command.results, command.findings, command.key
        )
    yield given
    if command.verdict == "approved" and isinstance(given, events.VerdictGiven):
        yield from end(state, task, "approved")
    elif task.rounds >= (task.limits.rounds or state.settings.review_rounds):
        yield from park(state, task, "round_limit", f"Task {task.id} is not approved after review {task.reviews}.")
    return given


def check_verdict(task: Task, command: Judge) -> None:
    if command.agent == task.builder:
        raise Refused("own_work", f"You build task {task.id}, so the verdict is {title(task.reviewer)}'s to give.")
    if task.step != "reviewing":
        raise Refused("wrong_step", f"Task {task.id} is {task.step}, not in review. Wait to be asked.")
    judged = [result.id for result in command.results]
    if sorted(judged) != sorted(task.criteria):
        raise Refused("bad_results", f"Give exactly one result for each of: {', '.join(task.criteria)}.")
    failed = [result.id for result in command.results if not result.passed]
    if command.verdict == "approved" and failed:
        raise Refused("bad_results", f"{', '.join(failed)} did not pass, so the verdict must be changes_requested.")


def cancel(state: State, command: control.CancelTask, now: float) -> Steps:
    task = open_task(state, command.task)
    actor = state.agents.get(task.actor)
    if actor and actor.turn and actor.task == task.id:
        text = f"The person cancelled task {task.id}. Stop working on it."
        yield notice(state, task.actor, "task_cancelled", text, mode="steer")
    yield from end(state, task, "cancelled")


def end(state: State, task: Task, outcome: str) -> Steps:
    yield from withdraw_prompt(state, task)
    for name, agent in state.agents.items():
        # A turn that was cut is not continued for a task that is over.
        for ask in [ask for ask in agent.asks.values() if agent.task == task.id and ask.sender == BRIDGE]:
            if not ask.turn:
                yield AskSettled(name, ask.id, "interrupted")
    yield events.TaskEnded(task.id, outcome)
    for concern in [concern for concern in state.attention.values() if concern.task == task.id]:
        yield attention.cleared(concern, "settled")
    for hold in [hold for hold in state.holds.values() if hold.task == task.id]:
        yield HoldLifted(hold.id, "bridge")
    # Whoever delegated it waits for the end, unless its own verdict was the end.
    if task.by in state.agents and not (outcome == "approved" and task.by == task.actor):
        yield notice(state, task.by, "task_ended", f"Task {task.id} is {outcome}.")


def ask_person(state: State, command: Question, now: float) -> Steps:
    check_text(command.text, "question")
    task = state.active_task if state.task and state.task.actor == command.agent else ""
    number = state.concern_count + 1
    subject = command.thread or str(number)
    raised = AttentionRaised(f"a{number}", "question", command.text, command.agent, subject, task, command.key)
    yield raised
    return raised
