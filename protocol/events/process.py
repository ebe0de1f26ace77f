"""The log itself, and the processes around it."""

from typing import Any

from protocol.events.base import Event


class LogCreated(Event, frozen=True, tag="log.created"):
    """`salt` makes message ids unique beyond this log; `secret` seeds the receipt tokens."""

    pair_id: str
    salt: str
    secret: str


class DaemonStarted(Event, frozen=True, tag="daemon.started"):
    pid: int
    version: str


class DaemonStopped(Event, frozen=True, tag="daemon.stopped"):
    reason: str


class ServerStarted(Event, frozen=True, tag="server.started"):
    """`birth` tells this process from a later one with the same pid."""

    agent: str
    pid: int
    birth: str
    socket: str


class ServerExited(Event, frozen=True, tag="server.exited"):
    agent: str
    detail: str


class Attached(Event, frozen=True, tag="agent.attached"):
    """The agent can be reached: by `turns` that we start, or by `socket` or `channel` pushes."""

    agent: str
    route: str
    pid: int = 0
    birth: str = ""
    instance: str = ""
    headless: bool = False
    unattended: bool = False
    config_dir: str = ""
    launched: bool = False


class Detached(Event, frozen=True, tag="agent.detached"):
    agent: str
    reason: str


class UnattendedBegan(Event, frozen=True, tag="unattended.began"):
    """Permission prompts are off in a thread. `restore` holds the settings to put back."""

    agent: str
    thread: str
    restore: dict[str, Any]


class UnattendedEnded(Event, frozen=True, tag="unattended.ended"):
    agent: str
    thread: str


class WatchdogRestarted(Event, frozen=True, tag="watchdog.restarted"):
    cause: str


class SpoolTaken(Event, frozen=True, tag="spool.taken"):
    key: str
