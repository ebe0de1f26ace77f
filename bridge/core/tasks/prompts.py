"""What an agent is told at each step of a task. Long texts are cited by their place in the log.

A prompt is complete, so that a fresh session can act on it alone. A session that has had one gets only what is new.
"""

import json
from collections.abc import Iterator

from msgspec import Struct

from bridge.core.pulls import feedback
from bridge.core.state import State, title
from bridge.core.tasks import cautions, old_tests
from bridge.core.tasks.cautions import listed
from bridge.core.tasks.phases import Building, Planning
from bridge.core.tasks.state import Move, Task

FINDING = '{"text": "...", "file": "a.py", "line": 7, "severity": "high, medium or low"}'
DEPENDENCIES = (
    'To add a dependency or update a lock file, call `run_checks` with {"command": "...", "registries": true}.'
)
# Spending that a first build and a first review would have spared.
REWORK_STEPS = ("fix", "rereview")

# By whether the merged work has the file, and whether the task has.
CLASHES = {
    (True, True): "both changed it, and it is not text",
    (True, False): "the other work changed it, and yours deleted or moved it",
    (False, True): "yours changed it, and the other work deleted or moved it",
}
SENT_BACK = {
    "hidden": (
        "git ignores these new files, so no review or commit would have them: {paths}. If the work needs one, move it "
        "or mend the rule that hides it (`git check-ignore -v PATH`). Delete any that was only your own scratch"
    ),
    "no_change": "its commit would change nothing, and the person does not accept that. Make the change",
    "too_big": "the person does not accept files over 8 MiB. Take these out, or make them smaller: {paths}",
}


class Prompt(Struct, frozen=True):
    step: str  # Its name in the statistics.
    text: str
    cites: tuple[int, ...]
    only_news: bool = False


def compose(state: State, task: Task, move: Move, *, whole: bool = False) -> Prompt:
    agent = state.agents[task.agent_for(move)]
    told_through = agent.conversation.briefed_seq if agent.knows(task.id) and not whole else 0
    step, text, news = {"planner": plan, "builder": build, "reviewer": review}[move.role](task, move)
    reviewed_before = (
        agent.work.step in ("review", "rereview") and task.panel == [move.member] and task.texts.old_findings
    )
    only_news = bool(told_through and move.role == "reviewer" and reviewed_before)
    if not told_through:
        text += checks_of(task)
    elif task.request.nudges and agent.work.step == step and task.still_asks(told_through):
        text, news = nudge(task, move), []
    elif only_news:
        news = [seq for seq in news if seq not in task.texts.old_findings]
    background = [seq for seq in (*briefing(task), *so_far(task, move, told_through)) if seq > told_through]
    return Prompt(step, text, tuple(seq for seq in (*background, *news) if seq), only_news)


def in_place_of_abridged(state: State, task: Task, name: str) -> Prompt | None:
    """The whole prompt, if the last one to this agent left anything out."""
    move = task.move if task.request.abridged and task.actor == name else None
    return compose(state, task, move, whole=True) if move else None


def briefing(task: Task) -> list[int]:
    """What holds for the whole task."""
    plan = task.texts.plan if task.step != "planning" else 0
    return [seq for seq in (task.spec.seq, plan, *task.texts.notes, task.spec.feedback, *task.texts.baseline) if seq]


def so_far(task: Task, move: Move, told_through: int) -> list[int]:
    """A builder knows its own reports. The last one is among a reviewer's news."""
    texts = task.texts
    if move.role == "builder":
        return [] if told_through else [texts.started, *texts.reports]
    return [seq for seq in texts.reports if seq != texts.report] if move.role == "reviewer" else []


def plan(task: Task, move: Move) -> tuple[str, str, list[int]]:
    if not task.texts.plan:
        refused = task.phase.refused if isinstance(task.phase, Planning) else ()
        again = " The person has answered your last plan in a note below." if refused else ""
        text = (
            f"Plan task {task.id}.{again} Read the code and change nothing. Your final answer is the plan: the files "
            "to change, the approach, the tests, the risks and any open questions. Another agent criticises it, and "
            f"the person decides, before anything is built."
        )
        return "plan", text, list(refused)
    text = (
        f"Review task {task.id}'s plan, below. Read the code and change nothing. Your final answer goes to the person: "
        "say briefly what the plan gets wrong or misses, the worst first, and whether you would build on it."
    )
    return "plan", text, [task.texts.plan]


def build(task: Task, move: Move) -> tuple[str, str, list[int]]:
    follows = " Follow the approved plan." if task.texts.plan else ""
    text = (
        f'{opening(task)}{follows} When every criterion is met, call `report_done` with {{"task_id": "{task.id}", '
        f'"summary": "what you changed"{asks_message(task)}}} and end your turn. Another agent then reviews the files. '
        f"{git_rule(task)} "
        "Do not weaken or delete tests to make them pass. Call `ask_person` only for what the person alone can settle."
    )
    if task.in_worktree and any(check.lane == "setup" for check in task.checks):
        text += f"\n\n{DEPENDENCIES}"
    if task.terms.protect:
        text += f"\n\nChange no file that matches: {', '.join(task.terms.protect)}"
    if task.place.left_by_checks:
        text += (
            "\n\nThe set-up or a check made these files, so they are no part of the work, even if you change them: "
            f'{listed(tuple(task.place.left_by_checks))}. If the work needs one, add "keep": ["PATH"] to `report_done`.'
        )
    if task.in_worktree and task.texts.withheld:
        text += (
            f"\n\nThese files may hold secrets, so no commit will have them: {listed(task.texts.withheld)}. "
            "The checks must pass without them. A test can make its own key."
        )
    texts = task.texts
    cites = [
        texts.checkpoint,
        texts.met,
        *texts.findings,
        *texts.failures,
        *([texts.cleaning] if texts.failures else []),
    ]
    return "fix" if task.counts.reworks else "build", text, cites


def opening(task: Task) -> str:
    if isinstance(task.phase, Building) and (back := task.phase.sent_back) and back.cause in SENT_BACK:
        return f"Fix task {task.id}: {SENT_BACK[back.cause].format(paths=listed(back.paths))}."
    return usual_opening(task)


def usual_opening(task: Task) -> str:
    if task.crew.passed_from not in ("", task.crew.builder) and not (task.texts.report or task.is_opening):
        first = title(task.crew.passed_from)
        return f"Take over task {task.id}: {first} began it and is paused. Its changes are in place."
    if isinstance(task.phase, Building) and task.phase.conflicts:
        return (
            f"Fix task {task.id}: other work was merged first, and yours now lies on top of it.{to_settle(task.phase)}"
        )
    if task.texts.failures and task.counts.failed_merges and not task.counts.failed_runs:
        return f"Fix task {task.id}: a check fails, as shown below, in a clean checkout with all that is now merged."
    if task.texts.failures:
        return f"Fix task {task.id}: a check failed, as shown below."
    if task.texts.findings:
        return f"Fix task {task.id}: the review asks for changes, as shown below."
    if task.spec.feedback:
        return f"Fix task {task.id}. {feedback.WHAT_TO_DO}"
    if task.counts.reworks:
        return f"Fix task {task.id}: the person has changed what is asked. The work so far is in place."
    return f"Build task {task.id}."


def to_settle(phase: Building) -> str:
    clashing = {clash.path for clash in phase.clashes}
    marked = [path for path in phase.conflicts if path not in clashing]
    text = f" Resolve the conflict markers in {listed(marked)}, keeping the intent of both." if marked else ""
    if clashes := [f"{clash.path} ({CLASHES[clash.merged_has_it, clash.task_has_it]})" for clash in phase.clashes]:
        text += (
            f" You must choose for {listed(clashes)}. Each now holds only a note that says where both sides are saved: "
            "copy one over it, delete it, or write what serves both."
        )
    return text


def has_message(task: Task) -> bool:
    return task.texts.message > task.spec.seq


def asks_message(task: Task) -> str:
    asks = task.in_worktree and not has_message(task)
    scope = "this change" if task.spec.feedback else "the whole work"
    return f', "commit_message": "subject and body, on {scope}"' if asks else ""


def git_rule(task: Task) -> str:
    if task.in_worktree and has_message(task):
        return (
            'Do not commit: the bridge does. Give a new "commit_message", on the whole work, only if the last is wrong.'
        )
    return "Do not commit: the bridge does." if task.in_worktree else "Leave git writes to the person."


def checks_of(task: Task) -> str:
    lines = [f"\n- {check.label}: `{check.command}`" for check in task.checks if check.lane != "setup"]
    if not lines:
        return "\n\nThis task has no checks."
    where = task.place.cwd or "the project's directory"
    return f"\n\nThe bridge runs these checks in {where}, and `run_checks` runs them for you:{''.join(lines)}"


def review(task: Task, move: Move) -> tuple[str, str, list[int]]:
    if move.member not in task.crew.reviewers:
        subject = f": {' and '.join(map(title, task.crew.reviewers))} changed its files, and cannot approve that change"
    elif task.round.once_approved:
        subject = " again: its files have changed since the snapshot that you approved"
    elif task.terms.kind in ("review", "fix") and not task.texts.report:
        subject = ": the changes in the diff below"
    else:
        subject = f", which {title(task.crew.builder)} reports done"
    again = "Repeat each earlier finding that still holds, however small. " if task.texts.old_findings else ""
    held = " Hold it to the approved plan." if task.texts.plan else ""
    if task.spec.feedback:
        held += " The diff is only its reply to the feedback: approve if that, or the reason for no change, settles it."
    text = (
        f"Review task {task.id}{subject}.{warnings(task)}\n\nJudge the files themselves.{held} Look for bugs, "
        "regressions and weakened tests, as well as at the criteria. Change nothing: what should change is a finding. "
        f"Approve if every criterion is met and no finding must be mended first. {again}"
        f"{verdict_call(task)} Then end your turn."
    )
    cites = [
        task.texts.report,
        *task.texts.runs.values(),
        *old_tests.of(task).failures,
        *task.texts.old_findings,
        task.texts.review,
    ]
    return "review" if task.counts.reviews == 1 else "rereview", text, cites


def verdict_call(task: Task) -> str:
    results = f'{{"id": "{task.spec.criteria[0]}", "passed": true, "note": "..."}}' if task.spec.criteria else ""
    judged = (*task.spec.criteria, *task.round.to_judge)
    each = f" Give one result for each of {', '.join(judged)}." if judged else ""
    return (
        f'Call `give_verdict` with {{"task_id": "{task.id}", "verdict": "approved or changes_requested", '
        f'"results": [{results}], "findings": [{FINDING}], "summary": "..."}}.{each}'
    )


def of_unseen_work(task: Task) -> Iterator[str]:
    if broken := old_tests.broken(task):
        yield (
            f"{cautions.broken_tests(broken)} Judge whether the spec calls for each of those changes, or whether it "
            f'hides a fault. Add one result for each file: {{"id": {json.dumps(broken.paths[0])}, "passed": true or '
            'false, "note": "why"}.'
        )
    if hidden := task.place.ignored.hidden:
        yield f"{cautions.hidden(hidden)} If the work needs one, that is a finding."
    if changed := task.place.ignored.changed:
        yield f"{cautions.ignored_changes(changed)} Do not open them."


def warnings(task: Task) -> str:
    lines = list(of_unseen_work(task))
    if task.texts.guarded:
        lines.append(f"It changes what the checks prove, so look at these first: {listed(task.texts.guarded)}.")
    lines += task.texts.cautions
    if task.texts.withheld:
        lines.append("Do not open a file that may hold secrets.")
    if task.counts.voided_verdicts:
        lines.append("What a reviewer changed was set aside, and is no part of the work.")
    if task.left_out:
        lines.append(
            f"These files were left by a check or a review, and are no part of it: {listed(task.left_out)}. "
            "If the work needs one, that is a finding."
        )
    return "".join(f"\n\n{line}" for line in lines)


def nudge(task: Task, move: Move) -> str:
    if move.role == "planner":
        return f"Plan task {task.id}: your turn ended with no answer. Give it now, as your final message."
    word, tool = ("Review", "give_verdict") if move.role == "reviewer" else ("Build", "report_done")
    return (
        f"{word} task {task.id}: your turn ended without `{tool}`. Finish the work and call it, or call `ask_person` "
        "if you are stuck. `list_tasks` with this task's id shows its spec again."
    )
