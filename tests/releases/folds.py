"""Turning one fold off, to find a pin that notices."""

import contextlib
from unittest.mock import patch

from bridge.core.evolve.table import FOLDS
from protocol.events import type_name


def folded_types():
    return {type_name(kind): kind for kind in FOLDS}


@contextlib.contextmanager
def disabled(name):
    with patch.dict(FOLDS):
        del FOLDS[folded_types()[name]]
        yield


def points_after(name, stories, points_of):
    """Each (story, seq) that has an event of this type before it, those closest to one first."""
    found = []
    for story in stories:
        places = [seq for seq, _, kind, _ in story.rows if kind == name]
        for seq in points_of(story):
            if before := [place for place in places if place <= seq]:
                found.append((seq - before[-1], story, seq))
    return [(story, seq) for _, story, seq in sorted(found, key=lambda entry: entry[0])]
