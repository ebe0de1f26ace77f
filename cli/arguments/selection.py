"""The pair that this invocation means. `--pair` may stand anywhere, so it is taken out before parsing."""

from bridge.agents.arguments import take_option
from bridge.system import moved_projects
from protocol.errors import Refused
from store.pairs import Pair, find_pair

name: str | None = None
advised = False


def take_pair_option(arguments: list[str]) -> list[str]:
    global name
    name, rest = take_option(arguments, "--pair")
    return rest


def pair() -> Pair:
    chosen = find_pair(name)
    tell_of_a_move(chosen)
    return chosen


def tell_of_a_move(here: Pair) -> None:
    """Once for each command. Otherwise a renamed project would seem to have lost its history."""
    global advised
    if not advised:
        advised = True
        for noticed, remedy in moved_projects.advice(here):
            from cli.terminal import output

            output.warn(f"{noticed} {remedy}")


def existing_pair() -> Pair:
    if not (chosen := pair()).exists:
        raise Refused(
            "pair_not_registered",
            f"There is no pair {chosen.name!r} in {chosen.cwd} yet: `{chosen.command('claude')}` starts one.",
        )
    return chosen
