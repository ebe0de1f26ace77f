"""One adapter for each agent in the log, each in a cancel scope that ends when the agent leaves."""

from collections.abc import Callable, Mapping

import anyio
from anyio.abc import TaskGroup

from bridge.agents.port import Adapter, Port
from bridge.core import sessions
from bridge.runtime.engine import Engine
from protocol.events.agents import AgentKind
from protocol.events.base import Record

Kinds = Mapping[AgentKind, Callable[[Port], Adapter]]


class Place:
    def __init__(self, port: Port, adapter: Adapter) -> None:
        self.port, self.adapter = port, adapter
        self.scope = anyio.CancelScope()
        self.wanted = port.wanted

    async def run(self) -> None:
        with self.scope:
            await self.adapter.run()


class Team:
    def __init__(self, engine: Engine, kinds: Kinds) -> None:
        self.engine, self.kinds = engine, kinds
        self.places: dict[str, Place] = {}
        self.tasks: TaskGroup | None = None
        self.follow_the_log()
        engine.on_commit.append(self.act_on)
        engine.on_loss.append(self.start_over)

    def adapter(self, name: str) -> Adapter:
        if name not in self.places:
            raise sessions.gone(name)
        return self.places[name].adapter

    async def run(self) -> None:
        async with anyio.create_task_group() as self.tasks:
            for place in self.places.values():
                self.tasks.start_soon(place.run)
            await anyio.sleep_forever()

    def follow_the_log(self) -> None:
        agents = self.engine.state.agents
        for name in [name for name in self.places if name not in agents]:
            self.places.pop(name).scope.cancel()
        for name, agent in agents.items():
            if name not in self.places and agent.profile.kind in self.kinds:
                port = Port(self.engine, name)
                place = self.places[name] = Place(port, self.kinds[agent.profile.kind](port))
                if self.tasks and not self.tasks.cancel_scope.cancel_called:
                    self.tasks.start_soon(place.run)

    def act_on(self, records: list[Record]) -> None:
        self.follow_the_log()
        theirs: dict[str, list[Record]] = {}
        for record in records:
            theirs.setdefault(getattr(record.event, "agent", "") or getattr(record.event, "to", ""), []).append(record)
        for name, place in self.places.items():
            if name in theirs:
                place.adapter.act_on(theirs[name])
            if place.wanted != place.port.wanted:
                place.wanted = not place.wanted
                place.adapter.tick()

    def tick(self) -> None:
        for place in self.places.values():
            place.adapter.tick()

    def start_over(self) -> None:
        for place in self.places.values():
            place.adapter.start_over()
