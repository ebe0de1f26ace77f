"""Times as a person reads them: in this machine's own zone."""

from bridge.core.budget import units


def local_time(epoch: float, now: float) -> str:
    return units.clock_time(epoch, now, None)


def moment(epoch: float, now: float) -> str:
    return units.moment(epoch, now, None)
