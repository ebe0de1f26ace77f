"""`abg web`."""

import os
import stat
import sys
from typing import Annotated

import typer

from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import layout, output
from cli.web.access import LINK_SECONDS, Access, check_person
from protocol.errors import Refused
from store import web
from store.pairs import base_dir

PANEL = commands.LOOK
# A browser keeps its token for one port, so the default is fixed.
PORT = 7463
ONCE = f"It works once, within {LINK_SECONDS // 60} minutes."
app = typer.Typer()


def persons_access() -> Access:
    check_person()
    return Access(base_dir())


@app.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1. 0 takes a free one.")] = PORT,
    public_url: Annotated[str, typer.Option(metavar="URL", help="The https address of your own proxy to it.")] = "",
    as_json: Json = False,
) -> None:
    """Read the night and answer it, in a browser or on a phone. It serves every project until you stop it.

    Example: `abg web`
    """
    if context.invoked_subcommand:
        return
    from cli.web import server

    access, public = persons_access(), public_url and server.public_origin(public_url)

    def announce(address: str) -> None:
        url = access.make_link(address)
        more = f"{ONCE} `abg web link` makes another{', for your phone' * bool(public)}. Ctrl-C stops serving."
        if as_json:
            output.emit_json({"ok": True, "url": url})
        elif not is_kept(sys.stdout.fileno()):
            output.say(url)
            output.note(more)
        elif sys.stderr.isatty():
            output.note(f"{url}\n{more}")
        else:
            output.say(f"Serving at {address}. No link is written to a log: `abg web link` makes one.")
        sys.stdout.flush()
        if not as_json:
            access.open_in_browser(url)

    server.run(access, port, public, selection.pair().id, announce)


def is_kept(descriptor: int) -> bool:
    """As under nohup, or in systemd's journal. An agent might read the link there before the person does."""
    found = os.fstat(descriptor)
    return stat.S_ISREG(found.st_mode) or os.environ.get("JOURNAL_STREAM") == f"{found.st_dev}:{found.st_ino}"


@app.command()
def link(
    local: Annotated[bool, typer.Option("--local", help="For this machine, though there is a public URL.")] = False,
    as_json: Json = False,
) -> None:
    """Make another link, with a QR code, for the page that is being served.

    Example: `abg web link`
    """
    access = persons_access()
    public = "" if local else web.address(access.base, web.PUBLIC_ADDRESS)
    if not (address := public or web.address(access.base)):
        raise Refused("not_serving", "`abg web` is not running: start it in another terminal first.")
    url = access.make_link(address)
    if as_json:
        output.emit_json({"ok": True, "url": url})
        return
    import segno

    if sys.stderr.isatty():
        segno.make(url, error="l").terminal(out=sys.stderr, compact=True, border=2)
    output.say(url)
    output.note(ONCE + ("" if public or local else " A phone can reach it only with `abg web --public-url URL`."))


@app.command()
def devices(as_json: Json = False) -> None:
    """List the browsers that were paired. The log names each as `web:` and its id.

    Example: `abg web devices`
    """
    found = persons_access().devices()
    rows = [{"id": d.id, "name": d.name, "pairedAt": d.paired_at, "revoked": not d.hash} for d in found]
    cells = [[d.id, d.name, f"paired {output.clock(d.paired_at)}{'' if d.hash else ', revoked'}"] for d in found]
    output.listing(as_json, {"devices": rows}, layout.table(cells), "No device is paired: `abg web` makes a link.")


@app.command()
def revoke(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help="As `abg web devices` lists them.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every device.")] = False,
    as_json: Json = False,
) -> None:
    """Cut devices off at once. Links that have not been used stop working too.

    Example: `abg web revoke 3f9a01c2`
    """
    access, named = persons_access(), [word.removeprefix("web:") for word in ids or ()]
    if bool(named) == everything:
        raise Refused("usage", "Name a device, or give --all. `abg web devices` lists them.")
    if unknown := [word for word in named if access.find(word) is None]:
        raise Refused("unknown_id", f"There is no device {unknown[0]!r}: `abg web devices` lists them.")
    chosen = [device for device in access.devices() if device.id in named or (everything and device.hash)]
    access.revoke(chosen)
    text = "\n".join(f"Revoked {device.id}: {device.name}." for device in chosen) or "No device was paired."
    output.result(as_json, {"revoked": [device.id for device in chosen]}, text)
