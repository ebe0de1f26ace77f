"""`abg pause`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.core.state import AGENTS
from cli import commands, output, selection
from cli.options import AgentName, Json
from protocol import control

PANEL = commands.TASKS


def command(
    agent: Annotated[AgentName | None, typer.Argument(metavar="[claude|codex]", help="By default, both.")] = None,
    as_json: Json = False,
) -> None:
    """Hold an agent's mail until `abg continue`. A running turn finishes.

    Example: `abg pause codex`
    """
    agents, pair = (agent.value,) if agent else AGENTS, selection.pair()
    lifecycle.ask(pair, control.Pause(agents))
    if as_json:
        output.emit_json({"ok": True, "paused": agents})
    else:
        output.say(f"Paused {' and '.join(map(str.capitalize, agents))} until `{pair.command('continue')}`.")
