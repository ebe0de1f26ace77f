"""How tasks read on the dashboard: in the list beside the conversation, on the board, and opened in full."""

from collections.abc import Iterator

from msgspec.structs import replace
from textual.content import Content

from bridge.core.state import title
from bridge.views import board, task_page, task_words
from bridge.views.dashboard import AgentView, Scene
from bridge.views.task_page import Row, Section
from bridge.views.task_view import TaskView
from bridge.worktree.errors import TreeError
from bridge.worktree.task_work import TaskWork
from cli.dashboard.words import BAD, BUSY, DIM, GOOD, STYLES, WARN, minutes, speaker, state
from cli.terminal.layout import quoted
from cli.terminal.output import one_line, safe
from protocol.visible import clip

MARKS = {task_page.MET: "✓", task_page.UNMET: "✗", task_page.UNJUDGED: "·"}
TONES = {"good": GOOD, "warn": WARN, "bad": BAD, "": DIM}
# The first task's criteria get a line each, up to this many. Otherwise they are a row of marks.
LISTED_CRITERIA = 12
# Laying out more than this of a diff would stall the screen.
DIFF_BYTES = 60_000
DIFF_STYLES = (("diff ", "bold"), ("+++", DIM), ("---", DIM), ("index ", DIM), ("@@", BUSY), ("+", GOOD), ("-", BAD))
# More than a line of the board has room for.
WORDS_CHARACTERS = 300


def standing(task: TaskView) -> tuple[str, str]:
    idle = task.step and not task.running
    return task_words.standing(task), WARN if task.is_stopped else DIM if idle else STYLES.get(task.state, DIM)


def heading(task: TaskView, marks: Content | str = "") -> Content:
    actor = task.actor or task.builder
    details = filter(None, [f"round {task.round}" if task.round else "", actor and title(actor)])
    name = f"{task.id} {one_line(task.title)}", "bold"
    return Content.assemble(name, "\n", standing(task), marks, ("".join(f" · {detail}" for detail in details), DIM))


def mark(row: Row) -> tuple[str, str]:
    return MARKS.get(row.mark, row.mark), TONES[row.tone]


def row_of(row: Row) -> Content:
    remarks = ((f"({text})", style) for text, style in ((row.warning, WARN), (row.remark, DIM)) if text)
    parts = [mark(row), (row.label, DIM), (row.code, ""), (row.text, ""), *remarks]
    line = Content(" ").join(Content.styled(one_line(text), style) for text, style in parts if text)
    return Content.assemble(line, *((f"\n  | {each}", DIM) for each in safe(row.output).splitlines()))


def card(task: TaskView, brief: bool) -> Content:
    criteria = [task_page.criterion(each) for each in task.criteria]
    if brief or len(criteria) > LISTED_CRITERIA:
        return heading(task, Content.assemble(" ", *map(mark, criteria)))
    rows = (replace(row, remark="", output="") for row in (*criteria, *task_page.checks(task)))
    return Content("\n").join([heading(task), *map(row_of, rows)])


def caption(scene: Scene) -> str:
    return " · ".join(["Board", *(f"{len(tasks)} {word}" for word, tasks in scene.board.groups.items())])


class BoardLayout:
    """A line for each task, and under a running one a line for each agent that works on it."""

    def __init__(self, scene: Scene, tasks: list[TaskView], width: int) -> None:
        self.now = scene.now
        self.id_width = max((len(task.id) for task in tasks), default=0)
        self.title_width = min(max((len(one_line(task.title)) for task in tasks), default=0), width // 3)
        self.last_words = {entry.sender: entry.text for entry in scene.messages}
        self.crews: dict[str | None, list[AgentView]] = {}
        for agent in scene.agents:
            self.crews.setdefault(agent.task, []).append(agent)

    def row(self, task: TaskView) -> Content:
        name = Content(one_line(task.title)).truncate(self.title_width, ellipsis=True, pad=True)
        lasted = minutes(task.step_since, self.now) if task.running else ""
        details = "".join(f" · {one_line(detail)}" for detail in (lasted, *board.details(task)) if detail)
        line = Content.assemble((f"{task.id:{self.id_width}} ", "bold"), name, "  ", standing(task), (details, DIM))
        crew = self.crews.get(task.id, []) if task.running else []
        return Content("\n").join([line, *(self.session(task, agent) for agent in crew)])

    def session(self, task: TaskView, agent: AgentView) -> Content:
        role = board.role_in(task, agent.name, agent.role)
        said = one_line(clip(self.last_words.get(agent.name, ""), WORDS_CHARACTERS))
        who = Content.assemble(" " * (self.id_width + 1), speaker(agent.name), (f" {role} ", DIM), state(agent.state))
        return Content.assemble(who, f" {minutes(agent.since, self.now)}", (f"“{said}”" if said else "", DIM))


def page_of(task: TaskView) -> Content:
    page = task_page.task_page(task)
    cautions = (Content.styled(safe(caution), WARN) for caution in page.cautions)
    top = [Content.styled(one_line(page.heading), "bold"), Content.styled(safe(" · ".join(page.facts)), DIM), *cautions]
    parts = (section(each) for each in page.sections if each.topic != "private")  # The diff needs the room.
    return Content("\n\n").join(Content("\n").join(lines) for lines in (top, *parts))


def section(part: Section) -> Iterator[Content]:
    yield Content.styled(one_line(part.heading), "bold")
    if part.quote:
        yield Content("\n".join(quoted(part.quote)))
    yield from map(row_of, part.rows)
    yield from (Content(safe(sentence)) for sentence in part.sentences)


def page_with_diff(work: TaskWork, task: TaskView) -> Content:
    """It reads the snapshots, so it blocks."""
    try:
        patch = work.diff(task, DIFF_BYTES)
    except TreeError as error:
        patch = str(error)
    if len(patch.encode()) >= DIFF_BYTES:
        patch += f"\n… `{work.pair.command('task diff ' + task.id)}` has the rest."
    lines = [diff_line(line) for line in safe(patch).expandtabs(4).rstrip("\n").split("\n")] if patch else []
    return Content("\n\n").join(filter(None, [page_of(work.complete(task)), Content("\n").join(lines)]))


def diff_line(line: str) -> Content:
    return Content.styled(line, next((style for start, style in DIFF_STYLES if line.startswith(start)), ""))
