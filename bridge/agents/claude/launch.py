"""What every start of Claude Code needs to join a pair, whether in a `terminal` or as a headless `process`."""

import msgspec

from bridge.system import environment
from protocol.events.agents import AgentJoined
from protocol.mcp import SERVER_NAME
from store.pairs import Pair


class Invocation(msgspec.Struct):
    argv: list[str]
    env: dict[str, str]


def joining_flags(pair: Pair, profile: AgentJoined) -> list[str]:
    whose = [f"--agent={profile.name}", f"--role={profile.role}", "--delivery=pushes"] if profile.task else []
    program, *words = environment.abg_command("mcp", "--dir", pair.dir, *whose)
    server = {"command": program, "args": words, "alwaysLoad": True}
    servers = {"mcpServers": {SERVER_NAME: server}}
    return [
        f"--mcp-config={msgspec.json.encode(servers).decode()}",
        f"--allowedTools=mcp__{SERVER_NAME}",
        *([f"--model={profile.model}"] if profile.model else []),
        *([f"--effort={profile.effort}"] if profile.effort else []),
    ]


def variables(agent: str, launch: str, modes: dict[str, bool]) -> dict[str, str]:
    """What our hooks and our server learn of the launch that they belong to."""
    return {
        "AGENTBRIDGE_LAUNCH": launch,
        "AGENTBRIDGE_LAUNCH_AGENT": agent,
        "AGENTBRIDGE_LAUNCH_MODE": ",".join(mode for mode, on in modes.items() if on),
    }
