"""One pair's daemon: its parts, and the way from each request to the part that answers it."""

import logging
import os
import time
from typing import Any, cast

import anyio
import anyio.to_thread

from bridge import config
from bridge.agents.acp.adapter import AcpAdapter
from bridge.agents.claude.adapter import ClaudeAdapter
from bridge.agents.claude.machine import Machine
from bridge.agents.codex.member import MemberCodex
from bridge.agents.codex.member_server import MemberServer
from bridge.agents.codex.session import SessionCodex, SessionServer
from bridge.agents.port import Adapter, Port
from bridge.core import attention, commands
from bridge.core.state import CLAUDE, CODEX, HUMAN
from bridge.daemon.alerts import Alerts
from bridge.daemon.file_work import FileWork
from bridge.daemon.jobs import Jobs
from bridge.daemon.quota import QuotaFeed
from bridge.daemon.settings import SettingsWatcher
from bridge.daemon.team import Team
from bridge.daemon.tool_calls import sender_key
from bridge.daemon.tools import Tools, standing
from bridge.runtime import peers
from bridge.runtime.engine import Engine
from bridge.runtime.past import ended_task
from bridge.runtime.peers import Peer, Switchboard
from bridge.system import client, environment, processes, roster
from bridge.views import history, status
from protocol import __version__, control
from protocol.errors import Refused
from protocol.events.process import DaemonStopped, SpoolTaken, WatchdogRestarted
from protocol.framing import decode_frame
from protocol.limits import KEY_CHARACTERS
from store import spool
from store.files import remove
from store.search import Indexer

# After a restart, the launchers have this long to come back before they count as gone.
REJOIN_SECONDS = 3
# A terminal makes its own thread as it opens. Ours would only be left behind.
TERMINAL_OPENING_SECONDS = 15

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.pair = engine, engine.pair
        self.began_at = time.monotonic()
        self.installed_at = environment.installed_at()
        self.terminal_at = -float("inf")
        self.stop: control.Stop | None = None
        self.stopping = anyio.Event()
        self.switchboard = Switchboard(self.handle, self.on_close)
        self.settings = SettingsWatcher(engine, inherited_overrides(engine))
        self.machine = Machine(engine.pair)
        self.lent: dict[
            str, str
        ] = {}  # The environment of the person's latest command, for the agents that they added.
        self.team = Team(engine, {"codex": self.codex_adapter, "claude": self.claude_adapter, "acp": self.acp_adapter})
        self.codex = cast(MemberCodex, self.team.adapter(CODEX))
        self.quota = QuotaFeed(engine, self.codex, self.machine.environment)
        self.files = FileWork(engine)
        self.jobs = Jobs(engine, self.files.carry_out)
        self.alerts = Alerts(engine, self.settings)
        self.indexer = Indexer(engine.log)
        self.tools = Tools(engine, self.quota, self.files)

    def claude_adapter(self, port: Port) -> Adapter:
        return ClaudeAdapter(port, self.machine)

    def acp_adapter(self, port: Port) -> Adapter:
        return AcpAdapter(port, self.lent)

    def claude(self, name: str) -> ClaudeAdapter:
        if not isinstance(adapter := self.team.adapter(name), ClaudeAdapter):
            raise Refused("unknown_agent", f"{name!r} is not a Claude.")
        return adapter

    @property
    def claudes(self) -> list[ClaudeAdapter]:
        return [place.adapter for place in self.team.places.values() if isinstance(place.adapter, ClaudeAdapter)]

    def codex_adapter(self, port: Port) -> Adapter:
        if port.name == CODEX:
            return MemberCodex(port, MemberServer(port), terminals=self)
        return SessionCodex(port, SessionServer(port))

    @property
    def launchers(self) -> list[control.Launch]:
        return [peer.launch for peer in self.switchboard.peers if peer.launch]

    def wants_unattended(self) -> bool | None:
        """None while it is too early to tell."""
        if any(launch.unattended for launch in self.launchers):
            return True
        may_rejoin = time.monotonic() - self.began_at < REJOIN_SECONDS and roster.living(self.pair, "launcher")
        return None if may_rejoin else False

    def terminal_opening(self) -> bool:
        return time.monotonic() - self.terminal_at < TERMINAL_OPENING_SECONDS

    def on_close(self, peer: Peer) -> None:
        if self.stop:
            return
        for claude in self.claudes:
            claude.on_close(peer)
        if peer.launch:
            self.terminal_at = -float("inf")
            self.codex.launchers_changed()

    def halt(self, request: control.Stop) -> None:
        self.stop = self.stop or request
        self.stopping.set()

    def refresh(self) -> None:
        """Take in what other processes have left in files."""
        self.settings.refresh()
        self.quota.refresh()

    def tick(self) -> None:
        self.settings.refresh()
        for part in (self.engine, self.team, self.quota, self.files, self.jobs):
            part.tick()
        if attention.find(self.engine.state.holds, "restart", CODEX) and not client.in_maintenance(self.pair):
            self.engine.tell(control.Drain(CODEX, on=False))  # The restart itself was killed.

    async def take_spool(self) -> None:
        for path, data in spool.waiting(self.pair):
            key = f"spool:{os.path.basename(path)}"
            if not self.engine.log.find(key):
                self.engine.tell(commands.Note(SpoolTaken(key)))
                try:
                    await self.handle(None, peers.parse(decode_frame(data)))
                except Refused as refusal:
                    logger.warning("%s: %s", path, refusal)
            await self.engine.committed()
            if self.engine.log.find(key):
                remove(path)

    async def handle(self, peer: Peer | None, request: control.Request) -> Any:
        """A request with no `peer` comes from the spool."""
        if isinstance(request, control.Grant):
            self.check_grant(peer, request)
        if not isinstance(request, control.Read | control.Pong):
            self.refresh()
        ask = self.engine.ask
        match request:
            case control.Tool():
                if any(claude.name == request.agent and not claude.is_seated(peer) for claude in self.claudes):
                    raise Refused("not_attached", "This Claude is not attached to the pair.")
                return await self.tools.call(request)
            case control.Read():
                thread = self.claude(request.agent).port.agent.thread
                return await ask(commands.Receive(request.agent, request.ids, request.receipt, thread))
            case control.Hook():
                if peer and next(spool.waiting(self.pair), None):
                    await self.take_spool()  # Earlier hooks come first.
                page = self.claude(request.agent).hook(request, live=peer is not None)
                await self.engine.committed()
                return page
            case control.Attach() if peer:
                return await self.claude(request.agent).attach(peer, request)
            case control.Launch() if peer:
                return await self.launch(peer, request)
            case control.Hello():
                return await self.hello(request)
            case control.Send():
                return await self.send(request)
            case control.Bind():
                return await self.codex.bind(request.thread)
            case control.Configure():
                self.settings.override(request.overrides)
                await self.engine.committed()
                return [*filter(None, [self.engine.state.config_error]), *self.engine.state.config_warnings]
            case control.ReopenTask():
                return await self.reopen(request)
            case control.CancelTask():
                return await self.files.cancel(request)
            case control.Lend():
                return self.lend(request)
            case control.Revived():
                return await ask(commands.Note(WatchdogRestarted(request.cause)))
            case control.Stop():
                return self.halt(request)
            case control.Pong() | control.Attach() | control.Launch():
                return None
        return await ask(request)

    def lend(self, request: control.Lend) -> None:
        if request.variables:
            self.lent.clear()
            self.lent.update(request.variables)
        for place in self.team.places.values():
            if isinstance(place.adapter, AcpAdapter):
                place.adapter.try_again()
        if request.guests_only:
            return
        self.machine.environment.lend(request.variables)
        for claude in self.claudes:
            claude.headless.take_new_login()

    def check_grant(self, peer: Peer | None, request: control.Grant) -> None:
        """A guard rail, not a boundary: an agent runs as the person, and could detach itself."""
        if isinstance(request, control.Configure) and request.overrides.items() <= self.settings.overrides.items():
            return
        agents = self.engine.state.agents
        ours = {os.getpid(), status.live_pid(agents[CODEX])}
        if agents[CLAUDE].launched:  # Any other MCP client's parent may be the person's own shell or script.
            ours.add(status.live_pid(agents[CLAUDE]))
        if peer is None or ours & set(processes.lineage(peer.pid)):
            raise Refused(
                "not_the_person",
                "This command speaks for the person, and it comes from one of this pair's agents: "
                "run it in a terminal of your own.",
            )

    async def send(self, request: control.Send) -> dict[str, Any]:
        if request.to not in self.engine.state.agents:
            raise Refused("unknown_agent", f"{request.to!r} is not an agent: name claude or codex.")
        if len(request.key) > KEY_CHARACTERS:
            raise Refused("bad_key", f"The key is over the limit of {KEY_CHARACTERS} characters: use a shorter one.")
        key = sender_key(HUMAN, request.key) if request.key else ""
        queued = await self.engine.ask(commands.Post(HUMAN, request.to, request.text, key, request.on_busy))
        state, _ = history.delivery(self.engine.log, self.engine.state, queued)
        record = self.engine.log.find(key) if key else None
        return {
            "id": queued.id,
            "seq": record.seq if record else 0,
            "state": state,
            "standing": standing(self.engine, queued),
        }

    async def reopen(self, request: control.ReopenTask) -> None:
        task, commit = self.engine.state.tasks.get(request.task), ""
        if task is None:
            task, end = await ended_task(self.pair, request.task)
            commit = end.commit
        await self.engine.ask(commands.Reopen(task, request.text, commit))

    async def launch(self, peer: Peer, request: control.Launch) -> dict[str, Any] | None:
        if request.role == "claude":
            await self.claude(request.agent).make_room()
            return None
        if any(launch.role == request.role == "tui" for launch in self.launchers):
            raise Refused(
                "tui_running",
                "Codex is already open in this pair: use that terminal, or another pair (`abg codex --pair NAME`).",
            )
        peer.launch = request
        if request.role == "tui":
            self.terminal_at = time.monotonic()
        return await self.codex.admit_terminal()

    async def hello(self, request: control.Hello) -> dict[str, Any]:
        if request.ready:
            await self.codex.wait_settled()
            await self.engine.committed()
        trouble = self.engine.trouble
        return {
            "pid": os.getpid(),
            "version": __version__,
            "installed": self.installed_at,
            "codex": self.codex.health(),
            "trouble": trouble and str(trouble),
            "launchers": [launch.role for launch in self.launchers],
            "line": status.glance(self.pair, self.engine.state),
        }


def inherited_overrides(engine: Engine) -> dict[str, str]:
    """What the launchers handed over outlives a crash or a restart, whoever starts the next daemon."""
    last = next(engine.log.select(DaemonStopped, newest_first=True), None)
    carries_on = engine.state.running or (last is not None and last.event.reason in ("restart", "upgrade", "signal"))
    return config.overrides_from(os.environ) | (engine.state.overrides if carries_on else {})
