"""An agent of the person's settings, as the core is to know it."""

from bridge.agents.acp import dialects
from bridge.config.agents import AgentSetting
from bridge.core.pair import LEAD
from protocol.events.agents import AgentJoined, Traits


def profile(name: str, setting: AgentSetting) -> AgentJoined:
    shows_history = dialects.of(setting.command).shows_history
    traits = Traits(
        "turns", overheard=True, acks_resume=False, resumes_itself=False, shows_history=shows_history, steers=False
    )
    return AgentJoined(name, "acp", name, traits, reports_to=LEAD)
