"""One task: its page, its diff, and what the person can say to it."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from bridge.core import revisions
from bridge.core.tasks.orders import has_work_to_accept
from bridge.views import task_page
from bridge.views.task_page import Row, Section
from bridge.views.task_view import TaskView
from bridge.views.tasks import spec_of
from cli.web.markup import Child, Html, h, inline, prose
from cli.web.projects import Project
from cli.web.screens import diff, entries, parts
from cli.web.screens.parts import Query, Screen, address_of
from protocol.errors import Refused
from store.reader import Log

# These are read less often, so they are folded and come after the diff.
FOLDED: tuple[task_page.Topic, ...] = ("spec", "plan", "review", "private")
SHORT_TITLE = 40


def draw(project: Project, task_id: str, query: Query) -> Screen:
    if (task := project.task(task_id)) is None:
        raise Refused("unknown_task", f"{project.name} has no task {task_id}.")
    task = project.completed(task)
    page = task_page.task_page(replace(task, spec=spec(project, task)), most_files=len(task.files))
    changes, large_parts = diff.draw(project, task, query, page.about("files"))
    heading = h("h1", h("span.id", task.id), " ", task.title, look="long" * (len(task.title) > SHORT_TITLE))
    body = h(
        "div.wide.page",
        h("a.back", "Board", href=address_of(project)),
        h("div.heading", heading, controls(project, task)),
        h("div.standing", parts.pill(page.facts[0], parts.tone_of(task)), parts.dotted(*facts(task, page.facts[1:]))),
        (h("p.caution", inline(text)) for text in page.cautions),
        h(
            "div.stack",
            (entries.card(project, e, in_place=True) for e in project.inbox if e.task == task.id),
            id="inbox",
        ),
        h(
            "div.card.sections",
            (section(each, task) for each in page.sections if each.topic not in (*FOLDED, "files")),
            id="proof",
        ),
        changes,
        feedback(project, task, has_lines=bool(large_parts)),
        h(
            "div.card.folds",
            map(folded, page.about(*FOLDED)),
            h("a.all", "Its messages", href=address_of(project, "conversation", task=task.id)),
            id="folds",
        ),
    )
    return Screen(f"{task.id} {task.title}", body, large_parts)


def facts(task: TaskView, sentences: Iterable[str]) -> Iterator[str]:
    """The addresses on its forge have buttons."""
    for text in sentences:
        for each in (task.issue, task.pull):
            text = text.replace(each.url, f"#{each.number}") if each and each.url else text
        yield text


def spec(project: Project, task: TaskView) -> str:
    def read() -> str:
        with Log(project.pair.log) as log:
            return spec_of(log, task.id)

    stored = project.state.tasks.get(task.id)
    return project.kept("spec", (task.id, task.ended_at, stored and stored.spec.seq), read)


def controls(project: Project, task: TaskView) -> Html:
    """Only an acceptance is of the very files that are shown. Cancelling need not wait for them to stand still."""
    stored, forms = project.state.tasks.get(task.id), list[Html]()
    in_entries = {action.verb for entry in project.inbox if entry.task == task.id for action in entry.actions}

    def offer(label: str, verb: str, question: str, shown: str | None = None) -> None:
        if verb not in in_entries:
            button = parts.button(label, verb, task.id, confirm=question.format(task.id))
            forms.append(parts.form(project, f"{task.id}.{verb}", button, shown=shown))

    if stored and has_work_to_accept(stored):
        offer(entries.LABELS["accept"], "accept", entries.CONFIRM["accept"], revisions.of_task(stored))
    if stored:
        offer(entries.LABELS["cancel"], "cancel", entries.CONFIRM["cancel"])
    elif task.is_merged and not task.pull:
        offer(
            "Drop from branch", "drop", "Rebuild its branch without {}? What came after it is checked and merged again."
        )
    pull = task.pull and parts.forge_link(f"Pull request #{task.pull.number}", task.pull.url, "button")
    issue = task.issue and parts.forge_link(f"Issue #{task.issue.number}", task.issue.url, "button")
    return h("div.actions", issue, pull, forms)


def section(part: Section, task: TaskView) -> Html:
    name = f"{part.topic}.{part.heading}".replace(" ", "-")
    body = h("div.stack", content(part), part.topic == "checks" and h("div", outputs(task)))
    return h("section", h("h2.label", part.heading), body, id=name, look=part.topic)


def folded(part: Section) -> Html:
    return h("details", h("summary", part.heading), content(part), id=f"fold.{part.heading}".replace(" ", "-"))


def content(part: Section) -> Child:
    rows = part.rows and h("ul.rows", map(row, part.rows))
    return [prose(part.quote), rows, (h("p.hint", inline(sentence)) for sentence in part.sentences)]


def mark(shown: Row) -> Child:
    return shown.mark and parts.pill(shown.mark.lower(), shown.tone)


def row(shown: Row) -> Html:
    words = [
        shown.label and h("span.id", shown.label),
        shown.code and h("code", shown.code),
        shown.text and h("span.words", inline(shown.text)),
        shown.warning and h("span.warning", shown.warning),
        shown.remark and h("span.hint", inline(shown.remark)),
    ]
    return h("li", mark(shown), h("div", ([word, " "] for word in words if word)))


def outputs(task: TaskView) -> Iterator[Html]:
    """A failure of the work is open. One from before the build is what the task is for."""
    for index, run in enumerate(task_page.outputs(task)):
        if run.output.strip():
            name = h("summary", f"Output of {run.label}", h("span.hint", f" {run.mark}, {run.remark}"))
            is_open = run.tone == "bad" and "before" not in run.remark
            yield h(
                "details",
                name,
                h("pre.output", run.output, tabindex="0"),
                open=is_open,
                id=f"output.{index}.{run.mark}",
            )


def feedback(project: Project, task: TaskView, has_lines: bool) -> Child:
    if task.outcome and task.kind == "review":
        return None
    verb, label = ("reopen", "Reopen with this") if task.outcome else ("note", "Send as a note")
    hint = "It goes back to its builder." if task.outcome else "Its builder and its reviewer both get it."
    return parts.form(
        project,
        f"{task.id}.feedback",
        h("h2.label", "Your feedback"),
        h("ul.comments", id="comments", data_own=True),
        parts.field("What should change?", rows=3),
        h("div.actions", parts.button(label, verb, task.id, look="primary", uses="text! comments")),
        h("p.hint", "Choose a line's number to comment on it. All goes as one message. " * has_lines + hint),
        look="card feedback",
    )
