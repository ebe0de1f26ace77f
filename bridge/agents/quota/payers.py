"""Which kind of account pays for each agent."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Literal

import anyio
import msgspec

from bridge.agents.claude import account
from bridge.agents.quota.questions import Exchange
from bridge.core.state import title
from bridge.system import environment, programs
from protocol import __version__
from protocol import codex_requests as requests
from protocol.codex import AccountRead
from protocol.errors import Refused
from protocol.events.agents import Access, AgentKind
from store.pairs import Pair

Payer = Literal["subscription", "api_key", "cloud", "provider", "unknown"]

WORDS: dict[Payer, str] = {
    "subscription": "your subscription",
    "api_key": "an API key, billed by the token",
    "cloud": "your cloud account, billed by the token",
    "provider": "the provider that its config.toml names, which may bill by the token",
    "unknown": "its own login, whose kind is not known",
}
CODEX_ACCOUNTS: dict[str, Payer] = {
    "chatgpt": "subscription",
    "apiKey": "api_key",
    "amazonBedrock": "cloud",
    "gcp": "cloud",
}
# An app-server answers within a second, and a run must not wait long for one that does not.
ANSWER_SECONDS = 10


def payers(pair: Pair, members: Mapping[str, AgentKind], access: Access) -> dict[str, Payer]:
    """By member. An agent of another kind cannot be asked."""
    known: dict[AgentKind, Payer] = {}
    if "claude" in members.values():
        known["claude"] = account.payer(os.environ, account.from_project(pair.cwd, access, os.environ))
    if "codex" in members.values():
        known["codex"] = payer_of(answer) if (answer := codex_account(pair)) else "unknown"
    return {name: known.get(kind, "unknown") for name, kind in members.items()}


def describe(found: Mapping[str, Payer]) -> str:
    return " ".join(f"{title(name)} runs on {WORDS[payer]}." for name, payer in found.items())


def is_codex_logged_out(pair: Pair) -> bool:
    return (answer := codex_account(pair)) is not None and not answer.account and answer.requires_openai_auth


@cache
def codex_account(pair: Pair) -> AccountRead | None:
    """For a command of the person's, which asks once."""
    return anyio.run(ask_codex, pair)


async def ask_codex(pair: Pair) -> AccountRead | None:
    with anyio.move_on_after(ANSWER_SECONDS), suppress(OSError, EOFError, Refused, msgspec.ValidationError):
        argv, env = [programs.find("codex"), "app-server"], environment.for_codex(pair)
        # On the way out its input is closed, which ends it.
        async with await anyio.open_process(argv, env=env, cwd=pair.cwd, stderr=subprocess.DEVNULL) as process:
            exchange = Exchange(process)
            client = requests.ClientInfo("agentbridge", "AgentBridge", __version__)
            await call(exchange, requests.Initialize(client, requests.Capabilities(True)))
            return msgspec.convert(await call(exchange, requests.ReadAccount()), AccountRead)
    return None


async def call(exchange: Exchange, request: requests.Initialize | requests.ReadAccount) -> object:
    question = {"id": request.method, "method": request.method, "params": request.params}
    return (await exchange.ask(question, id=request.method)).get("result")


def payer_of(answer: AccountRead) -> Payer:
    if answer.account:
        return CODEX_ACCOUNTS.get(answer.account.type, "unknown")
    return "unknown" if answer.requires_openai_auth else "provider"
