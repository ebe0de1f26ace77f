"""The rights of a task on a worker: those that the person gave it, as far as the worker's owner allows."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from protocol.events.agents import Access
from protocol.fleet import Conditions

FLAGS = {"writable": "--writable", "env": "--env", "services": "--service", "hosts": "--allow-host"}


class Allowed(Struct, frozen=True):
    """The most that a worker's owner allows: tasks at once over all projects, and the rights of each."""

    jobs: int
    access: Access
    unsandboxed: bool = False


def refusal(asked: Access, allowed: Allowed) -> str:
    """What the person grants on request may be anything, and one who wants to be asked has not allowed a sandbox."""
    most = allowed.access.permissions
    if most == "read-only" or (asked.permissions == "ask" and most == "sandbox"):
        return f"Its owner does not allow `--permissions {asked.permissions}`."
    return ""


def narrowed(conditions: Conditions, allowed: Allowed) -> Conditions:
    if allowed.access.permissions == "all":
        return conditions
    checks = (replace(each, unsandboxed=each.unsandboxed and allowed.unsandboxed) for each in conditions.checks)
    terms = replace(conditions.terms, access=within(conditions.terms.access, allowed.access))
    return Conditions(terms, tuple(checks), conditions.limits)


def within(asked: Access, most: Access) -> Access:
    serial = asked.serial_checks or most.serial_checks
    if asked.permissions == "all":
        return replace(most, serial_checks=serial)
    lists = {name: tuple(each for each in getattr(asked, name) if each in getattr(most, name)) for name in FLAGS}
    permissions = most.permissions if asked.permissions == "ask" else asked.permissions
    return replace(
        asked, permissions=permissions, network=asked.network and most.network, serial_checks=serial, **lists
    )


def withheld(asked: Conditions, allowed: Allowed) -> Iterator[str]:
    """As the flags that asked for them."""
    given = narrowed(asked, allowed)
    wanted, has = asked.terms.access, given.terms.access
    if wanted.permissions != has.permissions:
        yield f"--permissions {wanted.permissions}"
    if wanted.network and not has.network:
        yield "--network"
    for name, flag in FLAGS.items():
        yield from (f"{flag} {each}" for each in getattr(wanted, name) if each not in getattr(has, name))
    if asked.checks != given.checks:
        yield "--unsandboxed"
