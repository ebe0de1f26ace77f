"""`abg pause`."""

from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.views.task_words import who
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
    output.result(as_json, {"paused": agents}, f"Paused {who(agents)} until `{pair.command('continue')}`.")
