"""A program that was written against any release still works."""

import jsonschema
import pytest

from tests.releases import asking, pins, surface, tour

pytestmark = pytest.mark.parametrize("release", pins.RELEASES, ids=lambda release: release.name)


def test_every_command_line_still_parses(release):
    root, refused = surface.root_command(), {}
    for words in pins.read_lines(release / "command-lines.jsonl"):
        try:
            surface.parse(root, words)
        except Exception as error:
            refused[" ".join(words)] = error
    assert not refused


def test_every_setting_still_has_its_effect(release, tmp_path):
    with asking.new_pair(tmp_path):
        for case, pinned in pins.read_lines(release / "settings.jsonl"):
            assert not pins.broken(pins.uncorrected(release, "", pinned), surface.settings_with(*case)), case


def test_every_tool_call_is_still_valid(release, standin):
    now = surface.tools(standin)
    for name, schema in pins.read_lines(release / "tools.jsonl"):
        assert schema["properties"].keys() <= now[name]["properties"].keys(), name
        for call in surface.calls_of(schema):
            jsonschema.validate(call, now[name])


@pytest.mark.real
def test_every_exit_status_and_json_key_is_still_there(release, sandbox):
    pinned = pins.uncorrected(release, "", dict(pins.read_lines(release / "tour.jsonl")))
    assert pins.broken(pinned, tour.facts(sandbox)) == {}
