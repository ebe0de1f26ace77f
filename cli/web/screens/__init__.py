"""From an address to its screen, inside the frame that all share."""

import logging
import re
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl

from msgspec.structs import replace

from cli.web.markup import Html, h, inline
from cli.web.projects import Project
from cli.web.screens import board, conversation, home, quota, task
from cli.web.screens.parts import Query, Screen, address_of, icon
from protocol.errors import Refused

TABS: dict[str, tuple[str, Callable[[Project, Query], Screen]]] = {
    "": ("Board", board.draw),
    "quota": ("Quota", quota.draw),
    "conversation": ("Conversation", conversation.draw),
}

logger = logging.getLogger(__name__)


def draw(address: str, projects: list[Project], last: str) -> Screen:
    """On Home, the tabs lead to the project that was shown `last`."""
    path, _, query = address.partition("?")
    named = re.fullmatch(r"/p/([^/]+)/?([^/]*)", path)
    by_id, tab = {project.pair.id: project for project in projects}, named[2] if named else None
    project = by_id.get(named[1] if named else last)
    try:
        screen = route(path, dict(parse_qsl(query)), projects, project if named else None, tab or "")
    except (Refused, OSError) as error:
        screen = trouble("This cannot be shown", str(error))
    except Exception as error:  # The other screens, and what waits for the person, must stay within reach.
        logger.exception("Drawing %r failed", address)
        screen = trouble("This cannot be shown", f"abg web failed ({error!r}): its terminal says more.")
    project = project or next(iter(projects), None)
    waiting = sum(len(each.inbox) for each in projects)
    main = h("main", screen.body, id=f"screen{path}".replace("/", "-"), tabindex="-1")
    return replace(
        screen,
        title=f"{f'({waiting}) ' * bool(waiting)}{screen.title} · AgentBridge",
        body=h("div.frame", h("header.side", frame(projects, project, tab, waiting), id="side"), main),
        project=project.pair.id if project else "",
    )


def route(path: str, query: Query, projects: list[Project], project: Project | None, tab: str) -> Screen:
    if path == "/":
        return home.draw(projects, query)
    if project is None:
        return trouble("Nothing is here", "No project or screen has this address.")
    if project.trouble:
        return trouble(f"The log of {project.name} cannot be read", project.trouble)
    return TABS[tab][1](project, query) if tab in TABS else task.draw(project, tab, query)


def trouble(title: str, text: str) -> Screen:
    return Screen(title, h("div.empty", h("h1", title), h("p", inline(text)), h("a.button", "Go home", href="/")))


def frame(projects: list[Project], project: Project | None, tab: str | None, waiting: int) -> Iterator[Html]:
    """`tab` is None on Home. A task belongs to the board."""
    yield h("a.brand", icon("brand"), "AgentBridge", href="/", id="brand")
    current = tab if tab in TABS or tab is None else ""
    if project:
        choices = (
            h("a", h("span", each.name), h("small", each.pair.cwd), href=address_of(each, current or ""))
            for each in projects
        )
        label = h("summary", h("span.unseen", "Project: "), h("span", project.name), icon("more"))
        yield h("details.switch", label, h("div.menu", choices), id="switch")
    count = waiting and h("span.count", str(waiting), h("span.unseen", " waiting"))
    tabs = [h("a", icon("home"), h("span", "Home"), count, href="/", aria_current=current is None and "page")]
    for name, (word, _) in TABS.items() if project else ():
        assert project
        link = address_of(project, name)
        tabs.append(h("a", icon(name or "board"), h("span", word), href=link, aria_current=current == name and "page"))
    yield h("nav.tabs", tabs, aria_label="Screens", id="tabs")
