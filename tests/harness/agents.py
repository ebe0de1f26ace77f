"""Where the real agents are, and the configuration that points them at a mock."""

import importlib.util
import json
import os
from pathlib import Path

DUMMY_KEY = "sk-ant-dummy-key-for-a-mock-on-loopback"
APPROVED_KEY_CHARS = 20  # Claude Code remembers an approved key by this many final characters.

# Otherwise Claude Code starts in auto mode, whose check a mock cannot answer.
CLAUDE_SETTINGS = {"permissions": {"defaultMode": "default"}}

CODEX_CONFIG = """\
model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false
{extra}
[analytics]
enabled = false

[features]
plugins = false  # Their catalogue is fetched from the network.

[feedback]
enabled = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[projects.{project}]
trust_level = "trusted"
"""


def real_codex():
    return _binary("ABG_TEST_CODEX", "codex_cli_bin", "bin/codex")


def real_claude():
    return _binary("ABG_TEST_CLAUDE", "claude_agent_sdk", "_bundled/claude")


def _binary(variable, package, inside):
    if override := os.environ.get(variable):
        path = Path(override).absolute()
    else:
        spec = importlib.util.find_spec(package)  # Not an import, which takes a second.
        assert spec, f"{package} is not installed: install the `test` extra, or set {variable}"
        path = Path(spec.origin).parent / inside
    assert os.access(path, os.X_OK), f"{path} is not an executable: check {variable}"
    return path


def configure_codex(home, project, url, extra):
    config = CODEX_CONFIG.format(url=url, project=json.dumps(str(project)), extra=extra)
    (home / "config.toml").write_text(config)


def configure_claude(config_dir, project, url, settings):
    """Answers the first-run dialogs. Returns the environment that Claude Code needs."""
    answers = {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNudge": True,
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
        "customApiKeyResponses": {"approved": [DUMMY_KEY[-APPROVED_KEY_CHARS:]], "rejected": []},
    }
    (config_dir / ".claude.json").write_text(json.dumps(answers))
    (config_dir / "settings.json").write_text(json.dumps(CLAUDE_SETTINGS | settings))
    return {"ANTHROPIC_API_KEY": DUMMY_KEY, "ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_MAX_RETRIES": "0"}
