"""Combines the readings of an account's sessions, which come in part, repeated and out of order.

A response brings the figures of the moment at which it began, so the last to arrive need not be the newest. Within a
window use only grows, and a newer window resets later. A reading that says otherwise is believed only if it is known
to be the newer one: the provider has just answered a question, or a session corrects what it reported itself.
"""

from msgspec import Struct

from bridge.core.budget.units import CLOCK_SLACK_SECONDS, same_window
from protocol.quota import FIVE_HOUR, OVERAGE, WEEKLY, Reading, Response, Window

MAX_SESSIONS = 16  # more Claude Code sessions than one person keeps open


class OwnReadings(Struct):
    latest: Reading | None = None  # each window as it was last reported
    sessions: dict[str, tuple[Response, float]] = {}  # last response and its time, oldest first
    authors: dict[str, str] = {}  # the session that last reported each window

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
        return {
            name: window
            for name, window in offered.items()
            if name not in known or self._replaces(reading, name, window, known[name])
        }

    def add(self, reading: Reading, now: float) -> dict[str, Window]:
        """Takes the reading in, and returns its news."""
        news = self.news(reading, now)
        if news:
            self.latest = _merged(self.latest, reading, news)
            self.authors |= dict.fromkeys(news, _author(reading))
        if reading.response and not self.is_redraw(reading):
            self.sessions.pop(reading.response.session, None)
            self.sessions[reading.response.session] = (reading.response, reading.at)
            if len(self.sessions) > MAX_SESSIONS:
                del self.sessions[next(iter(self.sessions))]
        return news

    def _replaces(self, reading: Reading, name: str, window: Window, known: Window) -> bool:
        if known.reset_epoch <= reading.at:
            return True
        if not window.reset_epoch:  # a figure that cannot be placed must not erase one that can
            return False
        corrects = not reading.stale and _author(reading) in ("", self.authors.get(name))
        if same_window(window.reset_epoch, known.reset_epoch):
            return window.util >= known.util or (self._has_moved_on(reading) if reading.response else corrects)
        # An empty window has not opened yet, so its reset is a guess.
        return window.reset_epoch > known.reset_epoch or corrects or not known.util

    def _has_moved_on(self, reading: Reading) -> bool:
        """A status line does not date its response. It is surely later only if its session has had one since."""
        assert reading.response and self.latest
        seen = self.sessions.get(reading.response.session)
        return seen is not None and seen[1] >= self.latest.at and reading.response.spent > seen[0].spent


def _author(reading: Reading) -> str:
    return reading.response.session if reading.response else reading.session


def _merged(latest: Reading | None, reading: Reading, news: dict[str, Window]) -> Reading:
    windows = (latest.windows() if latest else {}) | news
    overage = windows.get(OVERAGE)
    return Reading(
        reading.source,
        reading.at,
        windows.get(FIVE_HOUR),
        windows.get(WEEKLY),
        overage=overage if overage and overage.reset_epoch > reading.at else None,
        can_pay=latest.can_pay if latest and reading.can_pay is None else reading.can_pay,
    )
