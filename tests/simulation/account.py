"""An agent's quota, as its provider keeps it, and the times when that provider serves nothing."""

from protocol import quota

WINDOW_SECONDS = 5 * 3600


class Account:
    def __init__(self, world):
        self.world = world
        self.used = world.random.choice((0, 10, 60))
        self.stated_reset = self.reset = world.time() + WINDOW_SECONDS
        self.probe_back_at = 0
        self.fault, self.back_at = "", 0

    def break_down(self, fault, seconds):
        """An `outage`, or a lost `login`. Either ends with no word to anybody."""
        self.fault, self.back_at = fault, self.world.now + seconds

    def trouble(self):
        """What fails this request through no fault of its sender's, if anything."""
        if self.world.now < self.back_at:
            self.world.count(f"turn meets {self.fault}")
            return self.fault
        return "outage" if self.world.strikes("model overloaded") else ""

    def squeeze(self, used):
        """Other work on the account has used up most of a window, which may not reset when it says."""
        world = self.world
        self.used = used
        self.stated_reset = self.reset = world.time() + world.between(30, 600)
        if world.chance(0.25):
            world.count("early reset")
            self.reset -= 0.7 * (self.reset - world.time())
        elif world.chance(0.3):
            world.count("late reset")
            self.reset += world.between(20, 600)

    def refresh(self):
        if self.world.time() >= self.reset:
            self.used = 0
            self.stated_reset = self.reset = self.world.time() + WINDOW_SECONDS

    def spend(self):
        """Whether the provider serves one more response."""
        self.refresh()
        if self.used >= 100:
            self.world.count("turn meets a limit")
            return False
        if self.used >= 80:
            self.used += 1
        return True

    def for_codex(self):
        window = {"usedPercent": self.used, "windowDurationMins": 300, "resetsAt": int(self.stated_reset)}
        return {"limitId": "codex", "primary": window}

    def for_status_line(self):
        limits = {"five_hour": {"used_percentage": self.used, "resets_at": int(self.stated_reset)}}
        line = {"session_id": "s", "rate_limits": limits, "cost": {"total_api_duration_ms": next(self.world.serial)}}
        return quota.from_status_line(line, self.world.time())

    def for_stream(self):
        window = {"utilization": self.used / 100, "resetsAt": int(self.stated_reset)}
        return {"status": "rejected" if self.used >= 100 else "allowed", "rateLimitType": "five_hour", **window}

    def probe(self):
        if self.world.now < self.probe_back_at:
            return None
        self.refresh()
        now = self.world.time()
        bucket = {"id": "five_hour", "util": self.used, "reset_epoch": int(self.stated_reset)}
        return quota.from_probe({"ok": True, "util": self.used, "fetched_at": now, "buckets": [bucket]}, now)
