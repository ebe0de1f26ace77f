"""The pair that this invocation means. `--pair` may stand anywhere, so it is taken out before parsing."""

from bridge.agents.arguments import take_option
from protocol.errors import Refused
from store.pairs import Pair, find_pair

name: str | None = None


def take_pair_option(arguments: list[str]) -> list[str]:
    global name
    name, rest = take_option(arguments, "--pair")
    return rest


def pair() -> Pair:
    return find_pair(name)


def existing_pair() -> Pair:
    if not (chosen := pair()).exists:
        raise Refused(
            "pair_not_registered",
            f"There is no pair {chosen.name!r} in {chosen.cwd} yet: `{chosen.command('claude')}` starts one.",
        )
    return chosen
