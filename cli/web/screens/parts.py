"""What the screens are made of. The page's script gives a meaning to the `data-` attributes and the ids."""

from collections.abc import Callable
from urllib.parse import urlencode

from msgspec import Struct

from bridge.views import pulls, speakers, task_words
from bridge.views.task_view import PullView, TaskView
from cli.web.markup import Child, Html, h
from cli.web.projects import Project

Query = dict[str, str]

ICONS = {
    "brand": "M3 17c0-5.5 4-10 9-10s9 4.5 9 10M2 17h20M8 17V8.5M16 17V8.5M12 17V7",
    "home": "M4 13l2.5-8h11L20 13v6H4zM4 13h5l1 2.5h4l1-2.5h5",
    "board": "M4 5h4v14H4zM10 5h4v9h-4zM16 5h4v6h-4z",
    "quota": "M4 18a9 9 0 1 1 16 0M12 14l4-5",
    "conversation": "M4 5h16v11H10l-4 4v-4H4z",
    "more": "M7 10l5 5 5-5",
    "branch": "M7 4v16M7 15c0-4 10-2 10-7M17 8V5",
}
TONES = {"approved": "good", "accepted": "warn", "rejected": "bad"}
CI_TONES = {"passed": "good", "pending": "busy", "failed": "bad", "failed_on_base": "warn", "overdue": "warn"}


class Screen(Struct, frozen=True):
    """`parts` are large and seldom change. Each is drawn and sent once, and goes where `data-part` names its key.

    Git is to be asked about the `surveys` afterwards. One that `ages` changes with the clock alone.
    """

    title: str
    body: Html
    parts: dict[str, Callable[[], Html]] = {}
    surveys: list[tuple[Project, list[TaskView]]] = []
    project: str = ""
    ages: bool = False


def address_of(project: Project, tab: str = "", **query: str | int) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"/p/{project.pair.id}" + f"/{tab}" * bool(tab) + f"?{given}" * bool(given)


def number_in(query: Query, name: str) -> int:
    word = query.get(name, "")
    return int(word) if word.isdecimal() and len(word) < 10 else 0


def icon(name: str) -> Html:
    return h("svg.icon", h("path", d=ICONS[name]), viewBox="0 0 24 24", aria_hidden="true")


def heading(project: Project, name: str, *more: Child) -> Html:
    return h("div.heading", h("h1", name, h("span.unseen", f" of {project.name}")), daemon(project), more)


def daemon(project: Project) -> Html:
    return pill("Daemon running", "good quiet") if project.running else pill("Daemon stopped", "quiet")


def pill(text: str, tone: str = "") -> Html:
    return h("span.pill", text[:1].upper() + text[1:], look=tone)


def tone_of(task: TaskView) -> str:
    if task.is_stopped:
        return "warn"
    return "busy" if task.running else "" if task.gone else TONES.get(task.state, "")


def standing(task: TaskView) -> Html:
    return pill(task_words.standing(task), tone_of(task))


def task_link(project: Project, task: TaskView, name: str | None = None) -> Html:
    return h("a", h("span.id", task.id), " ", task.title, href=address_of(project, task.id), id=name)


def pull_standing(pull: PullView) -> Html:
    return pill(pulls.standing(pull), CI_TONES.get(pull.ci or "", "") if pull.state == "open" else "")


def forge_link(label: str, url: str | None, look: str = "") -> Child:
    """The address is the forge's word, and could be a script."""
    is_web = url and url.startswith(("https://", "http://"))
    return is_web and h("a", f"{label} ", h("span", "↗", aria_hidden="true"), href=url, target="_blank", look=look)


def speaker(agent: str) -> Html:
    return h("b.speaker", speakers.name_of(agent), look=speakers.colour_of(agent))


def moment(at: float | None, form: str = "ago") -> Child:
    """The page writes it, by its own clock and zone: as `ago`, as the time `since`, or as a `clock`."""
    return at and h("time", data_at=round(at), data_form=form)


def dotted(*facts: Child) -> Html:
    return h("p.facts", ([h("span", fact), " "] for fact in facts if fact))


def command(line: str) -> Html:
    """For what only a terminal can do."""
    return h("div.command", h("code", line), h("button.quiet", "Copy", type="button", data_copy=line))


def form(project: Project, name: str, *children: Child, shown: str | None = None, look: str = "") -> Html:
    """Its `name` keeps it, with what was typed in it, from one drawing to the next."""
    return h("form", children, id=f"{project.pair.id}.{name}", data_pair=project.pair.id, data_shown=shown, look=look)


def button(label: str, do: str, target: str = "", *, look: str = "", uses: str = "", confirm: str = "") -> Html:
    """It sends the fields that it `uses`, after asking whether to `confirm`."""
    return h("button", label, look=look, data_do=do, data_target=target, data_uses=uses, data_confirm=confirm or None)


def field(label: str, name: str = "text", *, rows: int = 2, hint: str = "", text: str = "") -> Html:
    return h("textarea", f"\n{text}", name=name, rows=rows, aria_label=label, placeholder=hint or label)


def empty(title: str, *text: Child) -> Html:
    return h("div.empty", h("h2", title), h("p", text))
