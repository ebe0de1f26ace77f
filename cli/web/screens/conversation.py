"""The conversation, with search, and a way to write to an agent."""

import re

from bridge.core.state import BRIDGE, HUMAN, title
from bridge.views import history, speakers
from bridge.views.dashboard import PAGE_MESSAGES, SHOWN_CHARACTERS
from bridge.views.history import MessageView
from bridge.views.search_text import excerpt
from cli.web.markup import Child, Html, h, inline, prose
from cli.web.projects import Project
from cli.web.screens import parts
from cli.web.screens.parts import Query, Screen, address_of
from protocol.visible import clip, one_line
from store.reader import Log

# Further back, a search is the better way.
MOST_MESSAGES = 20 * PAGE_MESSAGES
TONES = {"queued": "warn", "held": "warn", "failed": "bad", "sent": "busy"}
# The bridge's own messages say what they are about at once, and then give instructions.
NOTICE_CHARACTERS = 90


def draw(project: Project, query: Query) -> Screen:
    words, task = query.get("q", "").strip(), query.get("task", "")
    count = min(parts.number_in(query, "count") or PAGE_MESSAGES, MOST_MESSAGES)
    with Log(project.pair.log) as log:
        messages = list(history.history(log, project.state, count, history.MessageFilter(log, words, task=task)))
    earlier = address_of(project, "conversation", q=words, task=task, count=count + PAGE_MESSAGES)
    search = h("input", type="search", name="q", value=words, placeholder="Search", aria_label="Search the messages")
    narrowed = " ".join(filter(None, [words and f"with “{words}”", task and f"of {task}"]))
    everything = h("a", "Show all", href=address_of(project, "conversation"))
    top = parts.heading(project, "Conversation", h("form.search", search, role="search", id="search"))
    body = h(
        "div.column.talk",
        h("div.top", top, narrowed and h("p.hint", f"Messages {narrowed}. ", everything), id="top"),
        len(messages) == count < MOST_MESSAGES
        and h("a.all", "Earlier messages", href=earlier, id="earlier", data_stay=True),
        h("ol.messages", (message(each, words) for each in messages), id="messages", data_tail=True),
        not messages
        and parts.empty(
            "No message matches" if narrowed else "No messages yet", "Write to an agent below." * (not narrowed)
        ),
        composer(project),
    )
    return Screen(f"Conversation of {project.name}", body)


def message(said: MessageView, words: str) -> Html:
    text = excerpt(said.text, words, SHOWN_CHARACTERS)
    who = [
        parts.speaker(said.sender),
        " said" if said.is_aside else f" to {'you' if said.to == HUMAN else title(said.to)}",
    ]
    state = said.state not in ("delivered", "filtered") and parts.pill(said.state, TONES.get(said.state, ""))
    body = marked(text, words) if words else prose(text)
    if said.sender == BRIDGE and not words and len(text) > NOTICE_CHARACTERS:
        body = h("details", h("summary", clip(one_line(text), NOTICE_CHARACTERS)), body)
    return h(
        "li",
        h("div.standing", parts.dotted(who, parts.moment(said.at, "clock"), said.reason), state),
        body,
        len(said.text) > SHOWN_CHARACTERS and h("p.hint", inline("This is a part of it. `abg history` has all.")),
        id=f"message.{said.id}",
        look=speakers.colour_of(said.sender),
    )


def marked(text: str, words: str) -> Html:
    pieces = re.split(f"({'|'.join(map(re.escape, words.split()))})", text, flags=re.IGNORECASE)
    return h("div.prose", h("p", (h("mark", piece) if at % 2 else piece for at, piece in enumerate(pieces))))


def composer(project: Project) -> Child:
    members = (h("option", f"To {title(a.name)}", value=a.name) for a in project.agents if a.role == "member")
    return parts.form(
        project,
        "send",
        parts.field("Your message", rows=1),
        h("select", members, name="target", aria_label="Recipient"),
        parts.button("Send", "send", look="primary", uses="text! target"),
        look="card composer",
    )
