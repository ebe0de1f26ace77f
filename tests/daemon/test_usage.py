"""Asking for figures. The answers are fixtures, since the real agents give none under a dummy key."""

import sys
import time
from types import SimpleNamespace

import anyio

from bridge.agents.codex.limits import Limits, named_reset
from protocol.codex import RateLimitsRead
from tests.core.budget.driver import HOUR, START, codex_limits
from tests.daemon.wired import Running, ahead

# A stand-in for Claude Code, whose cache lags behind the provider.
CLAUDE = """#!%s
import datetime, json, sys
reset = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)).isoformat()
for line in sys.stdin:
    frame = json.loads(line)
    print(frame["type"], file=open(sys.argv[0] + ".asked", "a"), flush=True)
    if frame["type"] == "user":
        rows = [{"kind": "session", "percent": 0, "resets_at": None}]
        answer = {"type": "assistant", "usage_report": {"rate_limits": {"limits": rows}}}
    else:
        usage = {"rate_limits": {"five_hour": {"utilization": 37, "resets_at": reset}}}
        answer = {"type": "control_response", "response": {"subtype": "success", "response": usage}}
    print(json.dumps(answer), flush=True)
"""


def install_claude(sandbox):
    """Returns a function that lists what it was asked."""
    program, record = sandbox.bin / "claude", sandbox.bin / "claude.asked"
    program.write_text(CLAUDE % sys.executable)
    program.chmod(0o700)
    record.touch()
    return lambda: record.read_text().split()


def test_an_idle_claude_is_asked_when_the_person_asks_and_once_in_five_minutes(standin):
    asked, pair = install_claude(standin), Running(standin)
    assert (standin.abg_json("budget")["budget"], asked()) == (None, [])
    assert "37%" in standin.abg("budget").stdout
    assert pair.wait("quota.read")["reading"]["source"] == "usage"
    standin.abg("start", env={"AGENTBRIDGE_BUDGET_FRESH_TTL_SEC": "1"})
    standin.wait_for(lambda: time.time() > pair.wait("quota.read")["at"] + 1)
    assert "37% used" in standin.standin_claude().call("get_budget").text
    assert asked() == ["control_request"]


def test_a_claude_that_is_owed_a_resume_is_asked_and_an_early_reset_ends_its_limit(standin):
    asked, pair = install_claude(standin), Running(standin)
    claude = standin.standin_claude()
    pair.hook("UserPromptSubmit", prompt="Work.")
    pair.hook("StopFailure", error="rate_limit")
    assert pair.wait("budget.limit_hit")["until"] > ahead(200)
    assert pair.wait("budget.recovered")["how"] == "reading"
    claude.wait_for_push("Your quota allows work again")
    assert asked() == ["control_request", "user"]


def test_codex_is_read_again_when_it_passes_on_only_one_models_limit():
    one_models, told = codex_limits((3, HOUR)) | {"limitId": "codex_spark"}, []
    port = SimpleNamespace(name="codex-t1", agent=SimpleNamespace(account="codex"), now=lambda: START, tell=told.append)

    async def call(request):
        return RateLimitsRead(one_models, {"codex": codex_limits((95, HOUR)), "codex_spark": one_models})

    async def respond_thrice():
        limits = Limits(port, SimpleNamespace(call=call))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(limits.keep_reading)
            for _ in range(3):
                limits.take(one_models)
                await anyio.wait_all_tasks_blocked()
            tasks.cancel_scope.cancel()

    anyio.run(respond_thrice)
    assert [(quota.agent, quota.reading.five_hour.util) for quota in told] == [("codex", 95)]


def test_an_errors_time_is_the_end_of_its_minute_in_the_local_zone():
    at = time.mktime((2027, 3, 1, 23, 50, 0, 0, 0, -1))
    assert named_reset("or try again at 11:59 PM.", at) == at + 600
    assert named_reset("Try again at Mar 2nd, 2027 12:09 AM.", at) == at + 1200
    assert [named_reset(words, at) for words in ("try again later.", "try again at 44:00 PM")] == [None, None]
