"""Combines an agent's own readings, which come in part, repeated and out of order."""

from msgspec import Struct

from bridge.core.budget.units import CLOCK_SLACK_SECONDS, same_window
from protocol.quota import FIVE_HOUR, WEEKLY, Reading, Response, Window

MAX_SESSIONS = 16  # more Claude Code sessions than one person keeps open


class OwnReadings(Struct):
    latest: Reading | None = None  # each window as it was last reported
    sessions: dict[str, tuple[Response, float]] = {}  # last response and its time, oldest first

    def is_redraw(self, reading: Reading) -> bool:
        response = reading.response
        if response is None or response.session not in self.sessions:
            return False
        return response.repeats(self.sessions[response.session][0])

    def news(self, reading: Reading, now: float) -> dict[str, Window]:
        """The windows of `reading` that are to be believed."""
        if self.is_redraw(reading):
            return {}
        offered = {n: w for n, w in reading.windows().items() if not 0 < w.reset_epoch <= reading.at}
        if self.latest is None or self.latest.at > now + CLOCK_SLACK_SECONDS:
            return offered
        if reading.at < self.latest.at:
            return {}
        known = self.latest.windows()
        may_fall = self._is_later_than(reading, self.latest)
        return {
            name: window
            for name, window in offered.items()
            if name not in known or _replaces(window, known[name], may_fall, reading.at)
        }

    def add(self, reading: Reading, now: float) -> dict[str, Window]:
        """Takes the reading in, and returns its news."""
        news = self.news(reading, now)
        if news:
            windows = (self.latest.windows() if self.latest else {}) | news
            self.latest = Reading(reading.source, reading.at, windows.get(FIVE_HOUR), windows.get(WEEKLY))
        if reading.response and not self.is_redraw(reading):
            self.sessions.pop(reading.response.session, None)
            self.sessions[reading.response.session] = (reading.response, reading.at)
            if len(self.sessions) > MAX_SESSIONS:
                del self.sessions[next(iter(self.sessions))]
        return news

    def _is_later_than(self, reading: Reading, latest: Reading) -> bool:
        """A status line does not date its response. It is surely later only if its session has moved on."""
        if reading.response is None:
            return True
        seen = self.sessions.get(reading.response.session)
        return seen is not None and seen[1] >= latest.at and reading.response.spent > seen[0].spent


def _replaces(window: Window, known: Window, may_fall: bool, at: float) -> bool:
    if known.reset_epoch <= at:
        return True
    if not window.reset_epoch:  # a figure that cannot be placed must not erase one that can
        return False
    return may_fall or window.util >= known.util or not same_window(window.reset_epoch, known.reset_epoch)
