"""Shows the demo as it happens. Every indented line is read from the log."""

import textwrap

from rich.console import Console
from rich.text import Text

from cli.output import one_line
from protocol.events import files, process, resumes, tasks
from protocol.events.mail import MessageQueued
from store.reader import Log

NAMES = {"claude": "Claude", "codex": "Codex", "bridge": "bridge", "human": "person"}
COLOURS = {"claude": "dark_orange", "codex": "cyan"}


class Narrator:
    def __init__(self, log: Log) -> None:
        self.log, self.seq = log, log.last_seq
        self.console = Console(highlight=False, markup=False)

    def narrate(self, text: str) -> None:
        self.show()
        self.console.print(f"\n{text}", style="bold")

    def show(self) -> None:
        for record in self.log.read(self.seq):
            self.seq = record.seq
            if told := tell(record.event):
                who, text = told
                words = textwrap.shorten(one_line(text), max(self.console.width - 21, 40), placeholder="…")
                self.console.print(Text.assemble((f"  {who:<17} ", COLOURS.get(who.split()[0].lower(), "dim")), words))


def tell(event: object) -> tuple[str, str] | None:
    match event:
        case MessageQueued():
            return f"{NAMES[event.sender]} → {NAMES[event.to]}", event.text
        case tasks.TaskReported():
            return f"{NAMES[event.agent]} reports", event.summary
        case files.CheckFinished():
            return "check", f"{event.label} {event.outcome}"
        case tasks.VerdictGiven():
            detail = " ".join(finding.text for finding in event.findings) or event.summary
            return f"{NAMES[event.reviewer]} reviews", f"{event.verdict.replace('_', ' ')}: {detail}"
        case resumes.PauseBegan():
            return "budget", event.reason
        case process.DaemonStarted():
            return "daemon", "started again, from the log"
    return None
