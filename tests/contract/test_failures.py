"""Rate limits and failed turns."""

from bridge.standins.script import Fail, Limit, RateLimits, Window

from .reading import refused, settled_history

RESET = 4_000_000_000
ERROR_INFO = {
    "overloaded": "serverOverloaded",
    "server": "internalServerError",
    "unauthorized": {"httpConnectionFailed": {"httpStatusCode": 401}},
    "throttled": {"responseTooManyFailedAttempts": {"httpStatusCode": 429}},
    "quota": "usageLimitExceeded",
    "context": "contextWindowExceeded",
}


def test_rate_limits_follow_each_response_and_null_is_no_news(codex, tui, thread):
    codex.script.on("report", RateLimits(Window(43, RESET), Window(7, RESET + 1, 10080)), "Reported.")
    tui.run_turn(thread, "report")
    tui.run_turn(thread, "silent")
    news, none = (params["rateLimits"] for params in tui.seen("account/rateLimits/updated"))
    assert news["primary"] == {"usedPercent": 43, "windowDurationMins": 300, "resetsAt": RESET}
    assert news["secondary"] == {"usedPercent": 7, "windowDurationMins": 10080, "resetsAt": RESET + 1}
    assert (none["limitId"], none["primary"], none["secondary"]) == ("codex", None, None)
    with refused("authentication required to read rate limits"):
        tui.request({"method": "account/rateLimits/read", "params": None})


def test_a_usage_limit_gives_its_reset_just_before_the_error(codex, tui, thread):
    codex.script.on("limit", Limit(RESET))
    turn = tui.run_turn(thread, "limit")
    limits, status, error, _ = [f for f in tui.frames if f["method"] != "thread/readState/changed"][-4:]
    assert limits["params"]["rateLimits"]["primary"]["resetsAt"] == RESET
    assert status["params"]["status"] == {"type": "systemError"}
    assert (error["method"], error["params"]["willRetry"]) == ("error", False)
    assert (turn["status"], turn["error"]) == ("failed", error["params"]["error"])
    assert turn["error"]["codexErrorInfo"] == "usageLimitExceeded"

    late = codex.connect()
    assert late.resume(thread)["status"] == {"type": "systemError"}
    assert settled_history(late, thread, 1)[0]["error"] == turn["error"]
    assert late.run_turn(thread, "again")["status"] == "completed"


def test_each_failure_has_its_code(codex, tui, thread):
    for kind, info in ERROR_INFO.items():
        codex.script.on(kind, Fail(kind))
        turn = tui.run_turn(thread, kind)
        assert (turn["status"], turn["error"]["codexErrorInfo"]) == ("failed", info)
