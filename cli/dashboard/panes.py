"""The dashboard's panes. Each takes its part of a scene, and redraws only what has changed."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widget import Widget
from textual.widgets import OptionList, Static

from bridge.views.dashboard import AgentView
from bridge.views.quota_series import Series
from cli.dashboard import words
from cli.dashboard.chart import Chart

Item = TypeVar("Item")


def label(box: Widget, title: Content, subtitle: Content) -> None:
    if (box.border_title, box.border_subtitle) != (title.markup, subtitle.markup):
        box.border_title, box.border_subtitle = title, subtitle


class Bar(Static):
    shown = Content()

    def show(self, line: Content) -> None:
        if not line.is_same(self.shown):
            self.shown = line
            self.update(line, layout=False)


class AgentPane(Horizontal):
    def compose(self) -> ComposeResult:
        yield Static("No quota reading yet.")
        yield Chart()
        yield Chart()

    def show(self, doing: AgentView, quota: list[Series], now: float) -> None:
        label(self, words.doing(doing, now), words.backlog(doing))
        self.query_one(Static).display = not quota
        for chart, series in zip_longest(self.query(Chart), quota):
            chart.show(series)


class Rows(OptionList, Generic[Item]):
    """A list whose cursor stays on its entry. With `tail`, a cursor on the last entry follows new ones."""

    def __init__(self, name: str, key_of: Callable[[Item], str], *, tail: bool = False) -> None:
        super().__init__(id=name)
        self.key_of, self.tail, self.ruled = key_of, tail, False
        self.entries: list[Item] = []
        self.drawn: list[Content] = []

    @property
    def chosen(self) -> Item | None:
        return None if self.highlighted is None else self.entries[self.highlighted]

    @property
    def at_end(self) -> bool:
        return self.highlighted in (None, len(self.entries) - 1)

    def forget(self) -> None:
        """The next entries are of another search or moment, so the cursor starts afresh."""
        self.clear_options()
        self.entries, self.drawn = [], []

    def show(self, entries: list[Item], draw: Callable[[Item], Content], *, ruled: bool = False) -> None:
        drawn, ids = [draw(entry) for entry in entries], [self.key_of(entry) for entry in entries]
        if (len(drawn), ruled) == (len(self.drawn), self.ruled) and all(map(Content.is_same, drawn, self.drawn)):
            self.entries = entries
            return
        kept = self.key_of(self.chosen) if self.chosen and not (self.tail and self.at_end) else None
        offset = self.scroll_y
        self.set_options([part for option in drawn for part in (None, option)][1:] if ruled else drawn)
        self.entries, self.drawn, self.ruled = entries, drawn, ruled
        if entries:
            self.scroll_to(y=offset, animate=False, immediate=True)
            self.highlighted = ids.index(kept) if kept in ids else len(ids) - 1 if self.tail else 0
            self.call_after_refresh(self.scroll_to_highlight)

    def on_resize(self) -> None:
        self.call_after_refresh(self.scroll_to_highlight)
