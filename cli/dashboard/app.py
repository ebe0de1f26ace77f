"""The dashboard: it follows the log off the UI thread, and moves through time, searches and pairs."""

import asyncio
import contextlib
from typing import ClassVar

from msgspec.structs import replace
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.theme import Theme
from textual.widgets import OptionList, Static

from bridge.core.pair import AGENTS
from bridge.views.dashboard import PAGE_MESSAGES, Focus, Observer, Scene, message_beside, moment_at
from bridge.views.history import MessageView
from bridge.views.inbox import EntryView
from bridge.views.task_view import TaskView
from bridge.worktree.task_work import TaskWork
from cli.arguments.options import parse_time
from cli.dashboard import board, words
from cli.dashboard.controls import KEYS, Controls
from cli.dashboard.dialogs import Menu, Page, TextBox
from cli.dashboard.panes import AgentPane, Bar, Rows, label
from cli.terminal.output import one_line, safe
from protocol.errors import Refused
from store.pairs import all_pairs

# Often enough for the seconds to count evenly.
LOOK_SECONDS = 0.5
# From this many rows up, the charts get more of them, and the lists have rules between their entries.
TALL_ROWS = 36
# The list and the board keep to the latest, so that a long history costs no layout.
LISTED_TASKS, BOARD_TASKS = 30, 300
THEMES = (
    Theme(
        "dark",
        primary="#5aa2f0",
        warning="#e5a83b",
        error="#f0625d",
        success="#4cbb6c",
        foreground="#dde1e6",
        background="#14171c",
        surface="#1d2128",
        panel="#262b34",
        variables={"claude": "#e8926c", "codex": "#58c4c0", "other": "#b39df0", "dim": "#8d96a1"},
    ),
    Theme(
        "light",
        primary="#1a63c4",
        warning="#a86400",
        error="#c9302c",
        success="#1c7c3c",
        foreground="#1f2328",
        background="#ffffff",
        surface="#f5f6f8",
        panel="#e6e9ee",
        dark=False,
        variables={"claude": "#b9532a", "codex": "#0d7d7a", "other": "#6b4bc4", "dim": "#646d78"},
    ),
)


class Dashboard(App[None]):
    TITLE = "abg watch"
    CSS_PATH = "style.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#talk, .dialog Input, OptionList.dialog, VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(key, f"control('{name}')") for key, name in KEYS.items()),
        Binding("b", "board"),
        Binding("slash", "search"),
        Binding("t", "travel"),
        Binding("left", "step(-1)"),
        Binding("right", "step(1)"),
        Binding("left_square_bracket", "skip(False)"),
        Binding("right_square_bracket", "skip(True)"),
        Binding("g", "go_to_time"),
        Binding("escape", "leave"),
        Binding("o", "switch_pair"),
        Binding("l", "switch_theme"),
        Binding("question_mark", "help"),
        Binding("q,ctrl+c", "quit"),
    ]

    def __init__(self, observer: Observer, scene: Scene, theme: str = "dark") -> None:
        super().__init__()
        self.observer, self.scene, self.wanted = observer, scene, scene.focus
        self.changed = asyncio.Event()  # Set to have the log looked at now.
        self.inbox: Rows[EntryView] = Rows("inbox", lambda entry: entry.id or entry.command)  # Not all are in the log.
        self.talk: Rows[MessageView] = Rows("talk", lambda message: message.id, tail=True)
        self.tasks: Rows[TaskView] = Rows("tasks", lambda task: task.id)
        self.listed: object = None  # What the two long lists were last drawn from.
        self.top, self.keys = Bar(id="top"), Bar(id="keys")
        self.agents = {name: AgentPane() for name in AGENTS}
        self.agent_row = Horizontal(*self.agents.values(), id="agents")
        self.others = Static(id="others")
        self.on_board = False
        self.controls = Controls(self)
        for each in THEMES:
            self.register_theme(each)
        self.theme = theme

    def compose(self) -> ComposeResult:
        lists = Horizontal(self.talk, self.tasks, id="lists")
        yield from (self.top, self.agent_row, self.others, self.inbox, lists, self.keys)

    def on_mount(self) -> None:
        self.show(self.scene)
        if any(run.open + run.ended > 1 for run in self.scene.runs):
            self.action_board()
        self.run_worker(self.follow())

    def on_resize(self) -> None:
        self.changed.set()

    async def follow(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.changed.wait(), LOOK_SECONDS)
            self.changed.clear()
            try:
                self.show(await asyncio.to_thread(self.observer.look, self.wanted))
            except (Refused, OSError) as error:
                self.top.show(Content.styled(one_line(str(error)), words.BAD))

    def show(self, scene: Scene) -> None:
        if not self.top.is_attached:  # The app is closing.
            return
        before, self.scene = self.scene, scene
        past, roomy = scene.focus.through is not None, self.size.height >= TALL_ROWS
        self.top.set_class(past, "past").show(words.top_line(scene))
        self.keys.show(words.keys(past, self.size.width - 2))
        self.show_agents(scene, roomy)
        self.inbox.show(scene.inbox, lambda entry: words.inbox_row(entry, scene.now))
        self.inbox.display = bool(scene.inbox)
        hint = Content() if past else words.entry_keys(self.inbox.chosen)
        label(self.inbox, Content(f"Waiting for you ({len(scene.inbox)})"), hint)
        if scene.pair != before.pair or replace(scene.focus, count=before.focus.count) != before.focus:
            self.talk.forget()
        moment = scene.pair, scene.seq, scene.running, scene.now // 60, scene.focus, self.size, self.on_board
        if moment != self.listed:
            self.listed = moment
            self.show_conversation(scene, roomy)
            self.show_tasks(scene, roomy)

    def show_agents(self, scene: Scene, roomy: bool) -> None:
        self.agent_row.set_class(roomy, "tall").set_class(not scene.quota, "bare")
        for doing in scene.members:
            if pane := self.agents.get(doing.name):
                pane.show(doing, [series for series in scene.quota if series.agent == doing.name], scene.now)
        others = words.others([doing for doing in scene.members if doing.name not in self.agents], scene.now)
        if others != self.others.content:
            self.others.update(others)
        self.others.display = bool(others)

    def show_conversation(self, scene: Scene, roomy: bool) -> None:
        query, characters = scene.focus.query, self.size.width * (2 if roomy else 1)
        self.talk.show(scene.messages, lambda entry: words.message(entry, query, characters), ruled=roomy)
        count = f"{len(scene.messages) or 'No message'}{'+' * (len(scene.messages) == scene.focus.count)}"
        titles = (one_line(f"{count} with “{query}”"), "esc all messages") if query else ("Conversation", "")
        label(self.talk, *map(Content, titles))

    def show_tasks(self, scene: Scene, roomy: bool) -> None:
        tasks = scene.board.tasks[: BOARD_TASKS if self.on_board else LISTED_TASKS]
        if self.on_board:
            self.tasks.show(tasks, board.BoardLayout(scene, tasks, self.size.width).row)
        else:
            self.tasks.show(tasks, lambda task: board.card(task, brief=task is not tasks[0]), ruled=roomy)
        self.tasks.display = bool(tasks) or self.on_board
        titles = (board.caption(scene), "enter open · b conversation") if self.on_board else ("Tasks", "")
        label(self.tasks, *map(Content, titles))

    def tell(self, text: str, *, trouble: bool = False) -> None:
        self.notify(safe(text), severity="error" if trouble else "information", markup=False)

    def look(self, focus: Focus) -> None:
        self.wanted = focus
        self.changed.set()

    def travel_to(self, seq: int | None) -> None:
        if seq is None or self.scene.last_seq:
            self.look(Focus(seq if seq is None else min(max(seq, 1), self.scene.last_seq)))

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        is_at_top = self.talk.highlighted == 0 and len(self.talk.entries) == self.wanted.count
        if event.option_list is self.talk and is_at_top:
            self.look(replace(self.wanted, count=self.wanted.count + PAGE_MESSAGES))
        elif event.option_list is self.inbox:
            self.changed.set()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self.tasks and (task := self.tasks.chosen):
            self.run_worker(self.open_task(task))
        elif event.option_list is self.inbox and (entry := self.inbox.chosen):
            self.push_screen(Page(entry.name, words.entry_page(entry)))
        elif event.option_list is self.talk and (message := self.talk.chosen):
            self.push_screen(Page(message.id, words.message_page(message)))

    async def open_task(self, task: TaskView) -> None:
        page = await asyncio.to_thread(board.page_with_diff, TaskWork(self.scene.pair), task)
        await self.push_screen(Page(task.id, page))

    def action_board(self) -> None:
        self.on_board = not self.on_board
        self.talk.display = not self.on_board
        self.show(self.scene)
        (self.tasks if self.on_board else self.talk).focus()

    def action_control(self, name: str) -> None:
        if self.wanted.through is None:
            self.run_worker(getattr(self.controls, name)())
        else:
            self.tell("This is the past. Press t for the present first.", trouble=True)

    def action_search(self) -> None:
        def search(answer: tuple[int, str] | None) -> None:
            if answer:
                if self.on_board:
                    self.action_board()
                self.look(Focus(self.wanted.through, answer[1].strip()))
                self.talk.focus()

        self.push_screen(TextBox("Search the conversation"), search)

    def action_travel(self) -> None:
        chosen = self.talk.chosen if self.wanted.query or not self.talk.at_end else None
        self.travel_to(chosen.seq if chosen else self.scene.seq if self.wanted.through is None else None)

    def action_step(self, events: int) -> None:
        if self.wanted.through or events < 0:
            self.travel_to((self.wanted.through or self.scene.seq) + events)

    async def action_skip(self, onward: bool) -> None:
        if self.wanted.through or not onward:
            seq = self.wanted.through or self.scene.seq
            with contextlib.suppress(Refused):  # The top line says what is wrong with the log.
                self.travel_to(await asyncio.to_thread(message_beside, self.observer.pair, seq, onward))

    def action_go_to_time(self) -> None:
        async def go(answer: tuple[int, str] | None) -> None:
            try:
                if answer:
                    self.travel_to(await asyncio.to_thread(moment_at, self.observer.pair, parse_time(answer[1])))
            except Refused as refusal:
                self.tell(str(refusal), trouble=True)

        self.push_screen(TextBox("Go to a time, such as 2h or 2026-03-01T22:00"), go)

    def action_leave(self) -> None:
        self.look(Focus(self.wanted.through if self.wanted.query else None))

    def action_switch_pair(self) -> None:
        here = self.observer.pair
        pairs = sorted((pair for pair in all_pairs(here.base) if pair != here), key=lambda pair: pair.cwd != here.cwd)

        def switch(index: int | None) -> None:
            if index is not None:
                self.observer = Observer(pairs[index])
                self.look(Focus())

        if pairs:
            names = [Content.assemble((one_line(pair.name), "bold"), f"  {one_line(pair.cwd)}") for pair in pairs]
            self.push_screen(Menu("Switch to", names), switch)
        else:
            self.tell("There is no other pair.")

    def action_switch_theme(self) -> None:
        self.theme = "light" if self.theme == "dark" else "dark"

    def action_help(self) -> None:
        self.push_screen(Page("Keys", words.help_page()))
