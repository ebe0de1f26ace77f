"""What an agent is told at each step of a task. Long texts are cited by their place in the log."""

from bridge.core.state import State, Task, title

REVIEW_STEPS = ("review", "rereview")
# Spending that a first build and a first review would have spared.
REWORK_STEPS = ("fix", "rereview")


def prompt(state: State, task: Task) -> tuple[str, str, tuple[int, ...]]:
    """The step's name for the statistics, the text, and the events that go with it."""
    if task.step == "reviewing":
        step = "review" if task.reviews == 1 else "rereview"
        text, cites = review(task), [task.seq, task.report, *task.runs.values(), task.verdict, task.review]
    else:
        step = "fix" if task.reworked else "build"
        text, cites = build(state, task), [task.seq, task.checkpoint, task.verdict, *task.failures]
    if task.nudged:
        return step, nudge(task), ()
    return step, text, tuple(seq for seq in cites if seq)


def build(state: State, task: Task) -> str:
    if task.passed_from not in ("", task.builder) and not task.report:
        opening = f"Take over task {task.id}: {title(task.passed_from)} began it and is paused for quota."
    elif task.failures:
        opening = f"Fix task {task.id}: a check failed, as shown below."
    elif task.verdict:
        opening = f"Fix task {task.id}: the review asks for changes, as shown below."
    else:
        opening = f"Build task {task.id}."
    checks = f" The bridge then runs these checks: {', '.join(c.label for c in task.checks)}." if task.checks else ""
    git = f" Leave git writes to {title(task.reviewer)} or the person." * state.agents[task.builder].takes_turns
    return (
        f'{opening} When every criterion is met, call `report_done` with task_id "{task.id}" and end your turn.'
        f"{checks}{git} Call `ask_person` only for what the person alone can settle."
    )


def review(task: Task) -> str:
    return (
        f"Review task {task.id}, which {title(task.builder)} reports done. Judge the files, not the report, and "
        f"change nothing: an approval holds only for the files as they are now. Then call `give_verdict` with "
        f'task_id "{task.id}", a result for each of {", ".join(task.criteria)}, and findings by file and line.'
    )


def nudge(task: Task) -> str:
    tool = "give_verdict" if task.step == "reviewing" else "report_done"
    return (
        f"Your turn ended without `{tool}` for task {task.id}. Finish the work and call it, or call `ask_person` "
        "if you are stuck. `list_tasks` with this task's id shows its spec again."
    )
