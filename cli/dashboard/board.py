"""How tasks read on the dashboard: in the list beside the conversation, on the board, and opened in full."""

import math
from collections import Counter
from collections.abc import Iterator

from textual.content import Content

from bridge.core.state import title
from bridge.views import task_words
from bridge.views.dashboard import Doing, Scene
from bridge.views.task_story import RUNS, Entry, TaskView
from bridge.views.task_work import TaskWork
from bridge.worktree.errors import TreeError
from cli.dashboard.words import BAD, BUSY, DIM, GOOD, STYLES, WARN, minutes, speaker, state
from cli.terminal.output import one_line, safe
from protocol.visible import clip

MARKS = {True: ("✓", GOOD), False: ("✗", BAD), None: ("·", DIM)}
# The first task's criteria get a line each, up to this many. Otherwise they are a row of marks.
LISTED_CRITERIA = 12
# Laying out more than this of a diff would stall the screen.
DIFF_BYTES = 60_000
DIFF_STYLES = (("diff ", "bold"), ("+++", DIM), ("---", DIM), ("index ", DIM), ("@@", BUSY), ("+", GOOD), ("-", BAD))
# More than a line of the board has room for.
WORDS_CHARACTERS = 300


def in_order(tasks: list[TaskView]) -> list[TaskView]:
    """What runs, what has begun, what is still to begin, and then what has ended, latest first."""
    return sorted(tasks, key=lambda task: (-(task["endedAt"] or math.inf), not task["running"], not task["startedAt"]))


def standing(task: TaskView) -> tuple[str, str]:
    stopped = task["needsYou"] or (task["halted"] and not task["running"])
    idle = task["step"] and not task["running"]
    return task_words.standing(task), WARN if stopped else DIM if idle else STYLES.get(task["state"], DIM)


def heading(task: TaskView, marks: Content | str = "") -> Content:
    actor = task["actor"] or task["builder"]
    details = filter(None, [task["round"] and f"round {task['round']}", actor and title(actor)])
    return Content.assemble(
        (f"{task['id']} {one_line(task['title'])}", "bold"), "\n",
        standing(task), marks, ("".join(f" · {detail}" for detail in details), DIM),
    )  # fmt: skip


def criterion(entry: Entry) -> Content:
    return Content.assemble(MARKS[entry["passed"]], (f" {one_line(entry['id'])} ", DIM), one_line(entry["text"]))


def checks(task: TaskView) -> Iterator[Content]:
    for check in task_words.latest_checks(task):
        remark = f", {check['remark']}" if check["remark"] else ""
        yield Content.assemble((f"check {one_line(check['label'])} ", DIM), state(check["outcome"]), (remark, DIM))


def card(task: TaskView, brief: bool) -> Content:
    criteria = task["criteria"]
    if brief or len(criteria) > LISTED_CRITERIA:
        return heading(task, Content.assemble(" ", *(MARKS[each["passed"]] for each in criteria)))
    return Content("\n").join([heading(task), *map(criterion, criteria), *checks(task)])


def caption(scene: Scene) -> str:
    counts = Counter(group_of(task) for task in in_order(scene.tasks))
    return " · ".join(["Board", *(f"{count} {word}" for word, count in counts.items())])


def group_of(task: TaskView) -> str:
    if task["outcome"] or task["state"] == "draft":
        return str(task["state"])
    return "stuck" if task["needsYou"] else "running" if task["running"] else "waiting"


class Board:
    """A line for each task, and under a running one a line for each agent that works on it."""

    def __init__(self, scene: Scene, tasks: list[TaskView], width: int) -> None:
        self.now = scene.now
        self.id_width = max((len(task["id"]) for task in tasks), default=0)
        self.title_width = min(max((len(one_line(task["title"])) for task in tasks), default=0), width // 3)
        self.last_words = {entry["from"]: entry["text"] for entry in scene.messages}
        self.crews: dict[str | None, list[Doing]] = {}
        for agent in scene.agents:
            self.crews.setdefault(agent.task, []).append(agent)

    def row(self, task: TaskView) -> Content:
        name = Content(one_line(task["title"])).truncate(self.title_width, ellipsis=True, pad=True)
        details = "".join(f" · {one_line(detail)}" for detail in self.details(task) if detail)
        line = Content.assemble((f"{task['id']:{self.id_width}} ", "bold"), name, "  ", standing(task), (details, DIM))
        crew = self.crews.get(task["id"], []) if task["running"] else []
        return Content("\n").join([line, *(self.session(task, agent) for agent in crew)])

    def details(self, task: TaskView) -> Iterator[str]:
        if task["running"]:
            yield minutes(task["stepSince"], self.now).strip()
        yield from (f"{run['label']} runs" for key in RUNS.values() for run in task[key] if run["outcome"] == "running")
        if task["round"] > 1:
            yield f"round {task['round']}"
        if task["commit"]:
            yield f"on {task['branch']}"
        if task["files"]:
            yield task_words.totals(task)
        if task["guarded"]:
            yield "changes tests"

    def session(self, task: TaskView, agent: Doing) -> Content:
        role = agent.role if agent.role != "member" else "builder" if agent.agent == task["builder"] else "reviewer"
        said = one_line(clip(self.last_words.get(agent.agent, ""), WORDS_CHARACTERS))
        return Content.assemble(
            " " * (self.id_width + 1), speaker(agent.agent), (f" {role} ", DIM), state(agent.activity),
            f" {minutes(agent.since, self.now)}", (f"“{said}”" if said else "", DIM),
        )  # fmt: skip


def task_page(task: TaskView) -> Content:
    facts = filter(None, (task_words.crew(task), task_words.destination(task)))
    cautions = (Content.styled(safe(caution), WARN) for caution in task_words.cautions(task))
    parts = [
        [heading(task), *(Content.styled(safe(fact), DIM) for fact in facts), *cautions],
        list(files(task)),
        [*map(criterion, task["criteria"]), *checks(task)],
        [Content.assemble(("Your note: ", "bold"), safe(note["text"])) for note in task["notes"]],
        [Content.styled("Plan", "bold"), Content(safe(task["plan"]["text"]))] if task["plan"] else [],
        *map(verdict, task["verdicts"]),
    ]
    return Content("\n\n").join(Content("\n").join(lines) for lines in parts if lines)


def files(task: TaskView) -> Iterator[Content]:
    if task["files"]:
        yield Content.styled(f"Changed: {task_words.totals(task)}", "bold")
    for change in task_words.changed_files(task):
        counts = (f" {change['status']}, {task_words.counts(change)} ", DIM)
        yield Content.assemble(one_line(change["path"]), counts, (change["why"], WARN))
    yield from (Content(safe(text)) for text in (*task_words.authorship(task), *task_words.outside_the_work(task)))


def verdict(entry: Entry) -> list[Content]:
    lead = f"Round {entry['round']}, {title(entry['reviewer'])}: {task_words.verdict_words(entry)}"
    return [Content.styled(lead, "bold"), *(Content(safe(line)) for line in task_words.verdict_lines(entry))]


def page_with_diff(work: TaskWork, task: TaskView) -> Content:
    """It reads the snapshots, so it blocks."""
    try:
        patch = work.diff(task, DIFF_BYTES)
    except TreeError as error:
        patch = str(error)
    if len(patch.encode()) >= DIFF_BYTES:
        patch += f"\n… `{work.pair.command('task diff ' + task['id'])}` has the rest."
    lines = [diff_line(line) for line in safe(patch).expandtabs(4).rstrip("\n").split("\n")] if patch else []
    return Content("\n\n").join(filter(None, [task_page(work.complete(task)), Content("\n").join(lines)]))


def diff_line(line: str) -> Content:
    return Content.styled(line, next((style for start, style in DIFF_STYLES if line.startswith(start)), ""))
