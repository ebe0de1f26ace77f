"""One quota window in block characters: the past on the left, and on the right the way to the reset."""

import time

from textual.content import Content
from textual.widget import Widget

from bridge.core.budget.units import span
from bridge.views.quota_series import NEAR_LINE_PCT, Series

BLOCKS = " ▁▂▃▄▅▆▇█"
# A cell's dot, from its bottom quarter to its top one.
DOTS = "⡀⠄⠂⠁"
# The two parts have a scale each, or a young log would be one column beside days of future.
FUTURE_SHARE = 0.3
# From this many columns up, the captions are spelled out.
WORDY_WIDTH = 27


class Chart(Widget):
    series: Series | None = None

    def show(self, series: Series | None) -> None:
        self.display = series is not None
        if series != self.series:
            self.series = series
            self.refresh()

    def render(self) -> Content:
        return draw(self.series, *self.size) if self.series else Content()


def draw(series: Series, width: int, height: int) -> Content:
    rows, future = max(height - 3, 1), int(width * FUTURE_SHARE)
    past = max(width - future, 1)
    used = [series.util_at(series.now - (series.now - series.start) * (past - 1 - x) / past) for x in range(past - 1)]
    columns = [bar(util, rows, f"${series.agent}") for util in [*used, series.util]]
    if series.projected is not None:
        rise = (series.projected - series.util) / max(future, 1)
        columns += [dot(series.util + rise * (x + 1), rows, f"${series.agent}") for x in range(future)]
    columns += [[(" ", "")] * rows] * (width - len(columns))
    line_row = None if series.pause_line is None else row_of(series.pause_line, rows)
    plot = [
        Content.assemble(
            *(("╌", "$text-error") if row == line_row and column[row][0] == " " else column[row] for column in columns)
        )
        for row in reversed(range(rows))
    ]
    lines = [heading(series, width), *plot, axis(series, past, width), outlook(series, width)]
    return Content("\n").join(line.truncate(width, ellipsis=True) for line in lines)


def row_of(util: float, rows: int) -> int:
    return min(int(util / 100 * rows), rows - 1)


def bar(util: float | None, rows: int, style: str) -> list[tuple[str, str]]:
    """Bottom row first. Any reading leaves a mark, so that nothing used differs from nothing known."""
    eighths = 0 if util is None else max(round(util / 100 * rows * 8), 1)
    return [(BLOCKS[max(min(eighths - 8 * row, 8), 0)], style) for row in range(rows)]


def dot(util: float, rows: int, style: str) -> list[tuple[str, str]]:
    row, quarter = divmod(row_of(util, rows * 4), 4)
    mark = (DOTS[quarter], "bold $text-error" if util >= 100 else f"bold {style}")
    return [mark if at == row else (" ", "") for at in range(rows)]


def heading(series: Series, width: int) -> Content:
    room = (series.pause_line or 100) - series.util
    colour = "$text-error" if room <= 0 else "$text-warning" if room <= NEAR_LINE_PCT else ""
    left = Content.assemble(f"{series.label} ", (f"{series.util:.0f}%", f"bold {colour}"))
    if series.pause_line is None:
        return left
    line = f"pause at {series.pause_line:.0f}%".rjust(width - left.cell_length)
    return left + Content.styled(line if width >= WORDY_WIDTH else f"/{series.pause_line:.0f}%", "$text-error")


def axis(series: Series, past: int, width: int) -> Content:
    days = series.now - series.start > 20 * 3600
    start = time.strftime("%a" if days else "%H:%M", time.localtime(series.start))
    ahead = "" if series.reset is None else f"+{span(series.reset - series.now).split()[0]}"
    return Content.styled(start + "now".rjust(past - len(start)) + ahead.rjust(width - past), "$dim")


def outlook(series: Series, width: int) -> Content:
    if series.reset is None:
        return Content.styled("no fresh reading", "$dim")
    wait = span(series.reset - series.now)
    if series.projected is None:
        return Content.styled(f"resets in {wait}", "$dim")
    figure = f"{'' if series.confident else '~'}{min(series.projected, 999):.0f}%"
    text = f"{figure} by the reset in {wait}" if width >= WORDY_WIDTH else f"{figure} at reset"
    return Content.styled(text, "$text-warning" if series.projected > 100 else "$dim")
