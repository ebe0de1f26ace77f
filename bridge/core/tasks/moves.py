"""What an agent may do in a task: report, judge, plan, ask the person, and have the last word in a turn."""

from bridge.core.commands import Judge, Question, ReportDone
from bridge.core.mail import check_text
from bridge.core.state import State, title
from bridge.core.steps import Steps
from bridge.core.tasks import crew, old_tests
from bridge.core.tasks.endings import park, unpark, withdraw_prompt
from bridge.core.tasks.orders import drop_planners, open_task
from bridge.core.tasks.phases import Planning
from bridge.core.tasks.state import Move, Task
from protocol.errors import Refused
from protocol.events import tasks as events
from protocol.events.attention import AttentionRaised

CRITIQUE_CHARACTERS = 1200


def report(state: State, command: ReportDone, now: float) -> Steps:
    """A report may follow another, since a sub-agent's can come before its parent's."""
    task = open_task(state, command.task)
    if task.step not in ("building", "checking", "reviewing") or task.round.accepted:
        raise Refused("wrong_step", f"Task {task.id} is {task.step}, so there is nothing to report. Wait to be asked.")
    if command.agent != task.agent_for(Move("builder", task.crew.builder)):
        raise Refused(
            "not_builder", f"{title(task.crew.builder)} builds task {task.id}, so only it can report it done."
        )
    if task.step == "reviewing" and task.actor == command.agent:
        raise Refused("wrong_step", f"You are asked to review a change to task {task.id}: call `give_verdict`.")
    kept = kept_paths(task, command.keep)
    yield from accept_move(state, task)
    reported = events.TaskReported(
        task.id, task.crew.builder, command.summary, key=command.key, kept=kept, commit_message=command.commit_message
    )
    yield reported
    return reported


def kept_paths(task: Task, asked: tuple[str, ...]) -> tuple[str, ...]:
    """What a check left becomes work only on the builder's word, since its own test runs rewrite those files too."""
    names = {path.removeprefix(f"{task.place.cwd}/").removeprefix("./").rstrip("/") for path in asked}
    kept = tuple(path for path in task.place.left_by_checks if path.rstrip("/") in names)
    for left in task.place.left_by_checks:
        if left not in kept and any(name.startswith(left.rstrip("/") + "/") for name in names):
            raise Refused("bad_keep", f"A check made all of {left}: keep it whole, or move your files out of it.")
    if kept and task.step == "reviewing":
        raise Refused("wrong_step", f"Task {task.id} is in review, so its files cannot change. Wait to be asked.")
    return kept


def accept_move(state: State, task: Task) -> Steps:
    """The move that the task waited for has come, however late."""
    yield from withdraw_prompt(state, task)
    if task.parked in ("no_report", "no_verdict"):
        yield from unpark(state, task)


def judge(state: State, command: Judge, now: float) -> Steps:
    task = open_task(state, command.task)
    reviewer = reviewer_of(task, command.agent)
    check_was_asked(state, task, command.agent)
    check_results(task, command)
    if command.verdict == "approved":
        old_tests.check_judged(task, command.results)
    yield from accept_move(state, task)
    given = events.VerdictGiven(
        task=task.id,
        reviewer=reviewer,
        verdict=command.verdict,
        summary=command.summary,
        results=command.results,
        findings=command.findings,
        key=command.key,
        tree=task.texts.reviewed,
    )
    yield given
    return given


def reviewer_of(task: Task, name: str) -> str:
    """The member for which this agent may give a verdict now. Until it is at rest, it may change its mind."""
    move = Move("reviewer", task.pending_verdict) if task.pending_verdict else task.move
    if task.step == "reviewing" and move and task.agent_for(move) == name:
        return move.member
    if task.has_begun and name == task.agent_for(Move("builder", task.crew.builder)):
        raise Refused(
            "own_work", f"You build task {task.id}, so the verdict is {title(task.crew.reviewers[0])}'s to give."
        )
    if task.step != "reviewing":
        raise Refused("wrong_step", f"Task {task.id} is {task.step}, not in review. Wait to be asked.")
    raise Refused("wrong_step", f"It is not your turn to review task {task.id}. Wait to be asked.")


def check_was_asked(state: State, task: Task, name: str) -> None:
    """A reviewer may still be at work on an earlier round, and its verdict is then of other files or another spec."""
    agent, request = state.agents[name], task.request
    if task.pending_verdict or task.still_asks(agent.conversation.briefed_seq):
        return
    # The receipt of a prompt may come after the verdict that it led to.
    is_old_turn = agent.turn is not None and agent.turn.seq < task.texts.review
    if (
        not request.prompt
        or request.prompt in agent.mail.waiting
        or (is_old_turn and request.prompt in agent.mail.unread)
    ):
        raise Refused(
            "wrong_step",
            f"You have not read the latest request to review task {task.id}, and the work may have changed. "
            "End your turn to get it.",
        )


def check_results(task: Task, command: Judge) -> None:
    judged = [result.id for result in command.results if result.id not in task.round.to_judge]
    if sorted(judged) != sorted(task.spec.criteria):
        wanted = f"exactly one result for each of: {', '.join(task.spec.criteria)}"
        raise Refused(
            "bad_results", f"Give {wanted}." if task.spec.criteria else "There are no criteria: give results: []."
        )
    failed = [result.id for result in command.results if not result.passed]
    if command.verdict == "approved" and failed:
        raise Refused("bad_results", f"{', '.join(failed)} did not pass, so the verdict must be changes_requested.")


def take_words(state: State, name: str, text: str, final: bool) -> Steps:
    """The last words of a turn. A planner's are its move, if they are `final`: it waits for nothing more."""
    agent = state.agents[name]
    task = state.tasks.get(agent.work.task)
    if task is None or not text.strip():
        return
    member, asking = agent.member, crew.has_asked(state, task, name)
    if not isinstance(task.phase, Planning) or task.actor != name or asking or not final:
        yield events.TaskRemarked(task.id, member, text)
    elif not task.texts.plan:
        yield events.PlanDrafted(task.id, member, text)
    else:
        plan = task.phase.words
        yield events.PlanCriticised(task.id, member, text)
        entry = (
            f"{title(task.crew.builder)}'s plan for task {task.id}, whole in `abg task show {task.id}`:\n{plan}\n\n"
            f"{title(member)} says:\n{text[:CRITIQUE_CHARACTERS]}"
        )
        yield from park(state, task, "plan", entry)


def end_planning_turn(state: State, name: str) -> Steps:
    """A planner that has made its move leaves, so that whoever comes next starts afresh."""
    agent = state.agents[name]
    task = state.tasks.get(agent.profile.task)
    if task and agent.profile.role == "planner" and not task.request.prompt:
        yield from drop_planners(state, task)


def ask_person(state: State, command: Question, now: float) -> Steps:
    check_text(command.text, "question")
    task = state.task_of(command.agent)
    asks_for = task.id if task and (task.has_sessions or task.actor == command.agent) else ""
    number = state.counts.entries + 1
    subject = command.thread or str(number)
    raised = AttentionRaised(
        id=f"a{number}",
        kind="question",
        text=command.text,
        agent=command.agent,
        subject=subject,
        task=asks_for,
        key=command.key,
    )
    yield raised
    return raised
