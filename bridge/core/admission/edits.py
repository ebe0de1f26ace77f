"""What has been added to a spec since it was built."""

from collections.abc import Iterable, Sequence

from bridge.core.admission.facts import Known
from protocol import control
from protocol.events.tasks import Criterion
from protocol.text import digest_of


def gained(item: control.Item, built: Sequence[Known]) -> list[Criterion]:
    """Ids are left out of it, since one new line renumbers all below."""
    asked = {wording(criterion) for known in built for criterion in known.asked}
    return [criterion for criterion in item.criteria if wording(criterion) not in asked]


def wording(criterion: Criterion) -> str:
    return " ".join(f"{criterion.text} {criterion.body}".split())


def asks_for_more(item: control.Item, built: Sequence[Known], is_part: bool) -> bool:
    """The same text never does, however it is read now. That of a part holds its whole list, ticks and all."""
    if any(known.digest == digest_of(item.spec) for known in built):
        return False
    return bool(gained(item, built)) if item.criteria or is_part else not any(known.amended for known in built)


def regrouped(item: control.Item, items: Sequence[control.Item], known: Iterable[Known]) -> list[Known]:
    """The tasks that were held to all of its criteria when its file was cut up otherwise, as whole or by check box.

    Each is named in its text, is no item any more, and has criteria that are all still asked for. One with a name like
    its own is a neighbour instead, which may well have the same criteria.
    """
    stem, own = item.name.rpartition("-")[0], {criterion.text for criterion in item.criteria}
    kin = [each for each in known if each.name and each.name.rpartition("-")[0] != stem]
    kin = [each for each in kin if any(criterion.text in own for criterion in each.criteria)]
    kin = [each for each in kin if each.title.removesuffix("…") in item.spec and not any(map(each.is_of, items))]
    asked = {wording(criterion) for other in items for criterion in other.criteria} if kin else set()
    kin = [each for each in kin if asked.issuperset(map(wording, each.criteria))]
    return [] if gained(item, kin) else kin


def brief(item: control.Item, origin: Known, built: Sequence[Known]) -> str:
    """For the follow-up's builder and reviewer."""
    new = ", ".join(criterion.id for criterion in gained(item, built))
    what = f"New or changed since: {new}. Build that" if new else "Build what the files still lack of it"
    return f"Task {origin.id} built an earlier version of this spec, and is merged. {what}, and keep the rest working."
