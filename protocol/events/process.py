"""The log itself, and the processes around it."""

from typing import Any

from protocol.events.base import Event


class LogCreated(Event, tag="log.created"):
    """`salt` makes message ids unique beyond this log; `secret` seeds the receipt tokens."""

    pair_id: str
    salt: str
    secret: str


class DaemonStarted(Event, tag="daemon.started"):
    pid: int
    version: str


class DaemonStopped(Event, tag="daemon.stopped"):
    reason: str


class ServerStarted(Event, tag="server.started"):
    """`birth` tells this process from a later one with the same pid."""

    agent: str
    pid: int
    birth: str
    socket: str


class ServerExited(Event, tag="server.exited"):
    agent: str
    detail: str


class Attached(Event, tag="agent.attached"):
    """The agent can be reached: by `turns` that we start, or by `socket` or `channel` pushes."""

    agent: str
    route: str
    pid: int = 0
    birth: str = ""
    instance: str = ""
    headless: bool = False
    unattended: bool = False
    config_dir: str = ""


class Detached(Event, tag="agent.detached"):
    agent: str
    reason: str


class UnattendedBegan(Event, tag="unattended.began"):
    """Permission prompts are off in a thread. `restore` holds the settings to put back."""

    agent: str
    thread: str
    restore: dict[str, Any]


class UnattendedEnded(Event, tag="unattended.ended"):
    agent: str
    thread: str


class WatchdogRestarted(Event, tag="watchdog.restarted"):
    cause: str


class SpoolTaken(Event, tag="spool.taken"):
    key: str
