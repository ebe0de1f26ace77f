"""Several pairs can share a work tree, but only one task at a time may build in it.

Their logs say whose it is, so a task keeps the tree while its daemon is down.
"""

import contextlib
import os

from bridge.runtime.replay import replay
from protocol.errors import Refused
from store.files import lock_if_free, make_private_dir
from store.pairs import Pair, all_pairs, digest, top_of
from store.reader import Log


def turn_to_start(pair: Pair) -> contextlib.AbstractContextManager[bool]:
    """Whether this pair is, for the length of the block, the only one that may start a task in its work tree."""
    make_private_dir(directory := os.path.join(pair.base, "trees"))
    return lock_if_free(os.path.join(directory, f"{digest(top_of(pair.cwd))[:16]}.lock"))


def occupant(pair: Pair) -> tuple[Pair, str] | None:
    """The other pair that has a task under way in this work tree, and that task."""
    top = top_of(pair.cwd)
    for other in all_pairs(pair.base):
        if other.id != pair.id and not other.project_gone and top_of(other.cwd) == top:
            # A log that cannot be read moves no task.
            with contextlib.suppress(Refused, OSError), Log(other.log) as log:
                if task := replay(log).board.active_task:
                    return other, task
    return None
