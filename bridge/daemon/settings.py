"""Keeps the log's account of the settings equal to the files and the launchers' variables."""

import os

from bridge import config
from bridge.core.commands import Note
from bridge.runtime.engine import Engine
from protocol.events.budget import Configured


class SettingsWatcher:
    def __init__(self, engine: Engine, overrides: dict[str, str]) -> None:
        self.engine, self.overrides = engine, overrides
        self.paths = config.config_paths(engine.pair.cwd)
        self.stamps: object = None
        engine.on_loss.append(self.forget)

    def forget(self) -> None:
        self.stamps = None

    def override(self, overrides: dict[str, str]) -> None:
        self.overrides = self.overrides | config.overrides_from(overrides)
        self.forget()
        self.refresh()

    def refresh(self) -> None:
        if (stamps := [stamp(path) for path in self.paths]) == self.stamps:
            return
        state = self.engine.state
        loaded = config.load(self.engine.pair.cwd, self.overrides, state.settings)
        event = Configured(loaded.settings, config.loggable(self.overrides), loaded.warnings, loaded.broken)
        logged = Configured(state.settings, state.overrides, state.config_warnings, state.config_error)
        self.stamps = stamps
        if event != logged or not state.configured:
            self.engine.tell(Note(event))


def stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
