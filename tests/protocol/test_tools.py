"""The tools' schemas, and verdicts as models write them."""

import json

import jsonschema
import pytest

from bridge.daemon.tool_calls import parse
from protocol import control, mcp, tools
from protocol.errors import Refused
from protocol.events.tasks import Finding, Result

PASSING = [{"id": "AC-001", "passed": True}]


def verdict(**given):
    arguments = {"task_id": "t1", "verdict": "approved", "results": PASSING, **given}
    return parse(control.Tool("codex", "give_verdict", arguments, "key"), tools.GiveVerdict)


@pytest.mark.parametrize("name", tools.TOOLS)
def test_every_argument_has_a_type_in_a_valid_schema(name):
    schema = mcp.describe(name, ["gemini"])["inputSchema"]
    jsonschema.Draft202012Validator.check_schema(schema)
    assert {key for key, field in schema["properties"].items() if "type" in field} == set(
        tools.TOOLS[name].__struct_fields__
    )


def test_only_a_team_with_a_third_agent_is_offered_to():
    assert "to" not in mcp.describe("reply")["inputSchema"]["properties"]
    assert "gemini" in mcp.describe("reply", ["gemini"])["inputSchema"]["properties"]["to"]["enum"]


def test_a_session_is_offered_only_the_tools_of_its_role(standin):
    builder = standin.standin_claude("--agent", "codex-t1", "--role", "builder")
    assert set(builder.tools) == {"report_done", "run_checks", "list_tasks", "ask_person"}
    assert "builder of one task" in builder.server_info["instructions"]


@pytest.mark.parametrize(
    "given",
    [
        {"verdict": "approve"},
        {"verdict": " LGTM"},
        {"results": json.dumps(PASSING)},
        {"results": [{"id": "AC-001", "passed": "true", "note": None}]},
        {"results": [{"criterion": "AC-001", "status": "PASS"}]},
        {"results": {"AC-001": True}},
        {"results": PASSING[0], "findings": "", "summary": None, "issues": []},
    ],
    ids=str,
)
def test_a_near_miss_means_the_same(given):
    assert verdict(**given) == verdict()


@pytest.mark.parametrize(
    ("given", "finding"),
    [
        ([{"text": "x", "file": None, "line": "7"}], Finding("x", "", 7)),
        ([{"text": "x", "file": "a", "line": "2-3"}], Finding("x\nlines: 2-3", "a", 2)),
        ([{"message": "x", "path": "a", "severity": "Critical", "fix": "y"}], Finding("x\nfix: y", "a", None, "high")),
        ([{"title": "x", "severity": 7}], Finding("title: x\nrated: 7")),
        ('[{"text": "x"}]', Finding("x")),
        (["x"], Finding("x")),
        ("x", Finding("x")),
    ],
    ids=str,
)
def test_a_finding_loses_nothing(given, finding):
    assert verdict(findings=given).findings == (finding,)


def test_an_unknown_argument_is_harmless():
    call = control.Tool("claude", "reply", {"text": "Hello", "chat_id": 7}, "key")
    assert parse(call, tools.Reply) == tools.Reply(text="Hello")


def test_unknown_keys_are_kept_as_text():
    results = [{"id": "AC-001", "passed": "no", "evidence": "it prints helo"}]
    given = verdict(verdict="Request changes", results=results, summary="No.", why=["a", "b"], issues=["typo"])
    assert (given.verdict, given.summary) == ("changes_requested", 'No.\nwhy: ["a","b"]')
    assert given.findings == (Finding("typo"),)
    assert given.results == (Result("AC-001", False, "evidence: it prints helo"),)


@pytest.mark.parametrize(
    "given",
    [{"verdict": "not approved"}, {"results": "all fine"}, {"results": [{"id": "AC-001", "passed": "partly"}]}],
    ids=str,
)
def test_what_is_in_doubt_is_refused_with_the_right_form(given):
    with pytest.raises(Refused, match=r'verdict: "approved"\|"changes_requested", results: \[\{id: string, passed'):
        verdict(**given)
