"""What the agents get beside a task's own text: the requirements and design files next to it."""

import re

from bridge.specs import folders
from bridge.specs.model import SPEC_BYTES, SpecError, printable
from bridge.specs.spec import read_file

# About 25,000 tokens, paid again for each task and each review. A file that does not fit is only named.
CONTEXT_BYTES = 100_000


class Context:
    def __init__(self, path: str, whole: str = "") -> None:
        """`whole` is the text of the list that the tasks were taken from, if they are to get it."""
        self.warnings: list[str] = []
        self._path = path
        self._room = CONTEXT_BYTES
        self._sections = [section for file in folders.neighbours(path) if (section := self._neighbour(file))]
        if whole:
            self._sections.append(self._quoted(path, whole))

    def around_whole(self, text: str) -> str:
        return _within_limit(text, self._sections)

    def around(self, part: str) -> str:
        scope = (
            f"This is one task of several in {printable(self._path)}. Build only this one, and leave that file as it "
            "is: the other tasks are built apart, and their progress is kept elsewhere."
        )
        return _within_limit(part, [scope, *self._sections])

    def _neighbour(self, path: str) -> str:
        try:
            return self._quoted(path, read_file(path))
        except SpecError as error:
            self.warnings.append(f"{path} is left out of the context. {error}")
            return ""

    def _quoted(self, path: str, text: str) -> str:
        heading, size = f"## For context: {printable(path)}", len(text.encode())
        if size > self._room:
            self.warnings.append(f"{path} is too long to give to each task, so they are told to read it.")
            return f"{heading}\n\nIt is too long to show here. Read it."
        self._room -= size
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{heading}\n\n{fence}\n{text.strip()}\n{fence}"


def _within_limit(text: str, sections: list[str]) -> str:
    whole = "\n\n".join([text.rstrip(), *sections]) if sections else text
    if len(whole.encode()) > SPEC_BYTES:
        raise SpecError("With its context, a task is over 1 MB. Move details to files that it names.")
    return whole
