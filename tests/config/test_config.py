import json
import os
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge import config
from bridge.config.keys import ALERT_COMMAND, ALERT_DESKTOP, KEYS, Number
from bridge.config.layers import resolve
from protocol.settings import BudgetSettings, Settings, Tier


class Files:
    def __init__(self, root):
        self.root = str(root)
        self.user, self.project = map(Path, config.config_paths(self.root))
        for path in (self.user, self.project):
            path.parent.mkdir(parents=True)

    def load(self, project=None, user=None, last_good=None, **variables):
        for path, content in ((self.project, project), (self.user, user)):
            if content is not None:
                path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        overrides = config.overrides_from({f"AGENTBRIDGE_{name}": value for name, value in variables.items()})
        return config.load(self.root, overrides, last_good)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    return Files(tmp_path)


def test_no_files_give_the_defaults(files):
    assert files.load() == (Settings(), (), None)


def test_the_file_that_init_writes_changes_only_the_tiers(files):
    budget = BudgetSettings(tier_balanced=Tier(effort="medium"), tier_eco=Tier(effort="low"))
    assert files.load(config.default_config()) == (Settings(budget), (), None)


def test_keys_of_the_old_tool_that_do_nothing_now_are_accepted(files):
    old = {
        "codex": {"appPort": 4500},
        "turnCoordination": {},
        "budget": {"parallel": {"timeWindowSec": 3600}},
    }
    assert files.load(old) == (Settings(), (), None)


def test_variables_beat_the_project_which_beats_the_user(files):
    user = {"budget": {"pauseAt": 70, "resumeBelow": 10, "syncDriftPct": 1}}
    project = {"budget": {"resumeBelow": 20, "syncDriftPct": 2}}
    loaded = files.load(project, user, BUDGET_SYNC_DRIFT_PCT="3", TURN_WATCHDOG_MS="1500", LOOP_GUARD_ROUNDS="")
    budget = BudgetSettings(pause_at=70, resume_below=20, sync_drift_pct=3)
    assert loaded == (Settings(budget, stall_seconds=1.5), (), None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_as_people_save_it(files, encoding):
    text = '{\r\n"budget": {"pauseAt": " 80.5 ", "enabled": "false", "maximize": {"wrapUpQuota": "3.9"}}}\r\n'
    budget = BudgetSettings(pause_at=80.5, enabled=False, wrap_up_quota=3)
    assert files.load(text.encode(encoding)) == (Settings(budget), (), None)


@pytest.mark.parametrize("bad", ["ten", None, True, [], 101, 0, float("nan"), ""])
def test_one_bad_value_costs_only_itself(files, bad):
    loaded = files.load({"budget": {"pauseAt": 70, "syncDriftPct": bad}})
    assert loaded.settings == Settings(BudgetSettings(pause_at=70))
    assert len(loaded.warnings) == 1
    assert "budget.syncDriftPct must be a number from 1 to 100" in loaded.warnings[0]


def test_a_bad_variable_leaves_the_files_value(files):
    loaded = files.load({"idleShutdownSeconds": 9}, IDLE_SHUTDOWN_MS="5")
    assert loaded.settings.idle_shutdown_seconds == 9
    assert "AGENTBRIDGE_IDLE_SHUTDOWN_MS must be a number from 100 to" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("budget", "warning"),
    [
        ({"maximize": 5}, "budget.maximize must be an object"),
        ({"pauseAt": 40, "resumeBelow": 40}, "both take their defaults"),
        ({"maximize": {"targetUtil": 90, "wrapUpQuota": 9}}, "all of budget.maximize takes its defaults"),
        ({"codexTierControl": True}, "stays off until budget.codexTiers.full"),
        ({"codexTiers": {"eco": {"model": " "}}}, "budget.codexTiers.eco must be an object"),
    ],
)
def test_what_is_set_aside_is_warned_of_once(files, budget, warning):
    loaded = files.load({"budget": budget})
    assert loaded.settings == Settings()
    assert [warning in text for text in loaded.warnings] == [True]


def test_a_project_cannot_speak_for_the_person(files):
    content = {
        "limits": {"loopGuardRounds": 0},
        "allowances": {"pairTokens": 5},
        "alerts": {"command": "ring"},
    }
    loaded = files.load(content)
    assert (loaded.settings, config.alert_command(os.environ)) == (Settings(), None)
    assert ["a project may not set" in warning for warning in loaded.warnings] == [True] * 3
    assert files.load({}, user=content) == (Settings(loop_guard_rounds=0, pair_tokens=5), (), None)
    assert config.alert_command(os.environ) == "ring"


def test_alert_variables_beat_the_users_file(files):
    environ = {"XDG_CONFIG_HOME": os.environ["XDG_CONFIG_HOME"]}
    assert config.desktop_alerts(environ)
    files.load(user={"alerts": {"command": "ring", "desktop": False}})
    assert not config.desktop_alerts(environ)
    environ |= {"AGENTBRIDGE_ALERT_COMMAND": "buzz", "AGENTBRIDGE_ALERT_DESKTOP": "1"}
    assert (config.alert_command(environ), config.desktop_alerts(environ)) == ("buzz", True)
    assert config.loggable(config.overrides_from(environ)) == {"AGENTBRIDGE_ALERT_DESKTOP": "1"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\r\n"budget": {\r\n"pauseAt" 1}}', "line 3, column 11"),
        (b"", "is empty"),
        (b'{"budget": {},\n}', "comma"),
        (b"{\n// mine\n}", "line 2, column 1: JSON has no comments"),
        (b"[]", "one JSON object"),
        (b"\0\1\2", "binary"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(b" " * 2**21, "over 1 MiB", id="huge"),
    ],
)
def test_a_broken_file_is_reported_and_the_last_good_settings_stay(files, content, cause):
    good = files.load({"budget": {"pauseAt": 70}}).settings
    loaded = files.load(content, last_good=good)
    assert loaded.settings == good
    assert cause in loaded.broken
    assert str(files.project) in loaded.broken


def test_a_broken_project_file_does_not_lift_the_persons_limits(files):
    os.mkfifo(files.project)
    loaded = files.load(user={"allowances": {"pairTurns": 4}})
    assert (loaded.settings.pair_turns, "not a regular file" in loaded.broken) == (4, True)


values = st.sampled_from([None, True, "", "full", [], {"model": "\ud800"}, 10**400]) | st.floats() | st.integers(0, 100)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(KEYS), values)))
def test_any_values_give_consistent_settings_that_can_be_logged(entries):
    content = {}
    for key, value in entries:
        *sections, name = key.path.split(".")
        section = content
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
    variables = {key.variable: str(value) for key, value in entries[::2] if key.variable}
    result = resolve([("file", "user", content)], variables)
    assert msgspec.json.decode(msgspec.json.encode(result), type=tuple[Settings, tuple[str, ...]]) == result
    assert result[0].budget.resume_below < result[0].budget.pause_at


def test_the_table_covers_every_setting():
    assert {key.field for key in KEYS} == {*Settings.__struct_fields__, *BudgetSettings.__struct_fields__} - {"budget"}


@pytest.mark.parametrize("key", [*KEYS, ALERT_COMMAND, ALERT_DESKTOP], ids=lambda key: key.path)
def test_the_manual_lists_the_key(key):
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text().splitlines()
    (row,) = (line for line in manual if line.startswith(f"| `{key.path}` |"))
    assert key.suffix is None or f"`{key.suffix}`" in row
    if isinstance(key.kind, Number):
        assert f"| {key.default} | {key.kind.low:.15g} to {key.kind.high:.15g} |" in row


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ({"pauseAt": 80}, "use budget.pauseAt"),
        ({"budget": {"pause_at": 80}}, "use budget.pauseAt"),
        ({"budget": {"targetUtil": 95}}, "use budget.maximize.targetUtil"),
        ({"budget.pauseAt": 80}, "use a nested object in place of the dots"),
    ],
)
def test_a_misplaced_setting_is_ignored_and_the_right_key_is_named(files, content, remedy):
    loaded = files.load(content | {"otherTool": {"enabled": True}})
    assert loaded.settings == Settings()
    assert [warning.rpartition("; ")[2] for warning in loaded.warnings] == [remedy]
