"""The board: a project's tasks by phase."""

from collections.abc import Iterator

from bridge.core.admission.joining import blank_for
from bridge.core.tasks.state import Run
from bridge.views import board, dashboard
from bridge.views.phrases import listed
from bridge.views.task_view import TaskView
from cli.web.markup import Child, Html, h, inline
from cli.web.projects import Project
from cli.web.screens import parts
from cli.web.screens.parts import Query, Screen, address_of
from protocol import control
from protocol.events.tasks import Terms
from protocol.visible import clip, one_line
from store.reader import Log

# An open task of any other step is past its build.
PHASES = {"draft": "Queued", "queued": "Queued", "planning": "Building", "building": "Building", "checking": "Building"}
LANES = ("Queued", "Building", "In review", "Done")
# Of one lane, unless the person asks for all.
LANE_TASKS = 12
WORDS_CHARACTERS = 160
EXAMPLE = "Retry failed uploads\n\nAcceptance criteria:\n- A 503 is tried again, three times at most"


def draw(project: Project, query: Query) -> Screen:
    lanes: dict[str, list[TaskView]] = {name: [] for name in LANES}
    for task in sorted(project.board.tasks, key=lambda task: not task.needs_you):
        lanes["Done" if task.outcome else PHASES.get(task.state, "In review")].append(task)
    with Log(project.pair.log) as log:
        said = {each.sender: each.text for each in dashboard.conversation(log, project.state, dashboard.Focus())}
    drawn = h("div.lanes", (lane(project, *each, said, bool(query.get("all"))) for each in lanes.items()), id="lanes")
    nothing = parts.empty("No tasks yet", inline("Add one above, or hand over a backlog with `abg run specs/`."))
    body = h("div.wide", parts.heading(project, "Board"), adding(project), drawn if project.board.tasks else nothing)
    return Screen(f"Board of {project.name}", body)


def lane(project: Project, name: str, tasks: list[TaskView], said: dict[str, str], whole: bool) -> Html:
    shown = [task for at, task in enumerate(tasks) if whole or at < LANE_TASKS or task.needs_you or task.running]
    more = len(tasks) - len(shown)
    return h(
        "section.lane",
        h("h2.label", name, " ", h("span.tally", str(len(tasks)))),
        h("ul", (card(project, task, said) for task in shown)),
        more and h("a.all", f"{more:,} more", href=address_of(project, all=1)),
        look=f"{name.split()[-1].lower()}{' bare' * (not tasks)}",
    )


def card(project: Project, task: TaskView, said: dict[str, str]) -> Html:
    return h(
        "li.card.task",
        parts.task_link(project, task, f"open.{task.id}"),
        parts.standing(task),
        parts.dotted(
            task.running and parts.moment(task.step_since, "since"),
            task.after and not task.waits_for and f"after {listed(task.after, 3)}",
            *board.details(task),
        ),
        task.running and crew(project, task, said),
        id=f"card.{task.id}",
        look="asks" if task.needs_you else "",
    )


def crew(project: Project, task: TaskView, said: dict[str, str]) -> Iterator[Html]:
    for agent in (agent for agent in project.agents if agent.task == task.id and agent.state != "off"):
        role = board.role_in(task, agent.name, agent.role)
        words = one_line(clip(said.get(agent.name, ""), WORDS_CHARACTERS))
        yield h(
            "div.crew", parts.dotted([parts.speaker(agent.member), f" {role}"], agent.state), words and h("q", words)
        )


def adding(project: Project) -> Html:
    state = project.state
    runs = [(run, blank) for run in state.runs.values() if (blank := blank_for(state, run))]
    draft = [
        h("div.actions", parts.button("Record a draft", "add", look="primary", uses="text!")),
        h("p.hint", inline("No run can take it now, so nothing is built until `abg run` names its checks and rights.")),
    ]
    field = parts.field("The task, with its acceptance criteria", rows=4, hint=EXAMPLE)
    form = parts.form(project, "add", field, [joining(*each, len(runs) > 1) for each in runs] or draft, look="card")
    return h("details.add", h("summary.button", "Add a task"), form, id="add")


def joining(run: Run, blank: control.AddTask, several: bool) -> Child:
    terms, checks = blank.terms or Terms(), listed([check.label for check in blank.checks if check.lane != "setup"])
    given = f"{f'checks ({checks})' if checks else 'lack of checks'} and its permissions ({terms.access.permissions})"
    where = " It becomes a pull request." if terms.pr else f" It goes into `{terms.into}`." if terms.into else ""
    label = f"Add to the run of {next(iter(run.tasks), 'issues')}" if several else "Add to the run"
    return [
        h("div.actions", parts.button(label, "add", run.id, look="primary", uses="text!")),
        h("p.hint", inline(f"It gets the run's {given}.{where}")),
    ]
