"""Shows the demo as it happens. Every indented line is read from the log."""

import textwrap

from rich.console import Console
from rich.text import Text

from bridge.core.pair import AGENTS
from bridge.core.state import title
from cli.terminal.output import one_line
from protocol.events import files, process, resumes, tasks
from protocol.events.attention import AttentionRaised
from store.reader import Log

COLOURS = {"t1": "cyan", "t2": "dark_orange", "t3": "magenta", "t4": "green"}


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
            if text := of_an_agent(record.event) or of_the_bridge(record.event):
                task = getattr(record.event, "task", "")
                words = textwrap.shorten(one_line(text), max(self.console.width - 7, 40), placeholder="…")
                self.console.print(Text.assemble((f"  {task:<3} ", COLOURS.get(task, "dim")), words))


def of_an_agent(event: object) -> str:
    match event:
        case tasks.TaskStarted():
            return f"{title(event.builder)} builds it, in a worktree of its own"
        case tasks.TaskReported():
            return f"{title(event.agent)} reports: {event.summary}"
        case tasks.VerdictGiven(verdict="approved"):
            return f"{title(event.reviewer)} reviews it, and approves"
        case tasks.VerdictGiven():
            return f"{title(event.reviewer)} asks for changes: {' '.join(finding.text for finding in event.findings)}"
        case tasks.TaskPassed():
            return f"{title(event.builder)} takes it over"
        case AttentionRaised():
            return f"for you: {event.text}"
    return ""


def of_the_bridge(event: object) -> str:
    match event:
        case files.CheckFinished(purpose="proof"):
            return f"check {event.label} {event.outcome}"
        case files.MergeFailed():
            return f"conflict in {', '.join(event.conflicts)}: back to its builder, on top of what is merged"
        case tasks.TaskEnded():
            return f"merged into {event.branch} as {event.commit[:7]}, after its check passed there too"
        case resumes.PauseBegan() if event.agent in AGENTS:
            return event.reason
        case process.DaemonStarted():
            return "the daemon has started again, from its log"
    return ""
