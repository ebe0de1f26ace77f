"""`abg pause`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.core.state import title
from bridge.views.phrases import listed
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, naming_agents
from cli.terminal import output
from protocol import control

PANEL = commands.TASKS


def command(
    agent: Annotated[str | None, typer.Argument(metavar="[AGENT]", help="By default, all of them.")] = None,
    as_json: Json = False,
) -> None:
    """Hold an agent's mail until `abg continue`. A running turn finishes.

    Example: `abg pause codex`
    """
    pair = selection.pair()
    with naming_agents():
        agents = lifecycle.ask(pair, control.Pause(() if agent is None else (agent,)))
    if as_json:
        output.emit_json({"ok": True, "paused": agents})
    else:
        output.say(f"Paused {listed([title(name) for name in agents])} until `{pair.command('continue')}`.")
