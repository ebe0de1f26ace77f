"""Home: what waits for the person in every project, and then how each one's night has gone."""

import math
import time
from collections import Counter
from collections.abc import Iterator

from bridge.core.tasks.state import Run
from bridge.views import board, report, status, task_words
from bridge.views.phrases import counted, listed
from bridge.views.task_view import TaskView
from cli.web.markup import Child, Html, h, inline
from cli.web.projects import NEWS_SECONDS, Project
from cli.web.screens import entries, parts
from cli.web.screens.parts import Query, Screen, address_of
from protocol.errors import Refused

# Of the tasks that ended well and call for no caution. The board has the rest.
LISTED_TASKS = 8
# With those that do. The rest are counted, so that a long night does not slow the first screen.
MOST_TASKS = 20
# A project that has been still for longer is only named, and its tasks are not read.
STILL_SECONDS = 30 * 24 * 3600
# The parts of a run's bar, in order, by the board's groups.
SHARES = {
    "approved": ("approved", "good"),
    "accepted": ("accepted", "good"),
    "running": ("under way", "busy"),
    "stuck": ("for you", "warn"),
    "rejected": ("rejected", "bad"),
    "cancelled": ("cancelled", "bad"),
    "waiting": ("to go", "idle"),
}


def draw(projects: list[Project], query: Query) -> Screen:
    """An alert's link names its `entry`, which then comes first."""
    active = [project for project in projects if has_news(project)]
    named = query.get("entry")
    waiting = [(f"{each.pair.id}.{entry.id}" == named, each, entry) for each in projects for entry in each.inbox]
    waiting.sort(key=lambda found: (not found[0], found[2].since))
    cards = (entries.card(each, entry, chosen=chosen) for chosen, each, entry in waiting)
    verb = "waits" if len(waiting) == 1 else "wait"
    body = h(
        "div.column",
        h("h1", f"{counted(len(waiting), 'thing')} {verb} for you" if waiting else "Nothing waits for you"),
        named and not any(found[0] for found in waiting) and h("p.note", "What that alert was about has been settled."),
        h("div.stack", cards, id="inbox", data_whole_inbox=not any(project.trouble for project in projects)),
        map(night, active),
        others([project for project in projects if project not in active]),
        projects and not (active or waiting) and h("p.hint", inline("Hand over a backlog with `abg run specs/`.")),
        not projects and parts.empty("No project yet", inline("Start one in its directory, with `abg run specs/`.")),
    )
    return Screen("Home", body, surveys=[(each, tasks) for each in active if (tasks := each.due_for_survey())])


def has_news(project: Project) -> bool:
    """One whose tasks cannot be read says so in its inbox, and keeps no other from being shown."""
    is_still = project.state.at < time.time() - STILL_SECONDS and not (project.state.runs or project.inbox)
    try:
        return not (project.trouble or is_still) and bool(project.board.tasks)
    except (Refused, OSError) as error:
        project.give_up(error)
        return False


def night(project: Project) -> Html:
    tasks, survey, since = project.board.tasks, project.surveyed, time.time() - NEWS_SECONDS
    ended = [task for task in tasks if task.outcome and (task.id in survey.completed or (task.ended_at or 0) > since)]
    ended = [seen if (seen := survey.completed.get(t.id, t)).ended_at == t.ended_at else t for t in ended]
    offered = [task for task in tasks if task.pull and task.pull.is_to_take]
    ended = [task for task in ended if task.id not in {each.id for each in offered}]
    notable = [task for at, task in enumerate(ended) if at < LISTED_TASKS or any(task_words.cautions(task))]
    unlisted = f"{len(notable) - MOST_TASKS:,} more ended with a caution: `{project.pair.command('report')}` has all."
    unread = f"Git could not say what there is to take: {survey.trouble} Reload to try again."
    blocks = [
        survey.trouble and h("div", h("p.caution", inline(unread))),
        *(progress(project, run) for run in project.state.runs.values()),
        *(branch(project, each) for each in survey.branches if each.merged),
        pull_requests(project, offered),
        rows(
            project,
            "At work" if project.running else "Begun",
            [task for task in tasks if task.running and not task.needs_you],
        ),
        rows(project, "Finished", notable[:MOST_TASKS]),
        notable[MOST_TASKS:] and h("div", h("p.caution", inline(unlisted))),
    ]
    return h(
        "section.project",
        h("div.heading", h("h2", project.name), parts.daemon(project)),
        h(
            "div.card.blocks",
            blocks,
            h("a.all", f"{counted(len(tasks), 'task')} on the board", href=address_of(project)),
        ),
        id=f"night.{project.pair.id}",
    )


def progress(project: Project, run: Run) -> Html:
    seen = status.run_status(project.state, run)
    tasks = [task for task in project.board.tasks if task.id in run.tasks or task.id in run.open]
    counts = Counter(group if (group := board.group_of(task)) in SHARES else "waiting" for task in tasks)
    shares = [(counts[group], *words) for group, words in SHARES.items() if counts[group]]
    facts = parts.dotted(
        seen.branch and ["into ", h("code", seen.branch)],
        seen.until and ["until ", parts.moment(seen.until, "clock")],
        seen.stalled and "stalled",
    )
    heading = f"{len(tasks) - seen.open} of {counted(len(tasks), 'task')} done" if tasks else "Waiting for work"
    question = "Stop this run? Its agents stop where they are, and nothing is lost."
    return parts.form(
        project,
        run.id,
        h(
            "div.split",
            h("div", h("h3", heading), facts),
            parts.button("Stop run", "stop", run.id, confirm=question),
        ),
        tasks and h("svg.bar", bar(shares), aria_hidden="true"),
        h("p.legend", (h("span", f"{count} {word}", look=tone) for count, word, tone in shares)),
    )


def bar(shares: list[tuple[int, str, str]]) -> Iterator[Html]:
    start, total = 0, sum(share[0] for share in shares)
    for count, _, tone in shares:
        yield h("rect", x=f"{start / total:.2%}", width=f"{count / total:.2%}", height="100%", look=tone)
        start += count


def branch(project: Project, found: report.Branch) -> Html:
    harm = report.why_not_merge(found)
    return h(
        "div",
        h("h3", parts.icon("branch"), h("code", found.name), " is ready to take" if found.command else " is taken"),
        parts.dotted(f"It has {listed(found.merged)}", found.gone and f"no longer {listed(found.gone)}"),
        harm and h("p.caution", inline(f"{harm} First carry the branch onto your work:")),
        found.command and parts.command(found.command),
        id=f"branch.{project.pair.id}.{found.name}",
    )


def pull_requests(project: Project, tasks: list[TaskView]) -> Child:
    in_order = sorted(tasks, key=lambda task: (task.pull and task.pull.number) or math.inf)  # A stack, from below.
    heading = h("h3", parts.icon("branch"), f"{counted(len(tasks), 'pull request')} to take")
    return tasks and h("div", heading, h("ul.tasks", (row(project, task, "pull") for task in in_order)))


def rows(project: Project, name: str, tasks: list[TaskView]) -> Child:
    return tasks and h("div", h("h3.label", name), h("ul.tasks", (row(project, task) for task in tasks)))


def row(project: Project, task: TaskView, role: str = "task") -> Html:
    pull = task.pull if role == "pull" else None
    link = parts.task_link(project, task)
    return h(
        "li",
        h("div.split", link, parts.forge_link(f"#{pull.number}", pull.url, "away") if pull else parts.standing(task)),
        pull and h("div.standing", parts.pull_standing(pull), task.outcome != "approved" and parts.standing(task)),
        task.outcome and task.description.sentence and h("p.hint", inline(task.description.sentence)),
        task.outcome and (h("p.caution", inline(text)) for text in task_words.cautions(task)),
        id=f"{role}.{project.pair.id}.{task.id}",
    )


def others(projects: list[Project]) -> Child:
    items = (h("li.split", h("a", each.name, href=address_of(each)), parts.daemon(each)) for each in projects)
    return projects and h("section.project", h("h2", "Quiet projects"), h("ul.card.plain", items), id="others")
