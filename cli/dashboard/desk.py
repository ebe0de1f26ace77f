"""What the dashboard and its orders share: the scene on show, the lists to choose from, and a way to answer."""

import asyncio

from textual.app import App

from bridge.views.dashboard import Scene
from bridge.views.history import MessageView
from bridge.views.inbox import EntryView
from bridge.views.task_view import TaskView
from cli.dashboard.panes import Rows
from protocol.visible import safe


class Desk(App[None]):
    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self.scene = scene
        self.changed = asyncio.Event()  # Set to have the log looked at now.
        self.inbox: Rows[EntryView] = Rows("inbox", lambda entry: entry.id or entry.command)  # Not all are in the log.
        self.talk: Rows[MessageView] = Rows("talk", lambda message: message.id, tail=True)
        self.tasks: Rows[TaskView] = Rows("tasks", lambda task: task.id)

    def tell(self, text: str, *, trouble: bool = False) -> None:
        self.notify(safe(text), severity="error" if trouble else "information", markup=False)
