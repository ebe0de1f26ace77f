"""Every setting: its place in a file, its variable, what it may hold, and who may set it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from protocol.quota import number
from protocol.settings import BudgetSettings, Settings, Tier


class Number(Struct, frozen=True):
    low: float
    high: float
    whole: bool = False

    def parse(self, raw: object) -> float | None:
        value = number(raw)
        if value is None or not self.low <= value <= self.high:
            return None
        return int(value) if self.whole else value

    def __str__(self) -> str:
        return f"a number from {self.low:.15g} to {self.high:.15g}"


class Flag:
    def parse(self, raw: object) -> bool | None:
        return {"true": True, "1": True, "false": False, "0": False}.get(str(raw).strip().lower())

    def __str__(self) -> str:
        return "true or false"


class Choice(Struct, frozen=True):
    words: tuple[str, ...]

    def parse(self, raw: object) -> str | None:
        word = str(raw).strip().lower()
        return word if word in self.words else None

    def __str__(self) -> str:
        return " or ".join(self.words)


class Text:
    def parse(self, raw: object) -> str | None:
        return raw.strip() or None if isinstance(raw, str) else None

    def __str__(self) -> str:
        return "a string"


class TierMembers:
    def parse(self, raw: object) -> Tier | None:
        members = raw if isinstance(raw, dict) else {}
        model, effort = (Text().parse(members.get(name)) for name in ("model", "effort"))
        sound = f"{model}{effort}".isprintable()
        return Tier(model, effort) if sound and (model or effort) else None

    def __str__(self) -> str:
        return 'an object with a "model" or an "effort"'


class Key(Struct, frozen=True):
    path: str
    field: str  # of `BudgetSettings` under `budget`, else of `Settings`
    suffix: str | None  # of its variable; one that ends in _MS is in milliseconds
    kind: Number | Flag | Choice | Text | TierMembers
    personal: bool = False  # a project's file may not set it

    @property
    def in_budget(self) -> bool:
        return self.path.startswith("budget.")

    @property
    def variable(self) -> str | None:
        return self.suffix and f"AGENTBRIDGE_{'BUDGET_' if self.in_budget else ''}{self.suffix}"

    @property
    def default(self) -> Any:
        return getattr(BudgetSettings() if self.in_budget else Settings(), self.field)


def _budget(path: str, field: str, suffix: str, low: float, high: float, whole: bool = False) -> Key:
    return Key(f"budget.{path}", field, suffix, Number(low, high, whole))


def _limit(path: str, field: str, low: int, high: float) -> Key:
    return Key(path, field, field.upper(), Number(low, high, whole=True), personal=True)


_DAY = 86400
_TIMER = Number(0.01, _DAY)  # zero would spin

KEYS = (
    Key("budget.enabled", "enabled", "ENABLED", Flag()),
    _budget("pollSeconds", "poll_seconds", "POLL_SECONDS", 5, 3600),
    _budget("budgetFreshTtlSec", "fresh_ttl_seconds", "FRESH_TTL_SEC", 1, 300),
    _budget("idleAdviceActivityWindowSec", "activity_window_seconds", "IDLE_ADVICE_ACTIVITY_WINDOW_SEC", 0, _DAY),
    _budget("adviceCooldownSec", "advice_cooldown_seconds", "ADVICE_COOLDOWN_SEC", 0, _DAY),
    _budget("resetGraceSeconds", "reset_grace_seconds", "RESET_GRACE_SEC", 0, 3600),
    _budget("pauseAt", "pause_at", "PAUSE_AT", 1, 100),
    _budget("resumeBelow", "resume_below", "RESUME_BELOW", 0, 99),
    _budget("syncDriftPct", "sync_drift_pct", "SYNC_DRIFT_PCT", 1, 100),
    Key("budget.codexTierControl", "tier_control", "CODEX_TIER_CONTROL", Flag()),
    Key("budget.codexTiers.full", "tier_full", None, TierMembers()),
    Key("budget.codexTiers.balanced", "tier_balanced", None, TierMembers()),
    Key("budget.codexTiers.eco", "tier_eco", None, TierMembers()),
    _budget("maximize.targetUtil", "target_util", "TARGET_UTIL", 90, 99),
    _budget("maximize.reserveSlopePctPerHour", "reserve_slope_pct_per_hour", "RESERVE_SLOPE_PCT_PER_HOUR", 0, 5),
    _budget("maximize.reserveMaxPct", "reserve_max_pct", "RESERVE_MAX_PCT", 0, 30),
    _budget("maximize.finishingHorizonMinutes", "finishing_horizon_minutes", "FINISHING_HORIZON_MINUTES", 5, 180),
    _budget("maximize.resumeHysteresisPct", "resume_hysteresis_pct", "RESUME_HYSTERESIS_PCT", 1, 30),
    _budget("maximize.admissionAt", "admission_at", "ADMISSION_AT", 50, 99),
    _budget("maximize.wrapUpQuota", "wrap_up_quota", "WRAP_UP_QUOTA", 0, 10, whole=True),
    _budget("allocation.minRunwayRatio", "min_runway_ratio", "MIN_RUNWAY_RATIO", 10, 100),
    _budget("allocation.minRunwayGapHours", "min_runway_gap_hours", "MIN_RUNWAY_GAP_HOURS", 1, 168),
    Key("budget.allowOverage", "allow_overage", "ALLOW_OVERAGE", Flag(), personal=True),
    Key("idleShutdownSeconds", "idle_shutdown_seconds", "IDLE_SHUTDOWN_MS", Number(0.1, 365 * _DAY)),
    Key("timers.stallSeconds", "stall_seconds", "TURN_WATCHDOG_MS", _TIMER),
    Key("timers.backgroundSeconds", "background_seconds", "BACKGROUND_SECONDS", _TIMER),
    Key("timers.workerSeconds", "worker_seconds", "WORKER_SECONDS", _TIMER),
    Key("timers.reminderSeconds", "reminder_seconds", "REMINDER_SECONDS", _TIMER),
    Key("timers.retrySeconds", "retry_seconds", "RETRY_SECONDS", _TIMER),
    Key("timers.livenessSeconds", "liveness_seconds", "LIVENESS_PROBE_TIMEOUT_MS", _TIMER),
    Key("timers.forgeSeconds", "forge_seconds", "FORGE_SECONDS", _TIMER),
    Key("timers.ciStartSeconds", "ci_start_seconds", "CI_START_SECONDS", _TIMER),
    Key("timers.ciSeconds", "ci_seconds", "CI_SECONDS", _TIMER),
    Key("resume.ackTimeoutSeconds", "resume_ack_timeout_seconds", "RESUME_ACK_TIMEOUT_MS", _TIMER),
    Key("resume.ackPushes", "resume_ack_pushes", "RESUME_ACK_RETRIES", Number(1, 10, whole=True)),
    Key("resume.hintTtlSeconds", "resume_hint_ttl_seconds", "RESUME_SENTINEL_TTL_SEC", Number(0, 30 * _DAY)),
    Key("filterMode", "filter_mode", "FILTER_MODE", Choice(("filtered", "full")), personal=True),
    _limit("limits.loopGuardRounds", "loop_guard_rounds", 0, 1e6),
    _limit("limits.reviewRounds", "review_rounds", 1, 1000),
    _limit("limits.failedCheckRuns", "failed_check_runs", 1, 1000),
    _limit("limits.followUps", "follow_ups", 0, 1000),
    _limit("allowances.pairTokens", "pair_tokens", 0, 1e12),
    _limit("allowances.pairTurns", "pair_turns", 0, 1e6),
    _limit("allowances.taskTokens", "task_tokens", 0, 1e12),
    _limit("allowances.taskTurns", "task_turns", 0, 1e6),
)

# These stay out of `Settings`, and so out of the log: a command may hold a secret.
ALERT_COMMAND = Key("alerts.command", "", "ALERT_COMMAND", Text(), personal=True)
ALERT_DESKTOP = Key("alerts.desktop", "", "ALERT_DESKTOP", Flag(), personal=True)
ALL_KEYS = (*KEYS, ALERT_COMMAND, ALERT_DESKTOP)


def overrides_from(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that are settings. An empty one counts as unset."""
    return {name: environ[name] for key in ALL_KEYS if (name := key.variable) and environ.get(name, "").strip()}


def loggable(overrides: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in overrides.items() if name != ALERT_COMMAND.variable}


def default_config() -> dict[str, Any]:
    """The project file that `abg init` writes."""
    config: dict[str, Any] = {"version": "1.0", "idleShutdownSeconds": Settings().idle_shutdown_seconds}
    for key in KEYS:
        if key.in_budget and not key.personal:
            *sections, name = key.path.split(".")
            section = config
            for part in sections:
                section = section.setdefault(part, {})
            section[name] = key.default
    config["budget"]["codexTiers"] |= {"balanced": {"effort": "medium"}, "eco": {"effort": "low"}}
    return config
