"""One pair's daemon, put together from its parts. `requests` has the way from each request to the one that answers."""

from typing import TypeVar, cast

import anyio

from bridge.agents.acp.adapter import AcpAdapter
from bridge.agents.claude.adapter import ClaudeAdapter
from bridge.agents.codex.member import MemberCodex
from bridge.agents.codex.session import SessionCodex
from bridge.agents.port import Adapter, Port
from bridge.agents.supervisor import Supervisor
from bridge.core import inbox
from bridge.core.commands import StartDaemon
from bridge.core.pair import CODEX
from bridge.daemon.alerts import Alerts
from bridge.daemon.fleet import Fleet
from bridge.daemon.jobs import Jobs
from bridge.daemon.launchers import Launchers
from bridge.daemon.parts import Parts
from bridge.daemon.team import Kinds, Team
from bridge.daemon.workspace import Workspace
from bridge.runtime.peers import Peer
from bridge.system import environment
from protocol import __version__, control
from protocol.errors import Refused

Kind = TypeVar("Kind")


class Service:
    def __init__(self, parts: Parts) -> None:
        self.parts, self.engine, self.pair = parts, parts.engine, parts.engine.pair
        self.host, self.settings = parts.host, parts.settings
        self.stop: control.Stop | None = None
        self.stopping = anyio.Event()
        self.launchers = Launchers(parts.host)
        self.alerts = Alerts(self.engine, parts.notifier)
        self.team = Team(self.engine, self.kinds())
        self.codex = cast(MemberCodex, self.team.adapter(CODEX))
        self.quota = parts.quota(self.codex)
        self.jobs = Jobs(self.engine, Workspace(parts.disk))
        self.fleet = Fleet(self.engine, parts.disk, parts.link)

    def kinds(self) -> Kinds:
        return {
            "claude": lambda port: ClaudeAdapter(port, self.parts.claude),
            "codex": self.codex_adapter,
            "acp": lambda port: AcpAdapter(port, self.parts.acp),
        }

    def codex_adapter(self, port: Port) -> Adapter:
        if port.name == CODEX:
            return MemberCodex(port, self.parts.member_server(port), self.launchers)
        return SessionCodex(port, self.parts.session_server(port))

    def adapters(self, kind: type[Kind]) -> list[Kind]:
        return [place.adapter for place in self.team.places.values() if isinstance(place.adapter, kind)]

    def claude(self, name: str) -> ClaudeAdapter:
        if not isinstance(adapter := self.team.adapter(name), ClaudeAdapter):
            raise Refused("unknown_agent", f"{name!r} is not a Claude.")
        return adapter

    async def begin(self) -> None:
        engine, random = self.engine, self.host.random
        # A letter that no hex digit is, so that no id of Codex's own can pass for one of ours.
        salt = random.choice("ghjkmnpqrstvwxyz") + random.randbytes(3).hex()[:5]
        secret = random.randbytes(16).hex()
        engine.tell(StartDaemon(pid=self.host.pid, version=__version__, pair_id=self.pair.id, salt=salt, secret=secret))
        self.refresh()
        await engine.committed()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for part in (self.team, self.quota, self.jobs, self.fleet, self.alerts):
                tasks.start_soon(part.run)
            tasks.start_soon(self.serve_forge)

    async def serve_forge(self) -> None:
        """Nothing of it is loaded until an order has named a forge."""
        named = anyio.Event()
        self.engine.on_commit.append(lambda _: named.set() if self.engine.state.forge.repository else None)
        if self.engine.state.forge.repository is None:
            await named.wait()
        from bridge.daemon.pulls import Pulls

        await Pulls(self.engine, self.parts.forge).run()

    def refresh(self) -> None:
        """Take in what other processes have left in files."""
        self.settings.refresh()
        self.quota.refresh()

    def tick(self) -> None:
        self.settings.refresh()
        for part in (self.engine, self.team, self.quota, self.jobs, self.fleet):
            part.tick()
        if inbox.find(self.engine.state.holds, "restart", CODEX) and not self.host.in_maintenance():
            self.engine.tell(control.Drain(CODEX, on=False))  # The restart itself was killed.

    def lend(self, request: control.Lend) -> None:
        variables, tasks = request.variables, self.engine.state.working_tasks
        borrowers: list[Supervisor] = [*self.adapters(AcpAdapter)]
        if not request.guests_only:
            # A word from another terminal must not change the tools under a night's run.
            keeps_tools = request.keeps_tools or any(task.running and not task.parked for task in tasks)
            self.host.adopt(variables, replacing=not keeps_tools)
            if keeps_tools:
                passed = [name for task in tasks for name in task.terms.access.env]
                variables = environment.with_tools_of_tasks(variables, passed)
            self.parts.claude.environment.lend(variables)
            borrowers += [claude.headless for claude in self.adapters(ClaudeAdapter)]
        if variables:
            self.parts.acp.lent = variables
        for borrower in borrowers:
            borrower.try_again()
        for member in {borrower.port.agent.member: None for borrower in borrowers if not request.again}:
            self.engine.tell(control.Clear("login", member, ""))  # That ends the account's wait.

    def on_close(self, peer: Peer) -> None:
        if self.stop:
            return
        for claude in self.adapters(ClaudeAdapter):
            claude.on_close(peer)
        if self.launchers.forget(peer):
            self.codex.launchers_changed()

    def halt(self, request: control.Stop) -> None:
        self.stop = self.stop or request
        self.stopping.set()
