"""Drives the budget rules as the daemon does, on a clock that the test owns."""

import msgspec

from bridge.core.budget import queries, rules
from bridge.core.budget.ledger import Ledger, evolve
from bridge.views.budget import snapshot
from protocol.events.budget import Configured, Directed
from protocol.quota import from_codex, from_probe, from_status_line
from protocol.settings import BudgetSettings, Settings

START = 1_800_000_000
HOUR, DAY = 3600, 86400


def codex_limits(five_hour=None, weekly=None):
    """Each window is (percent used, seconds from START to its reset)."""

    def window(figures, minutes):
        return figures and {
            "usedPercent": figures[0],
            "windowDurationMins": minutes,
            "resetsAt": START + figures[1],
        }

    return {"limitId": "codex", "primary": window(five_hour, 300), "secondary": window(weekly, 10080)}


def status_line(five_hour=None, weekly=None, session="a", cost=1):
    """A fixture in the documented shape: a dummy key is given no subscription figures."""
    windows = {"five_hour": five_hour, "seven_day": weekly}
    limits = {key: {"used_percentage": w[0], "resets_at": START + w[1]} for key, w in windows.items() if w}
    return {"session_id": session, "cost": {"total_cost_usd": cost}, "rate_limits": limits}


def bucket(name, util, reset, rate=None, runway=None):
    burn = {"burn_rate_pct_per_hour": rate, "burn_confident": rate is not None, "runway_seconds": runway}
    return {"id": name, "util": util, "reset_epoch": START + reset, **burn}


class Driver:
    def __init__(self, **settings):
        self.ledger, self.now, self.log, self.responses = Ledger(), START, [], 0
        self.configure(**settings)

    def run(self, steps):
        produced = []
        for event in steps:
            evolve(self.ledger, event, self.now)
            self.log.append((event, self.now))
            produced.append(event)
        return produced

    def step(self, steps):
        return self.run(steps) + self.run(rules.update_gates(self.ledger, self.now))

    def configure(self, **settings):
        return self.step([Configured(Settings(BudgetSettings(**settings)))])

    def at(self, seconds):
        self.now = START + seconds
        return self.step(())

    def take(self, agent, reading):
        return self.step(rules.take_reading(self.ledger, agent, reading, self.now))

    def codex(self, five_hour=None, weekly=None):
        return self.take("codex", from_codex(codex_limits(five_hour, weekly), self.now))

    def claude(self, five_hour=None, weekly=None, **response):
        self.responses += 1
        payload = status_line(five_hour, weekly, **{"cost": self.responses} | response)
        return self.take("claude", from_status_line(payload, self.now))

    def probe(self, agent, *buckets):
        util = max((b["util"] for b in buckets), default=0)
        output = {"ok": True, "util": util, "fetched_at": self.now, "buckets": list(buckets)}
        return self.take(agent, from_probe(output, self.now))

    def limit(self, agent, reset=None):
        return self.step(rules.take_limit(self.ledger, agent, reset and START + reset, self.now))

    def advice(self, turn_running=False, active=True, cooldown_free=True):
        steps = rules.advise(
            self.ledger, self.now, turn_running=turn_running, active=active, cooldown_free=cooldown_free
        )
        return [event.name for event in self.run(steps) if isinstance(event, Directed)]

    def paused(self, agent="codex"):
        return queries.is_paused(self.ledger, agent, self.now)

    def follow_reviews(self, agent="codex"):
        """Sleeps from one `next_change` to the next until the agent recovers; returns seconds since START."""
        while self.paused(agent):
            self.at(rules.next_change(self.ledger, self.now) - START)
        return self.now - START

    @property
    def gate(self):
        return queries.gate(self.ledger, self.now)

    @property
    def view(self):
        return snapshot(self.ledger, self.now)

    def replayed(self):
        """The ledger from the log's JSON alone."""
        ledger = Ledger()
        for event, at in self.log:
            evolve(ledger, msgspec.json.decode(msgspec.json.encode(event), type=type(event)), at)
        return ledger
