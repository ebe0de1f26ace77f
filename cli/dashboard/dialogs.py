"""The small windows over the dashboard."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.events import Paste
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static


def frame(box: VerticalScroll | OptionList, title: str, hint: str) -> None:
    box.add_class("dialog")
    box.border_title, box.border_subtitle = Content(title), Content(hint)


class TextBox(ModalScreen[tuple[int, str]]):
    """One line of text. Tab moves through `titles`, and the answer says which was showing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss"), Binding("tab", "turn", priority=True)]

    def __init__(self, *titles: str, text: str = "", about: str = "", hint: str = "enter go · esc back") -> None:
        super().__init__()
        self.titles, self.turn, self.hint = titles, 0, hint
        line = Line(text, compact=True, select_on_focus=False)
        self.box = VerticalScroll(*[Static(Content(f"{about}\n"))] * bool(about), line, can_focus=False)

    def compose(self) -> ComposeResult:
        frame(self.box, self.titles[0], self.hint)
        yield self.box

    def action_turn(self) -> None:
        self.turn = (self.turn + 1) % len(self.titles)
        frame(self.box, self.titles[self.turn], self.hint)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss((self.turn, event.value))


class Line(Input):
    def _on_paste(self, event: Paste) -> None:
        """Textual would keep only the first line."""
        self.replace(" ".join(event.text.splitlines()), *self.selection)
        event.prevent_default().stop()


class Page(ModalScreen[bool]):
    """A text in full. With `verb`, it asks whether to do that; with `read_first`, only once its end is in sight."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,n", "dismiss(False)"),
        Binding("y,enter", "agree"),
    ]

    def __init__(self, title: str, body: Content, verb: str = "", *, read_first: bool = False) -> None:
        super().__init__()
        self.box, self.verb, self.read_first = VerticalScroll(Static(body)), verb, read_first
        frame(self.box, title, f"y {verb} · esc back" if verb else "esc back")

    def compose(self) -> ComposeResult:
        yield self.box

    def action_agree(self) -> None:
        if self.read_first and self.box.scroll_y < self.box.max_scroll_y:
            self.box.scroll_page_down(animate=False)
            self.box.border_subtitle = Content(f"y read on, and at the end {self.verb} · esc back")
        else:
            self.dismiss(True)


class Menu(ModalScreen[int]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss")]

    def __init__(self, title: str, choices: list[Content]) -> None:
        super().__init__()
        self.box = OptionList(*choices)
        frame(self.box, title, "enter choose · esc back")

    def compose(self) -> ComposeResult:
        yield self.box

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(event.option_index)
