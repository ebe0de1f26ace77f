"""What has been added to a spec since it was built."""

from collections.abc import Sequence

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
    """A spec with no criteria has only its text. That of a part holds its whole list, ticks and all."""
    if item.criteria or is_part:
        return bool(gained(item, built))
    return not any(known.amended or known.digest == digest_of(item.spec) for known in built)


def brief(item: control.Item, origin: Known, built: Sequence[Known]) -> str:
    """For the follow-up's builder and reviewer."""
    new = ", ".join(criterion.id for criterion in gained(item, built))
    what = f"New or changed since: {new}. Build that" if new else "Build what the files still lack of it"
    return f"Task {origin.id} built an earlier version of this spec, and is merged. {what}, and keep the rest working."
