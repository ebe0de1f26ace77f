"""Settings, from the user-level file, then the project's file, then variables."""

from bridge.config.files import Loaded, alert_command, config_paths, desktop_alerts, load
from bridge.config.keys import default_config, loggable, overrides_from
from bridge.system.environment import user_config_path

__all__ = [
    "Loaded",
    "alert_command",
    "config_paths",
    "default_config",
    "desktop_alerts",
    "load",
    "loggable",
    "overrides_from",
    "user_config_path",
]
