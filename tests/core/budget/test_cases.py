"""Recorded polls. Source `reference` has the answers of AgentBridge 0.1; `departure` has ours."""

import json
from pathlib import Path

import pytest

from bridge.views.budget_simulation import CaseError, simulate

LINES = Path(__file__).with_name("cases.jsonl").read_text().splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: json.loads(line)["name"])
def test_case(line):
    case, (result,) = json.loads(line), simulate(line)
    assert result["name"] == case["name"]
    for step, snapshot in zip(case["steps"], result["snapshots"], strict=True):
        for key, expected in step["expect"].items():
            assert snapshot[key] == pytest.approx(expected, abs=1e-6), (step["now"], key)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"steps": [', "line 3: .* column 12"),
        ("[]", 'line 3: a case is an object with a list of "steps"'),
        ('{"steps": [{"now": 1}, {"now": "soon"}]}', 'line 3: step 2 needs "now"'),
        ('{"steps": [7]}', 'line 3: step 1 needs "now"'),
        pytest.param("[" * 100_000, "line 3: ", id="deep"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(CaseError, match=message):
        list(simulate(f"{LINES[0]}\n\n{line}"))


def test_a_disabled_budget_has_no_snapshot():
    (result,) = simulate('{"name": "off", "config": {"enabled": "0"}, "steps": [{"now": 1}]}')
    assert result == {"name": "off", "snapshots": [None]}
