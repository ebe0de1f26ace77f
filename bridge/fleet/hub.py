"""What the person does with a hub: start it, let workers in and out, and see who is there. Every call blocks."""

import contextlib
import os
import re
import socket
import ssl
from typing import NamedTuple

import anyio
import nats.errors
from msgspec.structs import replace
from nats.aio.msg import Msg

from bridge.fleet import broker, hub_server, records
from bridge.fleet.link import HOME, Presence, Unavailable
from bridge.fleet.records import Hub, Invitation, Login, hub_file
from protocol import __version__
from protocol.errors import Refused
from protocol.visible import clip, one_line

EVERYWHERE = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
# The server takes in a change within milliseconds.
RELOAD_SECONDS, RELOAD_POLL_SECONDS = 20, 0.05
# Home's own name in every view.
RESERVED = (HOME, "here", "local")


class WorkerStatus(NamedTuple):
    name: str
    presence: Presence
    machine: broker.MachineBeat | None
    troubles: list[str]


class HubStatus(NamedTuple):
    """`trouble` is why the server cannot be reached."""

    hub: Hub
    server_version: str
    trouble: str
    workers: list[WorkerStatus]


def required(hub: Hub | None) -> Hub:
    if hub is None:
        raise Refused("no_hub", "There is no hub here yet: `abg hub start --listen ADDRESS:PORT` starts one.")
    return hub


def start(base: str, listen: str, advertise: str) -> tuple[Hub, Hub | None]:
    """The hub as it is now and as it was. With no `listen`, it starts as it last did."""
    with hub_server.locked(base) as old:
        hub = replace(_placed(base, old, listen, advertise) if listen else required(old), stopped=False)
        if hub.listen and not (old and old.listen == hub.listen and hub_server.pid(base)):
            if old and old.listen.rpartition(":")[2] != hub.listen.rpartition(":")[2]:
                hub_server.check_free(hub.listen)  # While the old one still runs.
            hub_server.stop(base)
            hub_server.start(base, hub)
        records.save(hub_file(base), hub)
    return hub, old


def _placed(base: str, old: Hub | None, listen: str, advertise: str) -> Hub:
    host, port = hub_server.split_address(listen, "--listen")
    if advertise:
        hub_server.split_address(advertise, "--advertise")
    elif old and old.listen == listen:
        advertise = old.url.removeprefix("tls://")
    if old and not old.listen:
        _check_empty(old)
    hub_server.find_program()
    certificate, near = hub_server.certificate(base), f"tls://{EVERYWHERE.get(host, host)}:{port}"
    return Hub(
        url=f"tls://{advertise or f'{socket.gethostname() if host in EVERYWHERE else host}:{port}'}",
        listen=listen,
        certificate=certificate,
        own=Login(near, "hub", old.own.password if old and old.own else _password(), certificate, pinned=True),
        workers={name: replace(login, url=near, certificate=certificate) for name, login in _workers(old).items()},
        revoked=old.revoked if old else (),
    )


def adopt(base: str, url: str, authority: str) -> Hub:
    """Use a server that somebody else runs. `authority` is the file of the certificates that vouch for it."""
    address = re.sub(r"^(nats|tls)://", "", url)
    if "@" in address:
        raise Refused("usage", "--url takes no login. Each worker has its own: see `abg hub invite --help`.")
    hub_server.split_address(address, "--url")
    certificate = ""
    if authority:
        with open(authority, encoding="ascii", errors="replace") as file:
            # Only these, since the file may hold a key too, and every token gets what we keep.
            certificate = "\n".join(re.findall(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", file.read(), re.S))
        if not certificate:
            raise Refused("usage", f"{authority} holds no certificate in PEM form.")
    url = f"tls://{address}"
    try:
        anyio.run(_server_version, Login(url, "", "", certificate))
    except broker.LoginRefused:
        pass
    except Unavailable as error:
        remedy = " It needs TLS. Give --ca FILE for a certificate of your own." * isinstance(error, broker.Untrusted)
        raise Refused("hub_unreachable", f"The server at {url} cannot be used: {error}.{remedy}") from None
    with hub_server.locked(base) as old:
        if old and old.listen:
            _check_empty(old)
            hub_server.stop(base)
        workers = {name: replace(login, url=url, certificate=certificate) for name, login in _workers(old).items()}
        hub = Hub(url, certificate=certificate, workers=workers, revoked=old.revoked if old else ())
        records.save(hub_file(base), hub)
    return hub


def _workers(hub: Hub | None) -> dict[str, Login]:
    return hub.workers if hub else {}


def _check_empty(hub: Hub) -> None:
    if hub.workers:
        raise Refused(
            "hub_in_use",
            f"The hub at {hub.url} has the workers {', '.join(hub.workers)}, whose logins would not work on another. "
            "Run `abg hub revoke NAME` for each first.",
        )


def _password() -> str:
    return os.urandom(24).hex()


def stop(base: str) -> Hub:
    with hub_server.locked(base) as found:
        records.save(hub_file(base), hub := replace(required(found), stopped=True))
        hub_server.stop(base)
    return hub


def invite(base: str, name: str, account: tuple[str, str] | None) -> Invitation:
    """A worker that was invited before gets the same token. `account` is its user and password on another's server."""
    if not re.fullmatch(records.NAME, name) or name in RESERVED:
        raise Refused(
            "bad_name",
            f"{name!r} cannot name a worker: use up to 32 small letters, digits, dashes or underscores, such as w1, "
            f"and none of {', '.join(RESERVED)}.",
        )
    with hub_server.locked(base) as found:
        hub = required(found)
        login = _login_for(hub, name, account)
        hub = replace(hub, workers=hub.workers | {name: login}, revoked=tuple(sorted({*hub.revoked} - {name})))
        if not hub.listen:
            anyio.run(_check_account, hub, name)
        records.save(hub_file(base), hub)
        if hub.listen and hub_server.reload(base, hub):
            anyio.run(_await_login, base, login, True)
    return Invitation(name, replace(login, url=hub.url))


def _login_for(hub: Hub, name: str, account: tuple[str, str] | None) -> Login:
    if hub.own and account:
        raise Refused("usage", "--user is for a server that somebody else runs. This hub makes its own accounts.")
    if account:
        return Login(hub.url, *account, hub.certificate)
    if name in hub.workers:
        return hub.workers[name]
    if hub.own:  # A new account even for an old name, so that it finds nothing of its namesake's.
        return replace(hub.own, user=f"{name}-{records.new_id()[:8]}", password=_password())
    raise Refused(
        "usage",
        f"On {hub.url}, make an account with JetStream for {name} alone. Then give its user with --user, and its "
        "password on standard input.",
    )


async def _check_account(hub: Hub, name: str) -> None:
    """That it works, and that no other worker's login hears what is said in it."""
    subject = f"abg.probe.{records.new_id()}"
    try:
        async with broker.connected(hub.workers[name]) as account:
            await account.client.subscribe(subject, cb=_echo)
            await account.prepare()
            for other in sorted(hub.workers.keys() - {name}):
                if await _is_answered(hub.workers[other], subject):
                    raise Refused(
                        "shared_account", f"{name} and {other} would read each other's work: give each an account."
                    )
    except Unavailable as error:
        raise Refused(
            "bad_account", f"That account cannot be used on {hub.url}: {error}. It needs a password and JetStream."
        ) from None


async def _echo(message: Msg) -> None:
    await message.respond(b"")


async def _is_answered(login: Login, subject: str) -> bool:
    with contextlib.suppress(broker.LoginRefused):
        async with broker.connected(login) as account:
            with contextlib.suppress(nats.errors.NoRespondersError):
                await account.client.request(subject, timeout=broker.ANSWER_SECONDS)
                return True
    return False


def revoke(base: str, name: str) -> Hub:
    with hub_server.locked(base) as found:
        hub = required(found)
        if name not in (*hub.workers, *hub.revoked):
            raise Refused("unknown_worker", f"There is no worker {name!r}: see `abg hub status`.")
        workers = dict(hub.workers)
        login = workers.pop(name, None)
        hub = replace(hub, workers=workers, revoked=tuple(sorted({*hub.revoked, name})))
        records.save(hub_file(base), hub)
        if hub.listen and hub_server.reload(base, hub) and login:
            anyio.run(_await_login, base, login, False)
    return hub


async def _await_login(base: str, login: Login, works: bool) -> None:
    """A server that cannot take in a change keeps its old settings, and says so only in its log."""
    with anyio.move_on_after(RELOAD_SECONDS):
        while True:
            try:
                await _server_version(login)
                if works:
                    return
            except Unavailable as error:
                if isinstance(error, broker.LoginRefused) and not works:
                    return
            await anyio.sleep(RELOAD_POLL_SECONDS)
    raise Refused(
        "hub_failed",
        f"The server has not taken in the change: see {hub_file(base, 'server.log')}, or run `abg hub stop` and "
        "`abg hub start`.",
    )


async def _server_version(login: Login) -> str:
    async with broker.connected(login) as account:
        version = account.client.connected_server_version
        return f"{version.major}.{version.minor}.{version.patch}"


async def status(hub: Hub, project: str = "") -> HubStatus:
    """With a `project`, only the troubles that concern it."""
    workers = {name: WorkerStatus(name, "unknown", None, []) for name in sorted(hub.workers)}
    if hub.stopped:
        return HubStatus(hub, "", "it is stopped", list(workers.values()))

    async def ask(name: str) -> None:
        try:
            async with broker.connected(hub.workers[name]) as account:
                await account.prepare()
                machine = await account.last_beat(broker.MACHINE, broker.MachineBeat)
            workers[name] = WorkerStatus(
                name, "present" if machine else "missing", machine, _troubles(machine, project)
            )
        except broker.LoginRefused:
            workers[name].troubles.append("The server refuses its login.")
        except Unavailable:
            pass

    version = trouble = ""
    async with anyio.create_task_group() as tasks:
        for name in workers:
            tasks.start_soon(ask, name)
        try:
            if login := hub.own or next(iter(hub.workers.values()), None):
                version = await _server_version(login)
        except Unavailable as error:
            trouble = str(error)
    return HubStatus(hub, version, trouble, list(workers.values()))


def _troubles(machine: broker.MachineBeat | None, project: str) -> list[str]:
    if machine and machine.version != __version__:
        return [f"It has abg {machine.version}, and home has {__version__}: install the same on both."]
    found = machine.troubles if machine else {}
    return [clip(one_line(text), 1000) for id, text in found.items() if id == (project or id)]
