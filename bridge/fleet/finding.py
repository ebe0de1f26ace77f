"""Whether this pair has a way to other machines. With none, nothing of NATS is loaded."""

import importlib.util
import os

from bridge.fleet import records
from bridge.fleet.link import Link
from protocol.errors import Refused
from store.pairs import Pair


def has_client() -> bool:
    return importlib.util.find_spec("nats") is not None


def require_client() -> None:
    if not has_client():
        raise Refused(
            "no_extra",
            "This needs the extra `workers`. Install abg again with it, as in `pipx install --force '.[workers]'` in "
            "its clone.",
        )


def hub_in_use(base: str) -> records.Hub | None:
    """A revoked worker counts, since it may still hold a task that must be given to another."""
    hub = records.load_hub(base)
    return hub if hub and not hub.stopped and (hub.workers or hub.revoked) else None


def hub_for(pair: Pair) -> records.Hub | None:
    """The one that a new run may count on, if only for workers that are invited later."""
    hub = records.load_hub(pair.base)
    return hub if hub and not hub.stopped and not os.path.exists(records.post_file(pair)) else None


def find_link(pair: Pair) -> Link | None:
    """Raises Refused if a record is damaged, or the extra is gone."""
    if os.path.exists(records.post_file(pair)):
        served = records.load(records.post_file(pair), records.ServedProject)
        membership = records.load(records.worker_file(pair.base), records.Membership)
        if not (served and membership and served.membership == membership.id):
            return None
        require_client()
        from bridge.fleet.nats_links import WorkerLink

        return WorkerLink(pair, served.project, membership)
    if not hub_in_use(pair.base):
        return None
    require_client()
    from bridge.fleet.nats_links import HomeLink

    return HomeLink(pair)
