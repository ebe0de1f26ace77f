"""The way from each request, by the control socket or from the spool, to the part that answers it."""

import logging
import os
from typing import Any

from msgspec.structs import replace

from bridge.agents.claude.adapter import ClaudeAdapter
from bridge.agents.claude.mailbox import Page
from bridge.core import commands
from bridge.core.controls import Relay
from bridge.core.pair import CODEX
from bridge.core.state import HUMAN
from bridge.core.steps import check_agents
from bridge.daemon import orders
from bridge.daemon.service import Service
from bridge.daemon.tool_calls import sender_key
from bridge.daemon.tools import Tools, standing
from bridge.runtime import peers
from bridge.runtime.peers import Peer
from bridge.views import history, status
from protocol import __version__, control
from protocol.errors import Refused
from protocol.framing import decode_frame
from protocol.limits import KEY_CHARACTERS

logger = logging.getLogger(__name__)


class Requests:
    """A request goes to the method that is named after its op. One that has none is a command for the core."""

    def __init__(self, service: Service) -> None:
        self.service, self.engine, self.host = service, service.engine, service.host
        self.tools = Tools(service.engine, service.quota, service.jobs.workspace)

    async def handle(self, peer: Peer | None, request: control.Request) -> Any:
        """A request with no `peer` comes from the spool."""
        if isinstance(request, control.Grant):
            self.check_grant(peer, request)
            request = replace(request, by=request.by or "cli")
        if isinstance(request, control.Keyed) and max(len(request.key), len(request.by)) > KEY_CHARACTERS:
            raise Refused("bad_key", f"The key is over the limit of {KEY_CHARACTERS} characters: use a shorter one.")
        if not isinstance(request, control.Read | control.Pong | control.Await):
            self.service.refresh()
        if isinstance(request, control.Order):
            return await orders.take(self.engine, self.service.parts.disk, request)
        if answer := getattr(self, f"on_{request.__struct_config__.tag}", None):
            return await answer(peer, request)
        return await self.engine.ask(request)

    async def take_spool(self) -> None:
        for path, data in self.host.spooled():
            key = f"spool:{os.path.basename(path)}"
            if not self.engine.log.find(key):
                self.engine.tell(commands.TakeSpooled(key))
                try:
                    await self.handle(None, peers.parse(decode_frame(data)))
                except Refused as refusal:
                    logger.warning("%s: %s", path, refusal)
            await self.engine.committed()
            if self.engine.log.find(key):
                self.host.unspool(path)

    def check_grant(self, peer: Peer | None, request: control.Grant) -> None:
        """A guard rail, not a boundary: an agent runs as the person, and could detach itself."""
        overrides = self.service.settings.overrides
        if isinstance(request, control.Configure) and request.overrides.items() <= overrides.items():
            return
        agents = self.engine.state.agents
        # Any other MCP client's parent may be the person's own shell or script.
        known = [agents[CODEX].link.process, *(agent.link.process for agent in agents.values() if agent.link.launched)]
        ours = {self.host.pid, *(one.pid for one in known if one and self.host.is_alive(one.pid, one.birth))}
        if peer is None or ours & self.host.lineage(peer.pid):
            raise Refused(
                "not_the_person",
                "This command speaks for the person, and it comes from one of this pair's agents: "
                "run it in a terminal of your own.",
            )

    # From the agents

    async def on_tool(self, peer: Peer | None, request: control.Tool) -> Page:
        for claude in self.service.adapters(ClaudeAdapter):
            if claude.name == request.agent:
                claude.take_call(peer)
        return await self.tools.call(request)

    async def on_read(self, peer: Peer | None, request: control.Read) -> Any:
        thread = self.service.claude(request.agent).port.agent.conversation.thread
        return await self.engine.ask(commands.Receive(request.agent, request.ids, request.receipt, thread))

    async def on_hook(self, peer: Peer | None, request: control.Hook) -> Page:
        if peer and next(self.host.spooled(), None):
            await self.take_spool()  # Earlier hooks come first.
        page = self.service.claude(request.agent).hook(request, live=peer is not None)
        await self.engine.committed()
        return page

    async def on_attach(self, peer: Peer | None, request: control.Attach) -> None:
        if peer:
            await self.service.claude(request.agent).attach(peer, request)

    async def on_pong(self, peer: Peer | None, request: control.Pong) -> None:
        """The switchboard has heard it, which is all that it is for."""

    # From the person's commands

    async def on_launch(self, peer: Peer | None, request: control.Launch) -> dict[str, str] | None:
        if peer is None:
            return None
        if request.role == "claude":
            await self.service.claude(request.agent).make_room()
            return None
        self.service.launchers.admit(peer, request)
        return await self.service.codex.admit_terminal()

    async def on_hello(self, peer: Peer | None, request: control.Hello) -> dict[str, Any]:
        service = self.service
        if request.ready:
            await service.codex.wait_settled()
            await self.engine.committed()
        trouble = self.engine.trouble
        return {
            "pid": self.host.pid,
            "version": __version__,
            "installed": self.host.installed_at,
            "codex": service.codex.health(),
            "trouble": trouble and str(trouble),
            "launchers": service.launchers.roles,
            "line": status.glance(service.pair, self.engine.state),
        }

    async def on_await(self, peer: Peer | None, request: control.Await) -> int:
        while self.engine.seq_on_disk <= request.after and peer:
            await self.engine.next_commit()
        return self.engine.seq_on_disk

    async def on_send(self, peer: Peer | None, request: control.Send) -> dict[str, Any]:
        check_agents(self.engine.state, request.to)
        key = sender_key(HUMAN, request.key) if request.key else ""
        post = commands.Post(HUMAN, request.to, request.text, key, request.on_busy)
        queued = await self.engine.ask(Relay(request, post))
        state, _ = history.delivery(self.engine.log, self.engine.state, queued)
        record = self.engine.log.find(key) if key else None
        return {
            "id": queued.id,
            "seq": record.seq if record else 0,
            "state": state,
            "standing": standing(self.engine, queued),
        }

    async def on_bind(self, peer: Peer | None, request: control.Bind) -> Any:
        is_repeat = request.key and self.engine.log.find(request.key)
        thread = "" if is_repeat else await self.service.codex.bind(request.thread)
        return await self.engine.ask(Relay(request, commands.Confirm(thread)))

    async def on_configure(self, peer: Peer | None, request: control.Configure) -> list[str]:
        self.service.settings.override(request.overrides)
        await self.engine.committed()
        return [*filter(None, [self.engine.state.config.error]), *self.engine.state.config.warnings]

    async def on_reopentask(self, peer: Peer | None, request: control.ReopenTask) -> None:
        await orders.reopen(self.engine, self.service.parts.disk, request)

    async def on_canceltask(self, peer: Peer | None, request: control.CancelTask) -> object:
        return await self.service.jobs.cancel_task(request)

    async def on_lend(self, peer: Peer | None, request: control.Lend) -> None:
        self.service.lend(request)

    async def on_stop(self, peer: Peer | None, request: control.Stop) -> None:
        self.service.halt(request)
