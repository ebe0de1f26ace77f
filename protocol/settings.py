"""The settings in force. Logged in full, so that a later change of a default does not rewrite the past.

`bridge.config.keys` gives each one's name in files, its variable and its bounds.
"""

from typing import Literal

from msgspec import Struct

# Tasks at once, for worktree tasks that belong to no run, and for a run that names no number.
DEFAULT_JOBS = 2


class Tier(Struct, frozen=True, rename="camel"):
    """What a Codex turn is started with; None leaves the thread's own value."""

    model: str | None = None
    effort: str | None = None


class BudgetSettings(Struct, frozen=True, rename="camel"):
    enabled: bool = True
    poll_seconds: float = 300
    fresh_ttl_seconds: float = 25
    activity_window_seconds: float = 600  # 0: advise an idle pair too
    advice_cooldown_seconds: float = 1800
    reset_grace_seconds: float = 300
    pause_at: float = 90
    resume_below: float = 30
    sync_drift_pct: float = 10
    tier_control: bool = False
    tier_full: Tier | None = None
    tier_balanced: Tier | None = None
    tier_eco: Tier | None = None
    target_util: float = 98
    reserve_slope_pct_per_hour: float = 0.4
    reserve_max_pct: float = 7
    finishing_horizon_minutes: float = 30
    resume_hysteresis_pct: float = 5
    admission_at: float = 85
    wrap_up_quota: int = 2
    min_runway_ratio: float = 50
    min_runway_gap_hours: float = 2
    allow_overage: bool = False


class Settings(Struct, frozen=True, rename="camel"):
    budget: BudgetSettings = BudgetSettings()
    idle_shutdown_seconds: float = 30
    filter_mode: Literal["filtered", "full"] = "filtered"
    loop_guard_rounds: int = 12  # 0: off
    review_rounds: int = 3
    failed_check_runs: int = 5
    follow_ups: int = 10
    pair_tokens: int = 0  # 0: no allowance, here and in the next three
    pair_turns: int = 0
    task_tokens: int = 0
    task_turns: int = 0
    resume_ack_timeout_seconds: float = 60
    resume_ack_pushes: int = 3
    resume_hint_ttl_seconds: float = 86400
    stall_seconds: float = 600
    background_seconds: float = 1800
    worker_seconds: float = 600
    reminder_seconds: float = 20
    retry_seconds: float = 2
    liveness_seconds: float = 3
    forge_seconds: float = 60
    ci_start_seconds: float = 90
    ci_seconds: float = 7200
