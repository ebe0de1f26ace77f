"""Which of an order's items have been built before, and what has become of that work."""

from typing import Literal

from msgspec import Struct

from bridge.core.admission import edits, notes, whereabouts
from bridge.core.admission.facts import Ancestry, Facts, Known
from bridge.core.state import State
from protocol import control
from protocol.errors import Refused


class Finding(Struct, frozen=True):
    """What `task` means for an item. One that is `revised` is followed up, and its `brief` says how."""

    how: Literal["new", "done", "revised", "rejected"]
    task: Known | None = None
    notes: tuple[str, ...] = ()
    brief: str = ""


class Built:
    """For work in worktrees. If the branch `restarts`, it will have what the base has."""

    def __init__(self, state: State, order: control.Order, facts: Facts, ancestry: Ancestry, restarts: bool) -> None:
        self.state, self.order, self.abg, self.ancestry = state, order, facts.abg, ancestry
        self.into, self.is_on_base = ancestry.inquiry.into, restarts or ancestry.tip is None

    def is_at_start(self, known: Known) -> bool:
        return known.commit in self.ancestry.on_branch or (self.is_on_base and known.commit in self.ancestry.in_base)

    def place_of(self, known: Known) -> whereabouts.Whereabouts:
        """As seen from this order's branch, to which the work of another is lost unless it starts with that."""
        place = whereabouts.of(known, self.ancestry)
        if known.is_carried:
            return place if self.into in ("", self.state.tasks[known.id].terms.into) else "lost"
        return "lost" if place == "taken" and known.branch != self.into and not self.is_at_start(known) else place

    def is_at_hand(self, known: Known) -> bool:
        return self.place_of(known) in whereabouts.AT_HAND

    def find(self, item: control.Item, built: list[Known]) -> Finding:
        own = [known for known in built if known.is_of(item)]
        if not own and (kin := edits.regrouped(item, self.order.items, filter(self.is_at_hand, built))):
            ids = " and ".join(known.id for known in kin)
            return Finding("done", kin[0], (f"{item.name} is left out: all that it asks for was merged with {ids}.",))
        built = [known for known in built if known.is_of(item) or known.is_like(item)]
        rejected = [known for known in built if self.place_of(known) in whereabouts.REJECTED]
        if at_hand := list(filter(self.is_at_hand, own)):
            return self.since_merged(item, at_hand, rejected)
        return self.since_rejected(item, rejected) if rejected else self.since_lost(item, own)

    def since_merged(self, item: control.Item, at_hand: list[Known], rejected: list[Known]) -> Finding:
        last, seen = max(at_hand, key=lambda known: known.added_seq), [*at_hand, *rejected]
        if not edits.asks_for_more(item, seen, self.order.split):
            return Finding("done", last, tuple(notes.of_unbuilt_edit(self.order, self.abg, item, seen, last)))
        note = f"{item.name or item.title} has changed since {last.id} was merged, so that is built as a follow-up."
        return Finding("revised", last, (note,), edits.brief(item, last, at_hand))

    def since_rejected(self, item: control.Item, rejected: list[Known]) -> Finding:
        name, last = item.name or item.title, rejected[0]
        fact = f"You {self.place_of(last)} {last.id}"
        if edits.asks_for_more(item, rejected, self.order.split):
            return Finding("new", notes=(f"{fact}, but {name} has changed since, so it is built again.",))
        again = f"To have it after all, change its criteria or run `{self.abg} task reopen {last.id} TEXT`."
        return Finding("rejected", last, (f"{fact}, so {name} is left out. {again}",))

    def since_lost(self, item: control.Item, own: list[Known]) -> Finding:
        self.check_not_elsewhere(own)
        lost = [known for known in own if known.branch == self.into][:1]
        name = item.name or item.title
        return Finding(
            "new", notes=tuple(f"{k.branch} no longer has task {k.id}, so {name} is built again." for k in lost)
        )

    def check_not_elsewhere(self, own: list[Known]) -> None:
        """The person may have left an older branch checked out, or not have pulled what they merged on a forge."""
        for known in () if self.order.terms.base else own:
            if holder := self.ancestry.elsewhere.get(known.commit):
                raise Refused(
                    "bad_branch",
                    f"{holder} has task {known.id}, and your HEAD does not, so it would be built twice. "
                    f"Add `--base {holder}` to go on from there, or `--base HEAD` to build it again here.",
                )
