"""The daemon's parts that touch the computer. The simulator passes its own, and runs all the rest as it is."""

import os
import sqlite3
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bridge import config
from bridge.agents.acp import machine as acp
from bridge.agents.claude import machine as claude
from bridge.agents.codex.member import MemberCodex
from bridge.agents.codex.member_server import MemberServer
from bridge.agents.codex.server import Server
from bridge.agents.codex.session import SessionServer
from bridge.agents.port import Port
from bridge.daemon.disk import Disk
from bridge.daemon.host import Host
from bridge.daemon.notifiers import Notifier
from bridge.daemon.quota import QuotaFeed
from bridge.daemon.screen import Screen
from bridge.daemon.settings import SettingsWatcher
from bridge.fleet.finding import find_link
from bridge.fleet.link import FindLink
from bridge.forge import Forge
from bridge.runtime.engine import Engine
from bridge.system import environment
from protocol.errors import Refused
from protocol.events.process import DaemonStopped
from protocol.forge import Repository
from store import schema
from store.pairs import Pair, register


@dataclass(frozen=True)
class Parts:
    engine: Engine  # With the log and the clock.
    host: Host
    disk: Disk
    settings: SettingsWatcher
    quota: Callable[[MemberCodex], QuotaFeed]
    notifier: Notifier
    claude: claude.Machine
    acp: acp.Machine
    member_server: Callable[[Port], Server]
    session_server: Callable[[Port], SessionServer]
    forge: Callable[[Repository], Awaitable[Forge]]
    link: FindLink = lambda: None


def of_this_computer(pair: Pair) -> Parts:
    engine, claudes = open_engine(pair), claude.Machine(pair)
    settings = SettingsWatcher(engine, inherited_overrides(engine))
    return Parts(
        engine=engine,
        host=Host(pair),
        disk=Disk(pair),
        settings=settings,
        quota=lambda codex: QuotaFeed(engine, codex, claudes.environment),
        notifier=Notifier(pair, lambda: settings.overrides),
        claude=claudes,
        acp=acp.Machine(),
        member_server=MemberServer,
        session_server=SessionServer,
        forge=lambda repository: connect_to_forge(pair, repository),
        link=lambda: find_link(pair),
    )


async def connect_to_forge(pair: Pair, repository: Repository) -> Forge:
    from bridge.forge.connection import connect  # With its HTTP library.

    return await connect(pair.cwd, environment.of_tasks(), expected=repository)


def open_engine(pair: Pair) -> Engine:
    register(pair)
    try:
        return Engine(pair, screen=Screen(pair))
    except sqlite3.Error as error:
        raise schema.explain(error, pair.log) from None
    except OSError as error:
        raise Refused(
            "state_dir", f"Cannot open {pair.log} ({error.strerror}): make room or fix its permissions."
        ) from None


def inherited_overrides(engine: Engine) -> dict[str, str]:
    """What the launchers handed over outlives a crash or a restart, whoever starts the next daemon."""
    last = next(engine.log.select(DaemonStopped, newest_first=True), None)
    carries_on = engine.state.running or (last is not None and last.event.reason in ("restart", "upgrade", "signal"))
    return config.overrides_from(os.environ) | (engine.state.config.overrides if carries_on else {})
