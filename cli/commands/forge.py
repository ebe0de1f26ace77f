"""`abg forge`."""

import os
import re
from typing import Annotated

import typer

from bridge.config import forges
from cli import commands
from cli.arguments.options import Json
from cli.commands.agent import telling_the_daemons
from cli.terminal import output
from protocol.errors import Refused

PANEL = commands.ADMIN
app = typer.Typer(help="The forges that your tokens may go to: GitHub Enterprise and Gitea. github.com needs no entry.")

Url = Annotated[str, typer.Argument(metavar="URL", help="The address of the forge's front page.")]


@app.command()
def add(
    url: Url,
    key: Annotated[str, typer.Option(metavar="VARIABLE", help="The variable that holds your token.")],
    as_json: Json = False,
) -> None:
    """Name a forge, and the variable with its token. The token itself is never stored.

    Example: `abg forge add https://git.example.com --key GITEA_TOKEN`
    """
    address, variable = forges.address_of(url), forges.variable_of(key)
    # A forge seldom lies two directories deep, and then the address of its API says so.
    if address.count("/") > 3 and "/api/v" not in url:
        front = re.sub(r"/[^/]+/[^/]+(/(issues|pulls?|src|tree|blob)(/.*)?)?$", "", address)
        raise Refused(
            "usage",
            f"That is a repository's address, and this needs its forge's: `abg forge add {front} --key {variable}`. "
            "If the forge itself lies there, put /api/v1 after it.",
        )
    with telling_the_daemons():
        replaced = forges.save(address, variable)
    text = f"{'Replaced' if replaced else 'Added'} {address}, with the token in {variable}."
    export = "" if os.environ.get(variable) else f"{variable} is not set here: export it. "
    remark = f"{export}`abg doctor` in a project of that forge checks the token."
    output.result(as_json, {"forge": view(address, variable)}, text, remark)


def view(address: str, variable: str) -> dict[str, object]:
    return {"url": address, "key": variable, "set": bool(os.environ.get(variable))}


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the forges that you have added.

    Example: `abg forge list`
    """
    added = forges.load()
    width, lines = max(map(len, added), default=0), []
    for address, variable in added.items():
        missing = "" if os.environ.get(variable) else "  (not set here)"
        lines.append(f"{output.one_line(address):{width}}  {variable}{missing}")
    fields = {"forges": [view(address, variable) for address, variable in added.items()]}
    if_empty = "No forges beside github.com yet: `abg forge add URL --key VARIABLE` adds one."
    output.listing(as_json, fields, lines, if_empty)


@app.command()
def rm(url: Url, as_json: Json = False) -> None:
    """Remove a forge. Its issues, branches and pull requests stay as they are.

    Example: `abg forge rm https://git.example.com`
    """
    address = forges.address_of(url)
    with telling_the_daemons():
        if not forges.save(address, None):
            raise Refused("unknown_forge", f"You have added no forge {address}: see `abg forge list`.")
    output.result(as_json, {"url": address}, f"Removed {address}.")
