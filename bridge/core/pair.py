"""The two agents that every pair begins with. No other part of the core knows an agent by name.

A log names them nowhere: it implies them, on accounts of their own names, each reporting to the other.
"""

from protocol.events.agents import AgentJoined, Traits

CLAUDE, CODEX = AGENTS = ("claude", "codex")

FOUNDERS = (
    AgentJoined(
        CLAUDE,
        "claude",
        CLAUDE,
        Traits("pushes", overheard=False, acks_resume=True, resumes_itself=True, shows_history=True),
        reports_to=CODEX,
    ),
    AgentJoined(
        CODEX,
        "codex",
        CODEX,
        Traits("turns", overheard=True, acks_resume=False, resumes_itself=False, shows_history=True),
        reports_to=CLAUDE,
    ),
)

# The budget's advice is for the lead, which hands work to the helper. The helper also builds by default.
LEAD, HELPER = CLAUDE, CODEX
