"""A program that follows the latest release's manual still works."""

import jsonschema

from tests.releases import asking, pins, surface, tour

RELEASE = pins.RELEASES[-1]


def test_every_command_line_still_parses():
    root, refused = surface.root_command(), {}
    lines = {"abg " + " ".join(words): words for words in pins.read_lines(RELEASE / "command-lines.jsonl")}
    for line, words in pins.uncorrected(RELEASE, "", lines).items():
        try:
            surface.parse(root, words)
        except Exception as error:
            refused[line] = error
    assert not refused


def test_every_setting_still_has_its_effect(tmp_path):
    with asking.new_pair(tmp_path):
        for case, pinned in pins.read_lines(RELEASE / "settings.jsonl"):
            assert not pins.broken(pins.uncorrected(RELEASE, "", pinned), surface.settings_with(*case)), case


def test_every_tool_call_is_still_valid(standin):
    now = surface.tools(standin)
    for name, schema in pins.read_lines(RELEASE / "tools.jsonl"):
        assert pins.uncorrected(RELEASE, f"{name} ", schema["properties"]).keys() <= now[name]["properties"].keys()
        for call in surface.calls_of(schema):
            jsonschema.validate(call, now[name])


def test_every_exit_status_and_json_key_is_still_there(standin):
    standin.use_standin_claude()
    pinned = pins.uncorrected(RELEASE, "", dict(pins.read_lines(RELEASE / "tour.jsonl")))
    assert pins.broken(pinned, tour.facts(standin)) == {}
