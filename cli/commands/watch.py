"""`abg watch`."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from cli import commands
from cli.arguments import selection
from protocol.errors import Refused

PANEL = commands.LOOK
# The values of COLORFGBG's last field that stand for white.
LIGHT_BACKGROUNDS = ("7", "15")


class Shade(StrEnum):
    dark = "dark"
    light = "light"


def command(
    theme: Annotated[
        Shade | None, typer.Option(envvar="AGENTBRIDGE_THEME", help="By default dark, unless COLORFGBG says light.")
    ] = None,
) -> None:
    """Open the live dashboard: conversation, quota, tasks and what waits for you. Press ? for its keys.

    Example: `abg watch --theme light`
    """
    if not (os.isatty(0) and os.isatty(1)):
        raise Refused("no_terminal", "The dashboard needs a terminal: use `abg status` or `abg history -f` here.")
    from bridge.views.dashboard import Focus, Observer
    from cli.dashboard.app import Dashboard

    light = os.environ.get("COLORFGBG", "").rpartition(";")[2] in LIGHT_BACKGROUNDS
    observer = Observer(selection.pair())
    dashboard = Dashboard(observer, observer.look(Focus()), (theme or (Shade.light if light else Shade.dark)).value)
    dashboard.run()
    raise typer.Exit(dashboard.return_code or 0)
