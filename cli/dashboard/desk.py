"""What the dashboard and its orders share: the scene on show, the lists to choose from, and a way to answer."""

import asyncio

from textual.app import App

from bridge.views.dashboard import Scene
from cli.dashboard.panes import Rows
from protocol.visible import safe


class Desk(App[None]):
    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.scene = scene
        self.changed = asyncio.Event()  # Set to have the log looked at now.
        self.inbox, self.talk, self.tasks = Rows("inbox"), Rows("talk", tail=True), Rows("tasks")

    def tell(self, text: str, *, trouble: bool = False) -> None:
        self.notify(safe(text), severity="error" if trouble else "information", markup=False)
