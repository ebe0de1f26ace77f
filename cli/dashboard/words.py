"""How the agents, the conversation and the inbox read on the dashboard."""

import re
import time

from textual.content import Content

from bridge.core.budget.units import span
from bridge.core.inbox_kinds import Verb
from bridge.views import speakers
from bridge.views.dashboard import AgentView, Scene
from bridge.views.history import MessageView
from bridge.views.inbox import EntryView
from bridge.views.search_text import excerpt
from cli.terminal.output import clock, one_line, safe
from protocol.visible import clip

GOOD, WARN, BAD, BUSY, DIM = "$text-success", "$text-warning", "$text-error", "$text-primary", "$dim"
STYLES = {
    **dict.fromkeys(("delivered", "approved", "passed"), GOOD),
    **dict.fromkeys(("busy", "sent", "running", "planning", "building", "checking", "reviewing", "merging"), BUSY),
    **dict.fromkeys(("accepted", "queued", "held", "waiting", "paused", "parked"), WARN),
    **dict.fromkeys(("rejected", "failed", "timeout", "unavailable", "down"), BAD),
}
SPEAKERS = {"claude": "bold $claude", "codex": "bold $codex", "guest": "bold $other", "human": "bold", "bridge": DIM}
# The bridge's own messages say what they are about at once, and then give instructions.
NOTICE_CHARACTERS = 64
# More than a line of the inbox has room for.
ENTRY_CHARACTERS = 600
ENTRY_KEYS: dict[Verb, str] = {"approve": "a approve", "deny": "d deny", "answer": "r reply", "continue": "c continue"}
LIVE_KEYS = "b board, s send, p pause, c continue, x cancel, / search, t time travel, o pair, enter open, l light/dark"
TRAVEL_KEYS = "←→ event, [] message, g go to time, t present, / search, enter open"
HELP = {
    "tab ↑ ↓": "move between the lists, and in one",
    "enter": "open an entry in full; a task shows its files and its diff",
    "b": "the board of all tasks, or the conversation again",
    "s": "send a message; tab chooses the agent",
    "p": "pause an agent's mail",
    "c": "continue: lift the chosen hold",
    "a  d": "approve or deny the chosen permission request or plan",
    "r": "reply to the chosen question, last words or plan",
    "x": "cancel the chosen message or task",
    "/": "search the conversation; esc shows it all again",
    "t": "travel to the chosen message, or to the present",
    "← →": "one event back or on",
    "[  ]": "one message back or on",
    "g": "go to a time, such as 2h or 2026-03-01T22:00",
    "o": "switch to another pair",
    "l": "light or dark",
    "q": "quit; the pair goes on",
}


def state(word: str) -> tuple[str, str]:
    return word, STYLES.get(word, DIM)


def speaker(name: str) -> tuple[str, str]:
    return speakers.name_of(name), SPEAKERS[speakers.colour_of(name)]


def top_line(scene: Scene) -> Content:
    pair = (f"{one_line(scene.pair.cwd.rpartition('/')[2])} · {scene.pair.name}", "bold")
    if scene.focus.through is not None:
        then = time.strftime("%a %d %b %H:%M:%S", time.localtime(scene.now))
        place = f"  event {scene.seq:,} of {scene.last_seq:,}  {scene.last_type}  "
        return Content.assemble((f"◀ {then}", "bold"), place, pair)
    daemon = ("● live", GOOD) if scene.running else ("○ daemon down, showing the log", WARN)
    if not scene.seq:
        daemon = (f"○ nothing yet: `{scene.pair.command('up')}` starts the pair", WARN)
    done, total = len(scene.board.groups.get("approved", ())), len(scene.board.tasks)
    tasks = f"  {done} of {total} tasks approved" if total else ""
    calm = "  nothing waits for you" if scene.seq and not scene.inbox else ""
    return Content.assemble(pair, "  ", daemon, (tasks, DIM), (calm, DIM))


def keys(travelling: bool, width: int) -> Content:
    """As many as fit, and always the way to the rest."""
    shown, always = (TRAVEL_KEYS if travelling else LIVE_KEYS).split(", "), ["? help", "q quit"]
    while shown and len("  ".join(shown + always)) > width:
        shown.pop()
    parts = (key.partition(" ") for key in shown + always)
    return Content("  ").join(Content.assemble((key, f"bold {BUSY}"), f" {word}") for key, _, word in parts)


def help_page() -> Content:
    return Content("\n").join(Content.assemble((f"{key:9}", f"bold {BUSY}"), text) for key, text in HELP.items())


def doing(agent: AgentView, now: float) -> Content:
    lasted = f" {span(now - agent.since)}" if agent.since else ""
    detail = f" · {agent.detail}" if agent.detail else ""
    return Content.assemble(speaker(agent.name), " ", state(agent.state), lasted, detail)


def backlog(agent: AgentView) -> Content:
    parts = [Content.styled("UNATTENDED", f"bold {BAD}")] if agent.unattended else []
    return Content(" · ").join([*parts, Content(f"{agent.queued} queued")] if agent.queued else parts)


def others(agents: list[AgentView], now: float) -> Content:
    """The members that have no pane of their own."""
    parts = [Content(" · ").join(filter(None, (doing(agent, now), backlog(agent)))) for agent in agents]
    return Content("   ").join(parts)


def when(at: float) -> str:
    """Shorter than `clock` for last night, which is what a morning's screen is full of."""
    moment = time.localtime(at)
    this_week = moment[:3] != time.localtime()[:3] and 0 < time.time() - at < 6 * 86400
    return time.strftime("%a %H:%M", moment) if this_week else clock(at)


def envelope(entry: MessageView) -> Content:
    sender = (f"{when(entry.at)} ", DIM), speaker(entry.sender)
    if entry.is_aside:
        return Content.assemble(*sender, (" said", DIM))
    reason = f" {one_line(entry.reason)}" if entry.reason else ""
    return Content.assemble(*sender, (" → ", DIM), speaker(entry.to), " ", state(entry.state), (reason, DIM))


def message(entry: MessageView, query: str, characters: int) -> Content:
    quiet = entry.sender == "bridge" or entry.urgency != "waking"
    if entry.sender == "bridge" and not query:
        characters = NOTICE_CHARACTERS
    text = Content.styled(one_line(excerpt(entry.text, query, characters)), DIM if quiet else "")
    for word in query.split():
        text = text.highlight_regex(f"(?i){re.escape(safe(word))}", style="reverse")
    return Content.assemble(envelope(entry), "\n", text)


def message_page(entry: MessageView) -> Content:
    return Content.assemble(envelope(entry), "\n\n", safe(entry.text))


def minutes(since: float | None, now: float) -> str:
    """A time that changes too seldom to keep a long list redrawing."""
    whole = max(now - since, 0) // 60 * 60 if since else 0
    return f"{span(whole)} " if whole else ""


def inbox_row(entry: EntryView, now: float) -> Content:
    text = one_line(f"{clip(entry.text, ENTRY_CHARACTERS)} {entry.consequence}")
    task = f"on {entry.task} " if entry.task else ""
    return Content.assemble((f"{entry.name} ", f"bold {WARN}"), (task + minutes(entry.since, now), DIM), text)


def entry_page(entry: EntryView) -> Content:
    text = "\n\n".join(filter(None, (entry.text, entry.consequence)))
    return Content.assemble(safe(text), "\n\n", (safe("\nor ".join([entry.command, *entry.other_commands])), DIM))


def entry_keys(entry: EntryView | None) -> Content:
    if entry is None:
        return Content()
    return Content(" · ".join(key for verb, key in ENTRY_KEYS.items() if entry.action(verb)) or one_line(entry.command))
