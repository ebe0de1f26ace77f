"""Keeping a branch the same at home and on the server, while either may move it.

The server keeps the tip on which the two last agreed. The end that has moved since then is followed by the one that
has not, so a reset comes home only over commits that the server had when it decided on it. If both have moved, only a
fast-forward will do.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

HEADS, AGREED = "refs/heads/", "refs/abg/agreed/"

Way = Literal["same", "home", "out", "apart"]


def belongs_to_a_task(name: str) -> bool:
    return re.match(r"abg/t\d+-", name) is not None


class Branch(NamedTuple):
    name: str
    here: str | None
    there: str | None
    agreed: str | None

    @property
    def ref(self) -> str:
        return HEADS + self.name

    @property
    def agreed_ref(self) -> str:
        """Flat, since git cannot keep `night` beside `night/2`."""
        return AGREED + quote(self.name, safe="", errors="surrogateescape")

    @property
    def belongs_to_a_task(self) -> bool:
        return belongs_to_a_task(self.name)

    def way(self, is_ancestor: Callable[[str, str], bool]) -> Way:
        if self.here == self.there:
            return "same"
        if self.here == self.agreed:
            return "home" if self.there or self.belongs_to_a_task else "out"  # Only `task prune` deletes a branch.
        if self.there in (self.agreed, None):
            return "out"
        if not self.here or (self.there and is_ancestor(self.here, self.there)):
            return "home"
        return "out" if self.there and is_ancestor(self.there, self.here) else "apart"


def named(refs: dict[str, str], prefix: str) -> dict[str, str]:
    return {ref.removeprefix(prefix): id for ref, id in refs.items() if ref.startswith(prefix)}


def compare(here: dict[str, str], there: dict[str, str], also: Callable[[str], bool]) -> list[Branch]:
    """From each end's refs: the branches that have crossed before, and those that are `also` to."""
    ours, theirs = named(here, HEADS), named(there, HEADS)
    agreed = {unquote(name, errors="surrogateescape"): id for name, id in named(there, AGREED).items()}
    names = sorted({*agreed, *filter(also, {*ours, *theirs})})
    return [Branch(name, ours.get(name), theirs.get(name), agreed.get(name)) for name in names]
