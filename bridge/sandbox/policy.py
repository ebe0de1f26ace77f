"""The one value that says what a command may do."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

Right = Literal["write", "read", "hide"]
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Nothing in a sandbox may listen below this port, so none of those can be led out of it.
LOWEST_PORT = 1024


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    """A command starts in `dir`, and has `temp` to itself. Unless it is `confined`, only its environment is set."""

    dir: str
    temp: str
    confined: bool = True
    # Real paths that exist, outermost first. The last that covers a file decides. What none covers may only be read.
    paths: dict[str, Right] = {}
    # Places that are hidden, each with the one to show in its place where a sandbox can.
    replaced: dict[str, str] = {}
    # Without the open `network`, it reaches its own servers, these ports and sockets of this machine, and these hosts.
    network: bool = False
    services: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    # What it does not inherit, and then what it is given.
    withheld: tuple[str, ...] = ()
    variables: dict[str, str] = {}

    def having(self, right: Right) -> list[str]:
        return [path for path, given in self.paths.items() if given == right]

    def right_to(self, path: str) -> Right:
        real = os.path.realpath(path)
        return next((right for outer, right in reversed(self.paths.items()) if is_within(real, outer)), "read")

    def right_around(self, path: str) -> Right:
        """What a path would have without a rule of its own."""
        return self.right_to(os.path.dirname(path))

    def is_writable_within(self, outer: str) -> bool:
        return any(is_within(path, outer) for path in self.having("write"))

    def giving(self, right: Right, paths: Iterable[str]) -> Self:
        """With one more rule for each of the paths that exists. Rules for places within it stay."""
        rules = self.paths | {os.path.realpath(path): right for path in paths if path and os.path.exists(path)}
        return replace(self, paths=dict(sorted(rules.items())))

    def simplified(self) -> Self:
        """Without the rules that hide what is hidden already."""
        hidden = {path for path in self.having("hide") if self.right_around(path) == "hide"}
        return replace(self, paths={path: self.paths[path] for path in self.paths if path not in hidden})

    def opening(self, paths: Iterable[str]) -> Self:
        """With nothing hidden in these places, for a program that keeps its own login there."""
        places = [os.path.realpath(path) for path in paths]
        lifted = {path for path in self.having("hide") if any(is_within(path, place) for place in places)}
        kept = {path: right for path, right in self.paths.items() if path not in lifted}
        return replace(self, paths=kept).giving("write", places)

    def environment(self, environ: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in environ.items() if name not in self.withheld} | self.variables

    @property
    def ports(self) -> list[int]:
        return [int(service) for service in self.services if service.isdigit()]

    @property
    def sockets(self) -> list[str]:
        return [service for service in self.services if not service.isdigit()]


def is_within(path: str, outer: str) -> bool:
    """By their spelling alone."""
    return os.path.join(path, "").startswith(os.path.join(outer, ""))
