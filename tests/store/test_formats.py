"""Every release opens the logs of every earlier one, and gives the same answers."""

import json
import re
from pathlib import Path

import pytest

from protocol import limits
from protocol.events import EVENT_TYPES
from store.schema import FORMAT_VERSION
from tests.store import formats

FIXTURES = sorted(formats.FIXTURES.glob("format-*.db"))
DOCS = Path(__file__).parents[2] / "docs"
ADVICE = "the format changed: raise FORMAT_VERSION, then run `python -m tests.store.formats`"


def recorded(fixture, what):
    return json.loads(fixture.with_suffix(f".{what}.json").read_text())


def as_far_as(old, new):
    """`new` without the keys that `old` lacks, since keys may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_an_old_log_gives_its_recorded_answers_and_goes_on(standin, fixture):
    expected = recorded(fixture, "answers")
    assert as_far_as(expected, formats.answers(standin, fixture, expected)) == expected
    assert standin.abg_json("send", "claude", "Hello")["ok"]
    assert standin.abg_json("log", "verify")["events"] > len(expected["events"])


def test_every_event_type_is_in_a_fixture():
    kept = {event["type"] for fixture in FIXTURES for event in recorded(fixture, "answers")["events"]}
    assert kept == set(EVENT_TYPES), ADVICE


def test_no_field_or_default_changes_unnoticed():
    assert formats.shapes() == recorded(formats.FIXTURES / f"format-{FORMAT_VERSION}.db", "shapes"), ADVICE
    for fixture in FIXTURES:
        old = recorded(fixture, "shapes")
        assert as_far_as(old, formats.shapes()) == old


def test_the_docs_list_every_event_type_and_limit():
    section = (DOCS / "log.md").read_text().partition("## Event types")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"`([a-z]+\.[a-z_]+)`", section)) == sorted(EVENT_TYPES)
    page = (DOCS / "reliability.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            assert f"| {f'{value >> 20} MiB' if name.endswith('BYTES') else f'{value:,}'} " in page, name
