"""The signals of real providers, as the real Codex and the real Claude Code pass them on from a mock."""

import sys

import pytest

from bridge.standins.script import Fail, Limit
from tests.daemon.wired import Running, ahead

pytestmark = pytest.mark.real

DAY = 86400
ASK = """
import anyio, os
from bridge.agents.quota import payers, questions
from cli.arguments import selection
pair = selection.existing_pair()
print(%s)
"""


def windows(prefix="codex", five_hour=10, weekly=40):
    figures = {"primary": (five_hour, 300, ahead()), "secondary": (weekly, 10080, ahead(3 * DAY))}
    keys = ("used-percent", "window-minutes", "reset-at")
    return {
        f"x-{prefix}-{name}-{key}": value for name in figures for key, value in zip(keys, figures[name], strict=True)
    }


def test_codex_waits_as_long_as_each_limit_lasts_and_a_cap_is_put_before_the_person(sandbox):
    model, refusals = sandbox.use_real_codex(), []

    def refuse(response, step):
        headers, error = refusals.pop()
        response.headers |= headers
        response.json(429, {"error": {"type": "usage_limit_reached"} | error})

    def meet(headers, **error):
        """Sends a message, whose turn is refused once."""
        refusals.append((headers, error))
        hits = len(pair.events("budget.limit_hit"))
        sandbox.abg("send", "codex", "work")
        return pair.wait("budget.limit_hit", hits + 1)

    def go_on(*words):
        done = len(pair.events("turn.ended", status="completed"))
        sandbox.abg("continue", *words)
        pair.wait("turn.ended", done + 1, status="completed")

    model.fail = refuse
    model.respond(lambda request: [Limit()] if refusals else None)
    pair = Running(sandbox)

    one_models = windows("codex-spark") | {"x-codex-active-limit": "codex_spark"}
    for headers, reset in ((windows(), ahead(20)), (one_models, ahead(2 * DAY))):
        assert reset <= meet(headers, resets_at=reset)["until"] <= reset + 60
        go_on("--override", "10m")
    hit = meet(windows())
    assert (hit["backoff"], round(hit["until"] - hit["at"])) == (True, 300)
    go_on("--override", "10m")

    cap = windows() | {"x-codex-rate-limit-reached-type": "workspace_member_usage_limit_reached"}
    for headers, error, words in ((cap, {}, "spend cap"), ({}, {"type": "insufficient_quota"}, "billing details")):
        assert not meet(headers, **error)["until"]
        [entry] = sandbox.status()["attention"]
        assert (entry["kind"], entry["command"]) == ("spend_cap", f"abg continue {entry['id']}")
        assert words in entry["text"]
        go_on(entry["id"])
        assert not sandbox.status()["attention"]


def test_claudes_spent_credit_stops_a_run_for_the_person_and_the_run_said_who_pays(sandbox):
    model = sandbox.use_real_claude()
    sandbox.use_real_codex()
    sandbox.codex_script.on("task t1", Fail("quota"))

    def refuse(response, step):
        error = {"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."}
        response.json(400, {"type": "error", "error": error})

    model.fail = refuse
    model.respond(lambda request: [Fail("quota")])
    (sandbox.project / "spec.md").write_text("# Greet\n\n## Acceptance criteria\n- It greets\n")
    run = sandbox.abg("run", "spec.md", "--to", "claude", "--no-input", check=False)
    assert run.returncode == 3, run.stderr
    assert "Claude runs on an API key, billed by the token. Codex runs on the provider that" in run.stderr
    assert "redit balance is too low" in run.stdout + run.stderr
    assert {entry["kind"] for entry in sandbox.status()["attention"]} == {"spend_cap"}


def test_both_agents_answer_our_questions_with_no_model_call(sandbox):
    hook = [{"hooks": [{"type": "command", "command": f"touch {sandbox.root}/hooked"}]}]
    claude, codex = sandbox.use_real_claude(hooks={"SessionStart": hook}), sandbox.use_real_codex()
    (sandbox.claude_home / "commands").mkdir()
    (sandbox.claude_home / "commands" / "usage.md").write_text("A command of the person's, of the same name.")
    sandbox.abg("start")

    def ask(expression):
        return sandbox.run(sys.executable, "-c", ASK % expression).stdout

    said = ask("anyio.run(questions.ask_claude, pair, os.environ, True)")
    assert "'rate_limits_available': False" in said
    assert "'model': '<synthetic>'" in said
    assert "Total duration" in said
    assert not (sandbox.claude_home / "projects").exists()
    assert not (sandbox.root / "hooked").exists()

    config = sandbox.codex_home / "config.toml"
    config.write_text(
        config.read_text().replace('wire_api = "responses"', 'wire_api = "responses"\nrequires_openai_auth = true')
    )
    assert ask("payers.payers(pair, {'codex': 'codex'}, None)") == "{'codex': 'unknown'}\n"
    sandbox.run("codex", "login", "--with-api-key", input="sk-dummy")
    assert ask("payers.payers(pair, {'codex': 'codex', 'x': 'acp'}, None)") == "{'codex': 'api_key', 'x': 'unknown'}\n"
    assert claude.requests + claude.title_requests + codex.requests == []
