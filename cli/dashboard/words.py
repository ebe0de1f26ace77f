"""How each thing on the dashboard reads."""

import re
import time
from typing import Any

from textual.content import Content

from bridge.core.budget.units import span
from bridge.core.state import title
from bridge.views.dashboard import Doing, Scene
from bridge.views.search_text import excerpt
from bridge.views.task_words import verdict_lines
from cli.output import clock, one_line, safe

Entry = dict[str, Any]

GOOD, WARN, BAD, BUSY, DIM = "$text-success", "$text-warning", "$text-error", "$text-primary", "$dim"
STYLES = {
    "delivered": GOOD, "approved": GOOD, "passed": GOOD,
    "busy": BUSY, "sent": BUSY, "building": BUSY, "checking": BUSY, "reviewing": BUSY, "running": BUSY,
    "queued": WARN, "held": WARN, "waiting": WARN, "paused": WARN, "parked": WARN,
    "failed": BAD, "timeout": BAD, "unavailable": BAD, "down": BAD,
}  # fmt: skip
SPEAKERS = {"claude": "bold $claude", "codex": "bold $codex", "human": "bold", "bridge": DIM}
MARKS = {True: ("✓", GOOD), False: ("✗", BAD), None: ("·", DIM)}
# The first task's criteria get a line each, up to this many. Otherwise they are a row of marks.
LISTED_CRITERIA = 12
# The bridge's own messages say what they are about at once, and then give instructions.
NOTICE_CHARACTERS = 64
LIVE_KEYS = (
    "s send", "p pause", "c continue", "x cancel", "/ search", "t time travel", "o pair", "enter open", "l light/dark",
)  # fmt: skip
TRAVEL_KEYS = ("←→ event", "[] message", "g go to time", "t present", "/ search", "enter open")
HELP = {
    "tab ↑ ↓": "move between the lists, and in one",
    "enter": "open an entry in full",
    "s": "send a message; tab chooses the agent",
    "p": "pause an agent's mail",
    "c": "continue: lift the chosen hold",
    "a  d": "approve or deny the chosen permission request",
    "r": "reply to the chosen question",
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
    return "You" if name == "human" else title(name), SPEAKERS.get(name, "bold")


def top_line(scene: Scene) -> Content:
    pair = (f"{one_line(scene.pair.cwd.rpartition('/')[2])} · {scene.pair.name}", "bold")
    if scene.focus.through is not None:
        then = time.strftime("%a %d %b %H:%M:%S", time.localtime(scene.now))
        place = f"  event {scene.seq:,} of {scene.last_seq:,}  {scene.last_type}  "
        return Content.assemble((f"◀ {then}", "bold"), place, pair)
    daemon = ("● live", GOOD) if scene.running else ("○ daemon down, showing the log", WARN)
    if not scene.seq:
        daemon = (f"○ nothing yet: `{scene.pair.command('up')}` starts the pair", WARN)
    done = sum(task["outcome"] == "approved" for task in scene.tasks)
    tasks = f"  {done} of {len(scene.tasks)} tasks approved" if scene.tasks else ""
    calm = "  nothing waits for you" if scene.seq and not scene.attention else ""
    return Content.assemble(pair, "  ", daemon, (tasks, DIM), (calm, DIM))


def keys(travelling: bool, width: int) -> Content:
    """As many as fit, and always the way to the rest."""
    shown, always = list(TRAVEL_KEYS if travelling else LIVE_KEYS), ["? help", "q quit"]
    while shown and len("  ".join(shown + always)) > width:
        shown.pop()
    parts = (key.partition(" ") for key in shown + always)
    return Content("  ").join(Content.assemble((key, f"bold {BUSY}"), f" {word}") for key, _, word in parts)


def help_page() -> Content:
    return Content("\n").join(Content.assemble((f"{key:9}", f"bold {BUSY}"), text) for key, text in HELP.items())


def doing(agent: Doing, now: float) -> Content:
    lasted = f" {span(now - agent.since)}" if agent.since else ""
    detail = f" · {agent.detail}" if agent.detail else ""
    return Content.assemble(speaker(agent.agent), " ", state(agent.activity), lasted, detail)


def backlog(agent: Doing) -> Content:
    parts = [Content.styled("UNATTENDED", f"bold {BAD}")] * agent.unattended
    return Content(" · ").join(parts + [Content(f"{agent.queued} queued")] * bool(agent.queued))


def when(at: float) -> str:
    """Shorter than `clock` for last night, which is what a morning's screen is full of."""
    moment = time.localtime(at)
    this_week = moment[:3] != time.localtime()[:3] and 0 < time.time() - at < 6 * 86400
    return time.strftime("%a %H:%M", moment) if this_week else clock(at)


def envelope(entry: Entry) -> Content:
    reason = f" {one_line(entry['reason'])}" if entry["reason"] else ""
    return Content.assemble(
        (f"{when(entry['at'])} ", DIM), speaker(entry["from"]), (" → ", DIM), speaker(entry["to"]), " ",
        state(entry["state"]), (reason, DIM),
    )  # fmt: skip


def message(entry: Entry, query: str, characters: int) -> Content:
    quiet = entry["from"] == "bridge" or entry["urgency"] != "waking"
    if entry["from"] == "bridge" and not query:
        characters = NOTICE_CHARACTERS
    text = Content.styled(one_line(excerpt(entry["text"], query, characters)), DIM if quiet else "")
    for word in query.split():
        text = text.highlight_regex(f"(?i){re.escape(safe(word))}", style="reverse")
    return Content.assemble(envelope(entry), "\n", text)


def message_page(entry: Entry) -> Content:
    return Content.assemble(envelope(entry), "\n\n", safe(entry["text"]))


def concern(entry: Entry, now: float) -> Content:
    age = max(now - entry["since"], 0) // 60 * 60
    lead = (f"{entry['id']} {entry['kind'].replace('_', ' ')} ", f"bold {WARN}")
    return Content.assemble(lead, (f"{span(age)} " if age else "", DIM), one_line(entry["text"]))


def concern_page(entry: Entry) -> Content:
    return Content.assemble(safe(entry["text"]), "\n\n", (safe(entry["command"]), DIM))


def concern_keys(entry: Entry | None) -> Content:
    command = entry["command"] if entry else ""
    hints = {" approve ": "a approve · d deny", " answer ": "r reply", " continue ": "c continue"}
    return Content(next((hint for verb, hint in hints.items() if verb in command), one_line(command)))


def task_heading(task: Entry, marks: Content | str = "") -> Content:
    actor = task["reviewer" if task["state"] == "reviewing" else "builder"]
    details = filter(None, [task["round"] and f"round {task['round']}", actor and title(actor)])
    return Content.assemble(
        (f"{task['id']} {one_line(task['title'])}", "bold"), "\n",
        state("parked" if task["parked"] else task["state"]), marks, ("".join(f" · {d}" for d in details), DIM),
    )  # fmt: skip


def criterion(entry: Entry) -> Content:
    return Content.assemble(MARKS[entry["passed"]], (f" {one_line(entry['id'])} ", DIM), one_line(entry["text"]))


def checks(task: Entry) -> list[Content]:
    latest = {run["label"]: run["outcome"] for run in task["checkRuns"]}
    return [Content.assemble((f"check {one_line(label)} ", DIM), state(outcome)) for label, outcome in latest.items()]


def task(entry: Entry, brief: bool) -> Content:
    criteria = entry["criteria"]
    if brief or len(criteria) > LISTED_CRITERIA:
        return task_heading(entry, Content.assemble(" ", *(MARKS[each["passed"]] for each in criteria)))
    return Content("\n").join([task_heading(entry), *map(criterion, criteria), *checks(entry)])


def task_page(entry: Entry) -> Content:
    lines = [task_heading(entry), Content(), *map(criterion, entry["criteria"]), *checks(entry)]
    for verdict in entry["verdicts"]:
        heading = f"\nRound {verdict['round']}, {title(verdict['reviewer'])}: {verdict['verdict'].replace('_', ' ')}"
        lines += [Content.styled(heading, "bold"), *(Content(safe(line)) for line in verdict_lines(verdict))]
    return Content("\n").join(lines)
