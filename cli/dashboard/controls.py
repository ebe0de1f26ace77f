"""The keys that speak to the daemon. Each asks what it must, and then sends one request off the UI thread."""

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace
from textual.content import Content

from bridge.admin import lifecycle
from bridge.core.inbox_kinds import Verb
from bridge.core.pair import CODEX
from bridge.core.state import title
from bridge.views.inbox import EntryView, in_full
from bridge.views.task_words import who
from cli.dashboard import board, words
from cli.dashboard.dialogs import Menu, Page, TextBox
from cli.terminal.output import safe
from protocol import control
from protocol.errors import Refused

if TYPE_CHECKING:
    from cli.dashboard.app import Dashboard

KEYS = {"s": "send", "p": "pause", "c": "go_on", "a": "approve", "d": "deny", "r": "answer", "x": "cancel"}


class Controls:
    def __init__(self, app: "Dashboard") -> None:
        self.app = app
        self.recipient = CODEX  # The last one written to is offered first.
        self.unsent = ""  # A refused message is offered again.

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.app.scene.members)

    async def ask(self, request: control.Grant, done: str) -> bool:
        try:
            await asyncio.to_thread(lifecycle.ask, self.app.scene.pair, replace(request, by="dashboard"))
        except (Refused, OSError) as error:
            self.app.tell(str(error), trouble=True)
            return False
        self.app.tell(done)
        self.app.changed.set()
        return True

    def entry(self, verb: Verb) -> EntryView | None:
        """The chosen entry if `verb` settles it; else, unless the person is choosing, the oldest that it does."""
        inbox = self.app.inbox
        entries = [inbox.chosen] if inbox.has_focus and inbox.chosen else inbox.entries
        found = next((entry for entry in entries if entry.action(verb)), None)
        if found is None:
            self.app.tell(f"There is nothing {'in this entry ' * inbox.has_focus}to {verb}.")
        return found

    async def send(self) -> None:
        names = sorted(self.members, key=lambda name: name != self.recipient)
        titles = [f"Message to {title(name)}" for name in names]
        prompt = TextBox(*titles, text=self.unsent, hint="enter send · tab other agent · esc back")
        if answer := await self.app.push_screen_wait(prompt):
            to, text = names[answer[0]], answer[1]
            self.recipient = to
            sent = await self.ask(control.Send(to, text), f"Queued for {title(to)}.")
            self.unsent = "" if sent else text

    async def answer(self) -> None:
        if (entry := self.entry("answer")) and entry.id:
            prompt = TextBox(f"Answer {entry.id}", about=safe(entry.text), hint="enter answer · esc back")
            if answer := await self.app.push_screen_wait(prompt):
                await self.ask(control.Answer(entry.id, answer[1], shown=entry.revision or ""), f"Answered {entry.id}.")

    async def pause(self) -> None:
        choices = [self.members, *((name,) for name in self.members)]
        names = [who(agents) for agents in choices]
        index = await self.app.push_screen_wait(Menu("Pause the mail to", [Content(name) for name in names]))
        if index is not None:
            await self.ask(control.Pause(choices[index]), f"Paused {names[index]}. Press c to continue.")

    async def go_on(self) -> None:
        if entry := self.entry("continue"):
            # One key paused them all, so one frees them.
            together = entry.kind == "pause" and not self.app.inbox.has_focus
            for each in [e for e in self.app.inbox.entries if e.kind == "pause"] if together else [entry]:
                await self.ask(control.Continue(str(each.id)), f"Lifted {each.id}.")

    async def approve(self) -> None:
        await self.permit("approve", "Approved")

    async def deny(self) -> None:
        await self.permit("deny", "Denied")

    async def permit(self, verb: Verb, done: str) -> None:
        """The list cuts a long command short, and an entry a long plan, so the person sees it whole first."""
        if (entry := self.entry(verb)) is None or entry.id is None:
            return
        plan = next((task.plan for task in self.app.scene.board.tasks if task.id == entry.task), None)
        text, allow = in_full(entry, plan), verb == "approve"
        if await self.app.push_screen_wait(Page(entry.id, Content(safe(text)), verb, read_first=allow)):
            await self.ask(control.Permit(entry.id, allow, shown=entry.revision or ""), f"{done} {entry.id}.")

    async def cancel(self) -> None:
        app = self.app
        if app.tasks.has_focus and (task := app.tasks.chosen) and not task.outcome:
            await self.confirm_cancel(task.id, control.CancelTask(task.id), board.page_of(task))
        elif not app.tasks.has_focus and (message := app.talk.chosen) and message.state in ("queued", "held"):
            await self.confirm_cancel(message.id, control.Cancel(message.id), words.message_page(message))
        else:
            app.tell("Choose a queued or held message, or an open task, to cancel.")

    async def confirm_cancel(self, name: str, request: control.Control, page: Content) -> None:
        if await self.app.push_screen_wait(Page(name, page, "cancel it")):
            await self.ask(request, f"Cancelled {name}.")
