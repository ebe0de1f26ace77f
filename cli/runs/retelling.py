"""What happens on a server, told once each, however often the link is lost."""

import os
import sys
from collections.abc import Callable

from bridge.core.evolve import evolve
from bridge.core.state import State
from bridge.fleet.ssh import LINE_BEGINS, bookmark
from bridge.runtime.replay import replay
from cli.runs.narration import narrate
from cli.terminal import output
from protocol.events.process import DaemonStarted
from store.pairs import Pair, digest
from store.reader import END, Log


class Retelling:
    """`seen` are home's bookmarks. Home moves one as it prints a line, so a line that was lost is told again."""

    def __init__(self, pair: Pair, seen: dict[str, int]) -> None:
        self.pair, self.seen = pair, seen
        self.name, self.state = "", State()
        self.tasks: set[str] = set()  # One bookmark serves the whole log, so no run's tasks are left out.

    def catch_up(self, through: int = END, tell: Callable[[str], None] = output.note) -> None:
        with Log(self.pair.log) as log:
            if not self.name and (first := next(log.read(0, 1), None)):
                self.name = digest(f"{self.pair.id} {first.at}")[:16]
                self.state = replay(log, self.seen.get(self.name, 0))
            for record in log.read(self.state.seq, through) if self.name else ():
                evolve(self.state, record.event, record.at)
                self.tasks.update(f"t{number + 1}" for number in range(len(self.tasks), self.state.counts.tasks))
                is_news = self.state.runs or not isinstance(record.event, DaemonStarted)
                if is_news and (text := narrate(record.event, self.state, self.tasks)):
                    sys.stderr.flush()
                    os.write(2, LINE_BEGINS)
                    tell(f"{output.clock(record.at)}  {output.one_line(text)}")
                    sys.stderr.flush()
                    os.write(2, bookmark(self.name, record.seq))
