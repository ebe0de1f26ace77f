"""How the screens tell apart those who speak."""

from bridge.core.pair import AGENTS
from bridge.core.state import BRIDGE, HUMAN, title


def name_of(speaker: str) -> str:
    return "You" if speaker == HUMAN else title(speaker)


def colour_of(speaker: str) -> str:
    """The name of its colour in a style sheet. A session has its member's."""
    member = speaker.partition("-")[0]
    return member if member in (*AGENTS, HUMAN, BRIDGE) else "guest"
