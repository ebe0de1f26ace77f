"""What the pairs of one machine share about an agent's account. The status line imports this: keep it light.

Writers take a lock and replace a file whole, so readers need no lock. No method raises: a file that cannot
be read counts as empty, and a write that fails is reported as False.
"""

import fcntl
import os
import time
import zlib
from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from bridge.core.budget.readings import OwnReadings
from bridge.system.environment import config_dir
from protocol.quota import MAX_RESET_AHEAD_SECONDS, Reading
from store.files import write_atomically

LOCK_TRIES, LOCK_RETRY_SECONDS = 40, 0.005  # a stopped holder must not keep a status line waiting
CLAIM_SECONDS = MAX_RESET_AHEAD_SECONDS  # as long as a pending record is believed

T = TypeVar("T")


class _Readings(msgspec.Struct):
    reports: OwnReadings = msgspec.field(default_factory=OwnReadings)
    faulty: Reading | None = None  # the last reading, if it had something impossible in it


class Account:
    def __init__(self, base_dir: str, agent: str, environ: Mapping[str, str]) -> None:
        key = zlib.crc32(os.fsencode(os.path.realpath(config_dir(agent, environ))))
        directory = os.path.join(base_dir, "accounts", f"{agent}-{key:08x}")
        self._readings = os.path.join(directory, "readings.json")
        self._claims = os.path.join(directory, "claims.json")
        self.cooldown = Cooldown(os.path.join(directory, "advice-cooldown.json"))
        self.usage_cooldown = Cooldown(os.path.join(directory, "usage-cooldown.json"))

    def publish(self, reading: Reading, now: float | None = None) -> bool:
        """Shares one of the agent's own readings. A probe's is not shared: each pair asks the probe.

        Give `now` with a reading that may be old, or a newer one would pass for a clock that went back.
        """

        def add(shared: _Readings) -> bool:
            if not shared.reports.is_redraw(reading):
                shared.reports.add(reading, now or reading.at)
                shared.faulty = reading if reading.dropped else None
            return True

        return reading.source != "probe" and _update(self._readings, _Readings, add)

    def latest(self) -> Reading | None:
        """All that was published, as one reading, dated by the last that was news."""
        shared = _read(self._readings, _Readings)
        latest, faulty = shared.reports.latest, shared.faulty
        return replace(latest, dropped=faulty.dropped) if latest and faulty else latest or faulty

    def stamp(self) -> tuple[int, int] | None:
        """Differs whenever `latest` may."""
        try:
            status = os.stat(self._readings)
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    def claim(self, identity: str, pair_id: str) -> bool:
        """Whether this pair may resume a guard's record. The winner wins again, so a crash loses nothing."""

        def enter(claims: dict[str, tuple[str, float]]) -> bool:
            now = time.time()
            for old in [key for key, (_, at) in claims.items() if now - at > CLAIM_SECONDS]:
                del claims[old]
            return claims.setdefault(identity, (pair_id, now))[0] == pair_id

        return _update(self._claims, dict[str, tuple[str, float]], enter)


class _LastTime(msgspec.Struct):
    at: float | None = None


class Cooldown:
    """Lets one pair at a time do a thing, such as give the advice that quota is going unused."""

    def __init__(self, path: str) -> None:
        self._path = path

    def take(self, now: float, seconds: float) -> bool:
        def enter(last: _LastTime) -> bool:
            if won := last.at is None or not 0 <= now - last.at < seconds:
                last.at = now
            return won

        return _update(self._path, _LastTime, enter)


def _read(path: str, kind: type[T]) -> T:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=kind)
    except (OSError, ValueError, RecursionError):
        return kind()


def _update(path: str, kind: type[T], change: Callable[[T], bool]) -> bool:
    """Runs `change` on the file's content, under the lock, and saves what it changed."""
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(f"{path}.lock", "ab") as lock:
            _acquire(lock.fileno())
            content = _read(path, kind)
            before = msgspec.json.encode(content)
            result = change(content)
            if (after := msgspec.json.encode(content)) != before:
                write_atomically(path, after, durable=False)  # A status line must not wait for the disk.
            return result
    except OSError:
        return False


def _acquire(lock: int) -> None:
    for _ in range(LOCK_TRIES):
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(LOCK_RETRY_SECONDS)
    raise TimeoutError
