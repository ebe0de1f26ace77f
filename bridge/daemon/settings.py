"""Keeps the log's account of the settings, and of the team, equal to the files and the launchers' variables."""

from bridge import config
from bridge.agents.acp import membership
from bridge.config import agents
from bridge.core.commands import Configure, Enrol
from bridge.runtime.engine import Engine
from protocol.errors import Refused
from store.files import stamp


class SettingsWatcher:
    def __init__(self, engine: Engine, overrides: dict[str, str]) -> None:
        self.engine, self.overrides = engine, overrides
        self.paths = config.config_paths(engine.pair.cwd)
        self.stamps: object = None
        self.agents: dict[str, agents.AgentSetting] | None = None  # As last read, if they could be.
        engine.on_loss.append(self.forget)

    def forget(self) -> None:
        self.stamps = None

    def override(self, overrides: dict[str, str]) -> None:
        self.overrides = self.overrides | config.overrides_from(overrides)
        self.forget()
        self.refresh()

    def refresh(self) -> None:
        if (stamps := [stamp(path) for path in self.paths]) != self.stamps:
            self.stamps = stamps
            self.configure()
        members = {name for name, agent in self.engine.state.agents.items() if agent.starts_on_mail}
        if self.agents is not None and members != self.agents.keys():
            self.engine.tell(Enrol(tuple(membership.profile(*entry) for entry in self.agents.items())))

    def read_agents(self) -> str | None:
        """Return what is wrong with them."""
        try:
            self.agents = agents.load()
        except Refused as refusal:
            return str(refusal)
        return None

    def configure(self) -> None:
        loaded = config.load(self.engine.pair.cwd, self.overrides, self.engine.state.settings)
        problem, overrides = self.read_agents(), config.loggable(self.overrides)
        self.engine.tell(Configure(loaded.settings, overrides, loaded.warnings, loaded.broken or problem))
