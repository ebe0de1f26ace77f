"""An entry of the inbox, whole, with a way to settle it. Its verbs and traits decide, so a new kind needs no code."""

import time
from collections.abc import Iterator

from bridge.core.actions import Action
from bridge.core.admission.joining import going_on
from bridge.views.inbox import EntryView, in_full
from bridge.views.phrases import counted, spaced
from cli.web.markup import Child, Html, h, inline, prose
from cli.web.projects import Project
from cli.web.screens import parts
from cli.web.screens.parts import address_of
from protocol.text import digest_of

LABELS = {
    "answer": "Send answer",
    "approve": "Approve",
    "deny": "Deny",
    "continue": "Continue",
    "accept": "Accept as it is",
    "cancel": "Cancel task",
    "start": "Start the daemon",
}
USES = {"answer": "text!", "deny": "text", "approve": "plan"}  # With a mark, it must not be empty.
CONFIRM = {
    "accept": "Accept {} as it is? That is recorded as your word, never as a review.",
    "cancel": "Cancel {}? Its files stay as they are.",
}
# The page has these itself.
LEADS = {"budget": ("See the quota", "quota")}


def card(project: Project, entry: EntryView, *, in_place: bool = False, chosen: bool = False) -> Html:
    """`in_place` is on its own task's page, which need not be named again."""
    task, agent = project.task(entry.task), project.state.agents.get(entry.agent or "")
    plan = task.plan if task and entry.action("edit") else None
    about = task and not in_place and parts.task_link(project, task)
    source = parts.dotted(
        not in_place and project.name, agent and parts.speaker(agent.member), parts.moment(entry.since)
    )
    # What is approved as it stands is shown letter for letter.
    is_exact = entry.traits.quotes_output or (entry.action("approve") and not plan)
    return parts.form(
        project,
        f"entry.{entry.id or digest_of(entry.command)}",
        h("header", h("h2.kind", spaced(entry.kind).capitalize()), source),
        about and h("p.about", about),
        h("pre", entry.text) if is_exact else prose(in_full(entry, plan)),
        entry.consequence and h("p.consequence", entry.consequence),
        plan and h("details.edit", h("summary", "Edit the plan"), parts.field("Your plan", "plan", text=plan.text)),
        words_for(entry),
        h("div.actions", buttons(project, entry)),
        in_a_terminal(project, entry),
        shown=entry.revision,
        look="card entry" + " chosen" * chosen,
    )


def words_for(entry: EntryView) -> Child:
    if entry.action("answer"):
        return parts.field("What should change?" if entry.action("edit") else "Your answer")
    return entry.action("deny") and entry.traits.asks and parts.field("If you deny it, say why (optional)", rows=1)


def buttons(project: Project, entry: EntryView) -> Iterator[Html]:
    for action in entry.actions:
        look = "primary" if action is entry.actions[0] else ""
        if action.verb in LEADS:
            yield h("a.button", LEADS[action.verb][0], href=address_of(project, LEADS[action.verb][1]))
        elif action.verb == "run":
            yield from go_on(project, (action.id, *action.more), look)
        elif action.verb in LABELS:
            label, uses, confirm = label_of(entry, action), USES.get(action.verb, ""), question_before(entry, action)
            yield parts.button(label, action.verb, action.id, look=look, uses=uses, confirm=confirm)


def go_on(project: Project, tasks: tuple[str, ...], look: str) -> Iterator[Html]:
    """With the limits that its run had. Only the person's own word lifts a deadline."""
    order, target = going_on(project.state, tasks), " ".join(tasks)
    if is_late := 0 < order.until <= time.time():
        question = "The run's deadline has passed. Go on with none, until all its tasks have ended?"
        yield parts.button("Go on", "overrun", target, look=look, confirm=question)
    else:
        yield parts.button("Go on", "run", target, look=look)
    deadline = order.until and ("With no deadline" if is_late else ["Until ", parts.moment(order.until, "clock")])
    yield parts.dotted(deadline, order.jobs and f"{counted(order.jobs, 'task')} at a time")


def label_of(entry: EntryView, action: Action) -> str:
    traits = entry.traits
    if action.verb == "continue" and not (traits.stops or traits.fault or traits.retried):
        return "Dismiss"
    return "Ask for changes" if action.verb == "answer" and entry.action("edit") else LABELS[action.verb]


def question_before(entry: EntryView, action: Action) -> str:
    if action.verb == "deny" and entry.traits.stops == "task":
        return f"Deny this? That cancels {entry.task}."
    return CONFIRM.get(action.verb, "").format(action.id)


def in_a_terminal(project: Project, entry: EntryView) -> Child:
    spelt = zip(entry.actions, [entry.command, *entry.other_commands], strict=True)
    lines = [line for action, line in spelt if action.verb not in (*LABELS, *LEADS, "edit", "run")]
    return lines and [h("p.hint", inline(f"In a terminal, in `{project.pair.cwd}`:")), map(parts.command, lines)]
