"""An agent of the person's settings, as the core is to know it."""

import contextlib

from bridge.agents.acp import dialects
from bridge.config import agents
from bridge.config.agents import AgentSetting
from bridge.core.evolve.agents import joined
from bridge.core.pair import LEAD
from bridge.core.state import State
from protocol.errors import Refused
from protocol.events.agents import AgentJoined, Traits


def profile(name: str, setting: AgentSetting) -> AgentJoined:
    shows_history = dialects.of(setting.command).shows_history
    traits = Traits(
        "turns", overheard=True, acks_resume=False, resumes_itself=False, shows_history=shows_history, steers=False
    )
    return AgentJoined(name, "acp", name, traits, reports_to=LEAD)


def foresee(state: State) -> None:
    """Add to a replayed state those who will join as soon as a daemon reads the settings."""
    with contextlib.suppress(Refused):  # The daemon reports a broken file.
        for name, setting in agents.load().items():
            if name not in state.agents:
                joined(state, profile(name, setting), state.at)
