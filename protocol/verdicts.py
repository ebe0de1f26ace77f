"""A verdict as models really write it, put into the form of `tools.GiveVerdict`.

What is not understood is left as it came, for the type check to refuse. Nothing that the reviewer wrote is dropped:
an unknown key joins the nearest text, and so reaches the builder.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from protocol.events.tasks import Finding, Result
from protocol.tools import GiveVerdict

Fields = dict[str, Any]


def synonyms(*groups: tuple[object, str]) -> dict[str, object]:
    return {word: meaning for meaning, words in groups for word in words.split()}


VERDICTS = synonyms(
    ("approved", "approved approve accept accepted lgtm pass passed"),
    ("changes_requested", "changes_requested request_changes changes_required needs_changes reject rejected fail"),
)
PASSED = synonyms((True, "true yes pass passed met"), (False, "false no fail failed unmet not_met"))
SEVERITIES = synonyms(
    ("high", "high critical blocker blocking major error p0 p1"),
    ("medium", "medium moderate warning p2"),
    ("low", "low minor nit info suggestion p3"),
)
# Other names for our keys, which count where ours is missing.
VERDICT_KEYS = {"findings": ("issues", "problems")}
RESULT_KEYS = {"id": ("criterion", "criterion_id"), "passed": ("pass", "met", "status")}
FINDING_KEYS = {"text": ("message", "description", "issue"), "file": ("path",), "line": ("lines",)}


def understand(given: Fields) -> Fields:
    verdict = keep_unknown(renamed(given, VERDICT_KEYS), GiveVerdict.__struct_fields__, "summary")
    translate(verdict, "verdict", VERDICTS)
    if "results" in verdict:
        verdict["results"] = results_of(decoded(verdict["results"]))
    findings = decoded(verdict.get("findings", []))
    verdict["findings"] = [finding_of(one) for one in (findings if isinstance(findings, list) else [findings]) if one]
    return verdict


def results_of(given: object) -> object:
    if isinstance(given, dict) and "id" in given:
        given = [given]
    elif isinstance(given, dict):  # By criterion: {"AC-001": true}
        given = [{"id": name, **(one if isinstance(one, dict) else {"passed": one})} for name, one in given.items()]
    return [result_of(one) for one in given] if isinstance(given, list) else given


def result_of(given: object) -> object:
    if not isinstance(given, dict):
        return given
    result = keep_unknown(renamed(given, RESULT_KEYS), Result.__struct_fields__, "note")
    translate(result, "passed", PASSED)
    return result


def finding_of(given: object) -> Fields:
    finding: Fields = renamed(given, FINDING_KEYS) if isinstance(given, dict) else {"text": as_text(given)}
    translate(finding, "severity", SEVERITIES)
    if word_of(finding.get("severity", "low")) not in SEVERITIES:
        finding["rated"] = finding.pop("severity")
    if type(finding.get("line", 0)) is not int:
        lines = as_text(finding.pop("line"))
        if first := re.search(r"\d{1,9}", lines):
            finding["line"] = int(first[0])
        if not lines.isdecimal():
            finding["lines"] = lines
    return keep_unknown(finding, Finding.__struct_fields__, "text")


def renamed(given: Fields, other_names: Mapping[str, tuple[str, ...]]) -> Fields:
    fields = {name: value for name, value in given.items() if value is not None}
    for ours, others in other_names.items():
        if ours not in fields and (theirs := next((name for name in others if name in fields), None)):
            fields[ours] = fields.pop(theirs)
    return fields


def keep_unknown(given: Fields, known: Collection[str], text_key: str) -> Fields:
    """The known fields, with each of the others as a further line of the one named `text_key`."""
    filled = {name: value for name, value in given.items() if value not in (None, "", [], {})}
    lines = [as_text(filled[text_key])] if text_key in filled else []
    lines += [f"{name}: {as_text(value)}" for name, value in filled.items() if name not in known]
    kept = {name: value for name, value in given.items() if name in known and value is not None}
    return kept | {text_key: "\n".join(lines)}


def translate(fields: Fields, name: str, meanings: Mapping[str, object]) -> None:
    if name in fields:
        fields[name] = meanings.get(word_of(fields[name]), fields[name])


def word_of(value: object) -> str:
    return re.sub(r"[\s-]+", "_", str(value).strip().lower())


def decoded(value: object) -> object:
    """A list or an object that came as JSON inside a string."""
    try:
        return msgspec.json.decode(value, type=list | dict) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
