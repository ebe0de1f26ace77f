"""`abg hub`."""

from typing import TYPE_CHECKING, Annotated, Any

import anyio
import typer

from bridge.fleet import finding, hub_server, records
from cli import commands
from cli.arguments import person
from cli.arguments.options import Json
from cli.terminal import output
from protocol.errors import Refused
from store.pairs import base_dir

if TYPE_CHECKING:
    from bridge.fleet.hub import WorkerStatus

PANEL = commands.ADMIN
app = typer.Typer(help="Share your backlogs' tasks with other machines, which join this hub as workers.")

Name = Annotated[str, typer.Argument(metavar="NAME")]


def text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def guard() -> None:
    """Call it before `bridge.fleet.hub` is imported, which needs the extra."""
    person.refuse_agents()
    finding.require_client()


@app.command()
def start(
    listen: Annotated[str, text("ADDRESS:PORT", "The one address to listen on. The default is the last.")] = "",
    advertise: Annotated[str, text("HOST:PORT", "Where workers find it, if not there.")] = "",
    url: Annotated[str, text("HOST:PORT", "Start nothing, and use this NATS server. It needs TLS.")] = "",
    ca: Annotated[str, text("FILE", "The certificate that vouches for that server.")] = "",
    as_json: Json = False,
) -> None:
    """Start the hub in the background, with TLS and an account for each worker.

    Example: `abg hub start --listen 192.0.2.7:4222`
    """
    guard()
    from bridge.fleet import hub

    if (url and listen) or (ca and not url) or (advertise and not listen):
        raise Refused("usage", "Give --listen, perhaps with --advertise, or else --url, perhaps with --ca.")
    now, old = (hub.adopt(base_dir(), url, ca), None) if url else hub.start(base_dir(), listen, advertise)
    elsewhere = now.listen not in ("", now.url.removeprefix("tls://"))
    where = f"The hub is at {now.url}" + (f", and listens on {now.listen}." if elsewhere else ".")
    output.result(as_json, {"url": now.url, "listen": now.listen}, where)
    if old and old.workers and old.url != now.url:
        output.note("Its workers' tokens hold the old address: `abg hub invite NAME` prints each anew.")
    elif not now.workers:
        output.note(f"`abg hub invite NAME{'' if now.listen else ' --user USER'}` prints the token for a worker.")


@app.command()
def invite(
    name: Name,
    user: Annotated[str, text("USER", "Its user on another's server. The password is on standard input.")] = "",
) -> None:
    """Print a worker's token. Whoever has it gets your code, so treat it as a password.

    Example: `abg hub invite w1 | ssh w1 abg worker join -`
    """
    guard()
    from bridge.fleet import hub

    print(records.token_of(hub.invite(base_dir(), name, (user, person.read_secret("Password")) if user else None)))


@app.command()
def revoke(name: Name, as_json: Json = False) -> None:
    """Cut a worker off. Its tasks go to others after `timers.workerSeconds`.

    Example: `abg hub revoke w1`
    """
    guard()
    from bridge.fleet import hub

    now = hub.revoke(base_dir(), name)
    output.result(as_json, {"name": name}, f"Revoked {name}. It keeps the code that it has.")
    if not now.listen:
        output.note(f"Home no longer speaks to it. Remove its account from {now.url} too.")


@app.command()
def stop(as_json: Json = False) -> None:
    """Stop the hub. Workers finish what they have, and wait for it.

    Example: `abg hub stop`
    """
    guard()
    from bridge.fleet import hub

    now = hub.stop(base_dir())
    stopped = "Stopped the hub." if now.listen else f"Home no longer uses {now.url}."
    output.result(as_json, {}, stopped, "`abg hub start` starts it again, with the same workers.")


@app.command()
def status(as_json: Json = False) -> None:
    """Show the hub and its workers. Exits with 1 if it cannot be reached.

    Example: `abg hub status`
    """
    guard()
    from bridge.fleet import hub

    found = anyio.run(hub.status, hub.required(records.load(records.hub_file(base_dir()), records.Hub)))
    remedy = " Run `abg hub start`." * bool(found.hub.listen or found.hub.stopped)
    trouble = found.trouble and f"The hub at {found.hub.url} cannot be reached: {found.trouble}.{remedy}"
    if as_json:
        about = {"url": found.hub.url, "pid": hub_server.pid(base_dir()), "serverVersion": found.server_version}
        rows = [view(worker) for worker in found.workers]
        failure = {"error": trouble, "code": "hub_unreachable"} if trouble else {}
        output.emit_json({"ok": not trouble, **about, "workers": rows, "revoked": found.hub.revoked, **failure})
    else:
        server = f", on {hub_server.PROGRAM} {found.server_version}" * bool(found.server_version)
        output.say(trouble or f"The hub is at {found.hub.url}{server}.")
        for worker in found.workers:
            machine, width = worker.machine, max(map(len, found.hub.workers))
            busy = f"  {machine.held} of {machine.jobs} places in use, on {machine.host}" if machine else ""
            output.say("\n  ".join([f"{worker.name:{width}}  {worker.presence}{busy}", *worker.troubles]))
        if not found.workers:
            output.note("It has no workers yet: see `abg hub invite --help`.")
    if trouble:
        raise typer.Exit(1)


def view(worker: "WorkerStatus") -> dict[str, object]:
    facts = {name: getattr(worker.machine, name, None) for name in ("host", "version", "jobs", "held")}
    return {"name": worker.name, "presence": worker.presence, **facts, "troubles": worker.troubles}
