"""What waits for the person, for a terminal. `status`, `inbox`, `report` and a run all print it this way."""

import time

from bridge.core.state import title
from bridge.views.inbox import EntryView
from cli.terminal import layout, output

HEADING = "Waiting for you"
# A summary shows this many entries, and this much of a long one. `abg inbox` shows everything.
BRIEF_ENTRIES, BRIEF_LINES = 10, 6


def heading(entry: EntryView) -> str:
    asker = f" from {title(entry.agent)}" if entry.agent and entry.traits.asks else ""
    return entry.name + asker + (f" on {entry.task}" if entry.id and entry.task else "")


def body(entry: EntryView, most: int | None) -> list[str]:
    """A command, a diff or an agent's words keep their white space. What is cut is not offered for approval."""
    first, _, rest = entry.text.partition("\n")
    shown = [output.safe(first)] if entry.kind == "permission" else layout.wrap(first, margin=4)
    quoted = layout.quoted(rest) if rest.strip() else []
    advice = [f"$ {entry.command}", *(f"  or {other}" for other in entry.other_commands)]
    if most is not None and len(quoted) > 2 * most + 1 and entry.traits.quotes_output:
        quoted[: -2 * most] = [f"({len(quoted) - 2 * most} lines before: `abg inbox` has them)"]
    elif most is not None and len(quoted) > most + 1 and not entry.traits.quotes_output:
        quoted[most:] = [f"({len(quoted) - most} more lines: `abg inbox` has them)"]
        advice = ["$ abg inbox"] if entry.action("approve") else advice
    consequence = layout.wrap(entry.consequence, margin=4) if entry.blocks else []
    return [f"  {line}" for line in (*shown, *quoted, *consequence, *advice)]


def lines(entry: EntryView, most: int | None = BRIEF_LINES) -> list[str]:
    return [f"{heading(entry)}, for {output.span(time.time() - entry.since)}", *body(entry, most)]


def section(entries: list[EntryView]) -> list[str]:
    shown = [line for entry in entries[:BRIEF_ENTRIES] for line in lines(entry)]
    return layout.section(HEADING, shown + layout.more(len(entries[BRIEF_ENTRIES:]), "abg inbox"))
