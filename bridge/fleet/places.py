"""A worker's places, which its projects' daemons share. A place stays held through its daemon's crash."""

from bridge.fleet import records
from bridge.worktree import disk

FILE = "places.json"


def held(base: str) -> dict[str, int]:
    """By the directory of each pair that holds any."""
    return records.load(records.worker_file(base, FILE), dict[str, int]) or {}


def reserve(base: str, holder: str, wanted: int, most: int) -> int:
    """What is held already may be kept, even if the owner has since lowered `most`."""
    with disk.locked(records.worker_file(base, "places.lock")):
        others = held(base)
        had = others.pop(holder, 0)
        granted = min(wanted, max(had, most - sum(others.values())))
        if granted != had:
            records.save(records.worker_file(base, FILE), others | ({holder: granted} if granted else {}))
    return granted
