"""An agent's process runs while it has work, and not much longer: each takes hundreds of megabytes."""

import anyio

from bridge.agents.acp import turn
from bridge.agents.acp.conversation import Conversation
from bridge.agents.acp.machine import Machine
from bridge.agents.errors import Ended, Obstacle, ProviderDown
from bridge.agents.port import Port
from bridge.agents.supervisor import Supervisor
from bridge.core.commands import Connect, Disconnect, ServerDown
from bridge.core.inbox_kinds import KINDS
from protocol.events.base import Record

STOPPING = [kind for kind, traits in KINDS.items() if traits.stops == "agent"]


class AcpAdapter(Supervisor):
    def __init__(self, port: Port, machine: Machine) -> None:
        super().__init__(port)
        self.machine = machine
        self.conversation: Conversation | None = None

    async def run(self) -> None:
        try:
            await self.supervise()
        finally:
            with anyio.CancelScope(shield=True):
                await self.machine.clean_up(self.port)

    @property
    def is_due(self) -> bool:
        # An outage holds no message of the person's, for which one process after another would be started.
        must_wait = isinstance(self.problem_found, ProviderDown) and self.port.waits_for_provider
        return self.port.wanted and self.port.agent.has_work and not (self.is_blocked or must_wait)

    @property
    def is_blocked(self) -> bool:
        return any(entry.traits.stops == "agent" for kind in STOPPING for entry in self.port.entries(kind))

    def obstacle(self) -> Obstacle | None:
        return self.machine.obstacle(self.port)

    def cut_turns(self, cause: str) -> None:
        port, agent = self.port, self.port.agent
        port.tell(ServerDown(port.name, cause))
        for thread, running in list(agent.conversation.turns.items()):
            port.tell(turn.cut(port, thread, running.id, cause))

    async def serve(self) -> None:
        await self.port.committed()
        async with self.machine.start(self.port) as running, anyio.create_task_group() as tasks:
            conversation = Conversation(self.port, running)
            tasks.start_soon(listen, conversation)
            tasks.start_soon(self.watch, conversation)
            await self.talk(conversation, running.birth)
            self.stop()

    async def talk(self, conversation: Conversation, birth: str) -> None:
        port, pid = self.port, conversation.rpc.process.pid
        await conversation.open()
        self.conversation = conversation
        try:
            unattended = conversation.launch.access.permissions == "all"
            await port.ask(Connect(port.name, "turns", pid, birth, headless=True, unattended=unattended))
            await conversation.keep_prompting()
        finally:
            self.conversation = None
            # At once, since ending the processes takes a while, and no mail is to be sent meanwhile.
            port.tell(Disconnect(port.name, "its process is ending"))

    async def watch(self, conversation: Conversation) -> None:
        """An idle agent stays a little while, since a start takes seconds and the next message often follows."""
        port, needed_at = self.port, anyio.current_time()
        while not self.is_blocked and (port.wanted or port.agent.starts_on_mail):
            await conversation.look()
            now = anyio.current_time()
            if self.conversation and not port.agent.conversation.thread:
                break  # The next process begins a fresh conversation.
            if port.agent.has_work:
                needed_at = now
            elif now - needed_at > port.settings.idle_shutdown_seconds or port.access != conversation.launch.access:
                break
            await self.next_change()
        self.stop()

    def act_on(self, records: list[Record]) -> None:
        if self.conversation:
            for record in records:
                self.conversation.act_on(record.event)
        self.changed.set()

    def tick(self) -> None:
        self.changed.set()

    def start_over(self) -> None:
        self.stop()


async def listen(conversation: Conversation) -> None:
    """A program that ends by itself before it has answered anything would do the same again."""
    rpc = conversation.rpc
    try:
        await rpc.read(conversation.receive)
    except Ended as end:
        if rpc.has_answered or rpc.pipes.was_killed:
            raise
        raise conversation.is_no_agent(str(end)) from None
