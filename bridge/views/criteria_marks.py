"""A spec for an agent, with each criterion's id where the criterion stands, so that none has to be said twice."""

import re
from collections.abc import Sequence

from protocol.events.tasks import Criterion

# All that may stand on a line before a criterion that opens it.
LEAD = re.compile(r"[^\w\n]*(?:\d+[.)]\s+)?(?:\[[xX]\]\s+)?[^\w\n]*")


def marked(spec: str, criteria: Sequence[Criterion]) -> str:
    """One that cannot be found there without doubt follows in full."""
    marks: dict[int, str] = {}
    rest = []
    for criterion in criteria:
        place = place_of(spec, criterion.text)
        if place is None or place in marks:
            rest.append(f"\n- {criterion.id}: {criterion.text}")
        else:
            marks[place] = "" if criterion.id in before(spec, place) else f"[{criterion.id}] "
    text = spec
    for place in sorted(marks, reverse=True):
        text = text[:place] + marks[place] + text[place:]
    return f"{text.rstrip()}\n\n## {'Further criteria' if marks else 'Criteria'}\n{''.join(rest)}" if rest else text


def place_of(spec: str, text: str) -> int | None:
    """Where it is, however its lines are wrapped. Of several places, the one list item that it opens."""
    pattern = r"\s+".join(map(re.escape, text.split()))
    places = [found.start() for found in re.finditer(pattern, spec)] if pattern else []
    if len(places) > 1:
        places = [place for place in places if LEAD.fullmatch(lead := before(spec, place)) and "#" not in lead]
    return places[0] if len(places) == 1 else None


def before(spec: str, place: int) -> str:
    return spec[spec.rfind("\n", 0, place) + 1 : place]
