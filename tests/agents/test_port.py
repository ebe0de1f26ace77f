"""The manual's recipe for a new kind of agent, followed as it stands."""

import re
from pathlib import Path

import anyio

from bridge.core import commands
from bridge.daemon.team import Team
from bridge.runtime.engine import Engine
from protocol.events.agents import AgentJoined
from protocol.events.mail import MessageQueued
from store.pairs import Pair, register

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_manuals_adapter_joins_answers_whoever_asked_and_leaves(tmp_path):
    recipe = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], recipe)
    register(pair := Pair("recipe", "main", str(tmp_path), str(tmp_path / "state")))

    async def talk():
        engine = Engine(pair)
        team = Team(engine, {"acp": recipe["Shouter"]})
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(team.run)
            await engine.ask(commands.Enrol((AgentJoined("shouter", "acp", "shouter", recipe["TRAITS"], "codex"),)))
            await engine.ask(commands.Post("claude", "shouter", "hello"))
            while not engine.state.agents["claude"].mail.waiting:
                await engine.committed()
            await engine.ask(commands.Enrol(()))
            assert team.places == {}
            tasks.cancel_scope.cancel()
        messages = [record.event for record in engine.log.select(MessageQueued)]
        engine.close()
        return messages

    asked, answer = anyio.run(talk)
    assert (answer.sender, answer.to, answer.in_reply_to) == ("shouter", "claude", asked.id)
    assert answer.text.endswith("HELLO")
