"""What waits for the person, for a terminal. `status`, `inbox`, `report` and a run all print it this way."""

import time

from bridge.core.state import title
from bridge.views.attention import Entry
from bridge.views.phrases import listed, spaced
from cli.terminal import layout, output

HEADING = "Waiting for you"
# A summary shows this many entries, and this much of a long one. `abg inbox` shows everything.
BRIEF_ENTRIES, BRIEF_LINES = 10, 6


def heading(entry: Entry) -> str:
    asks = entry["agent"] and entry["kind"] in ("question", "input", "permission")
    words = [entry["id"] != entry["kind"] and entry["id"], spaced(entry["kind"])]
    words += [asks and f"from {title(entry['agent'])}", entry["id"] and entry["task"] and f"on {entry['task']}"]
    return f"{' '.join(filter(None, words))}, for {output.span(time.time() - entry['since'])}"


def consequence(entry: Entry) -> str:
    return f"It holds up {listed(entry['blocks'])}." if entry["blocks"] else ""


def body(entry: Entry, margin: int, most: int | None = None) -> list[str]:
    """A command, a diff or an agent's words keep their white space."""
    first, _, rest = entry["text"].partition("\n")
    lines = [output.safe(first)] if entry["kind"] == "permission" else layout.wrap(first, margin=margin)
    quoted = layout.quoted(rest) if rest.strip() else []
    if most is not None and len(quoted) > most + 1:
        quoted[most:] = [f"({len(quoted) - most} more lines: `abg inbox` has them)"]
    lines += quoted
    if entry["blocks"]:
        lines += layout.wrap(consequence(entry), margin=margin)
    return [*lines, f"$ {entry['command']}", *(f"  or {other}" for other in entry["otherCommands"])]


def lines(entry: Entry, most: int | None = BRIEF_LINES) -> list[str]:
    return [heading(entry), *(f"  {line}" for line in body(entry, 4, most))]


def section(entries: list[Entry]) -> list[str]:
    shown = [line for entry in entries[:BRIEF_ENTRIES] for line in lines(entry)]
    if len(entries) > BRIEF_ENTRIES:
        shown.append(f"and {len(entries) - BRIEF_ENTRIES} more: `abg inbox` has them all")
    return layout.section(HEADING, shown)
