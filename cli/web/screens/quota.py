"""Quota: each account's windows, and a way to pause it and to go on."""

import time

from bridge.core import inbox
from bridge.core.budget import queries
from bridge.core.state import title
from bridge.views import budget_text, forecast, quota_series, report, speakers, status
from bridge.views.dashboard import AgentView, chart_time
from bridge.views.quota_series import Series
from bridge.views.report import Pause
from cli.export import page
from cli.web.markup import Child, Html, h, inline
from cli.web.projects import Project
from cli.web.screens import parts
from cli.web.screens.parts import Query, Screen
from store.reader import Log


def draw(project: Project, query: Query) -> Screen:
    state, observer = project.state, project.observer
    now = chart_time(state, time.time())
    with Log(project.pair.log) as log:
        observer.read_quota(log, state)
        pauses = report.pauses(log, state, now - max(quota_series.LOOK_BACK.values()))
    windows = quota_series.all_series(state.ledger, observer.readings, now)
    found = forecast.of_open_tasks(state, now)
    opening, *outlook = forecast.lines(found, now) if found else [""]
    notes = budget_text.notes(state.ledger, now) if state.ledger.settings.enabled else [budget_text.DISABLED]
    body = h(
        "div.wide",
        parts.heading(project, "Quota"),
        (h("p.note", inline(note)) for note in notes),
        h(
            "div.stack",
            (account(project, a, windows, pauses, now) for a in project.agents if a.role == "member"),
            id="accounts",
        ),
        windows and h("p.hint", page.LEGEND),
        found
        and h(
            "section.card.forecast",
            h("h2.label", opening),
            h("ul", (h("li", line) for line in outlook)),
        ),
    )
    return Screen(f"Quota of {project.name}", body, ages=True)


def account(project: Project, agent: AgentView, windows: list[Series], pauses: list[Pause], now: float) -> Html:
    ledger, own = project.state.ledger, [each for each in windows if each.agent == agent.account]
    known = agent.account in ledger.sides
    source = budget_text.provenance(ledger, agent.account, now) if known else "unknown"
    holds = (hold.id for hold in inbox.find(project.state.holds, "pause", agent.name))
    hold, is_spent = next(holds, ""), known and queries.is_paused(ledger, agent.account, now)
    word = "paused" if hold else "waits for quota" if is_spent else "held up"
    standing = status.is_paused(project.state, agent.name) and parts.pill(word, "warn")
    return parts.form(
        project,
        f"account.{agent.name}",
        h(
            "div.split",
            h("div.standing", h("h2", parts.speaker(agent.name)), standing),
            h("div.actions", control(agent, hold), is_spent and override()),
        ),
        h("p.hint", f"Quota {source}"),
        known and (h("p.caution", text) for text in budget_text.warnings(ledger, agent.account, now)),
        own and h("div.charts", (chart(each, pauses) for each in own)),
        look=f"card account {speakers.colour_of(agent.name)}",
    )


def control(agent: AgentView, hold: str) -> Html:
    if hold:
        return parts.button(f"Continue {title(agent.name)}", "continue", hold, look="primary")
    return parts.button(f"Pause {title(agent.name)}", "pause", agent.name)


def override() -> Child:
    question = "Open the budget's gates for an hour? Every agent may then work up to its provider's own limit."
    return parts.button("Go on for an hour", "override", confirm=question)


def chart(series: Series, pauses: list[Pause]) -> Html:
    used, *outlook = page.caption(series)
    figure = h("p.figure", h("b", used.split()[0]), " used") if series.reset else h("p.figure", "No fresh reading")
    plot = h(
        "svg",
        Html(page.plot(series, pauses, present="now")),
        viewBox=page.VIEW_BOX,
        role="img",
        aria_label=f"{series.label}: {used}",
    )
    return h(
        "figure",
        h("figcaption", h("h3.label", f"{series.label} window".capitalize()), figure, parts.dotted(*outlook)),
        plot,
    )
