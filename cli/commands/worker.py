"""`abg worker`."""

import os
import sys
from typing import Annotated

import anyio
import typer

from bridge.admin import service_units
from bridge.core.fleet.rights import Allowed
from bridge.fleet import finding, records
from bridge.system import saved_environment
from cli import commands
from cli.arguments import person
from cli.runs import rights
from cli.runs.options import WIDER, Choices, takes_choices
from cli.terminal import output
from protocol.errors import Refused
from protocol.events.agents import Access
from protocol.settings import DEFAULT_JOBS
from store.pairs import base_dir

PANEL = commands.ADMIN
SYSTEMD_STEPS = f"""To install it:
  mkdir -p ~/.config/systemd/user
  abg worker unit > ~/.config/systemd/user/{service_units.WORKER_NAME}.service
  systemctl --user enable --now {service_units.WORKER_NAME}
  loginctl enable-linger  # so that it runs after a reboot, before you log in"""
LAUNCHD_PLACE = f"~/Library/LaunchAgents/{service_units.WORKER_LABEL}.plist"
LAUNCHD_STEPS = f"""To install it:
  abg worker unit > {LAUNCHD_PLACE}
  launchctl bootstrap gui/$(id -u) {LAUNCHD_PLACE}"""

app = typer.Typer(help="Build another machine's tasks here, with this machine's agents and logins.")


@app.command()
@takes_choices("jobs", "permissions", *WIDER, "allow_host", "unsandboxed", "serial_checks")
def join(
    choices: Choices,
    source: Annotated[str, typer.Argument(metavar="[-]", help="Read a token from standard input.")] = "",
) -> None:
    """Work for a hub until stopped. The flags say the most that its tasks may do here, by default `sandbox`.

    The token is kept. With no token and no flag, it joins as it last did.

    Example: `abg worker join - --jobs 4 < token`
    """
    person.refuse_agents()
    finding.require_client()
    from bridge.admin import worker

    if source not in ("", "-"):
        raise Refused("usage", "Give the token on standard input, where `ps` does not show it: `abg worker join -`.")
    base = base_dir()
    invitation = records.read_token(person.read_secret("Token")) if source else None
    kept = None if source or choices != Choices() else records.load(records.worker_file(base), records.Membership)
    allowed = kept.allowed if kept else allowed_of(choices)
    worker.claim_machine(base)
    membership = worker.enrol(base, invitation, allowed)
    output.note(f"Tasks at once: {allowed.jobs}. Their most rights: {rights.described(allowed.access)}.")
    anyio.run(worker.Worker(base, membership, output.note).run)
    output.note("Stopped. Its tasks go on at the next `abg worker join`, unless home has given them to others.")


def allowed_of(choices: Choices) -> Allowed:
    access = choices.widened(Access(choices.permissions.value if choices.permissions else "sandbox"))
    return Allowed(choices.jobs or DEFAULT_JOBS, access, choices.unsandboxed)


@app.command()
def unit() -> None:
    """Print a systemd user service, or on macOS a launchd agent, that joins as this machine last did.

    Example: `abg worker unit`
    """
    if not os.path.exists(records.worker_file(base := base_dir())):
        raise Refused("no_token", "Join once by hand first, with `abg worker join -`. The service reuses its token.")
    places = {name: value for name, value in os.environ.items() if name in saved_environment.STORED}
    variables, on_mac = places | {"AGENTBRIDGE_STATE_DIR": base}, sys.platform == "darwin"
    print((service_units.worker_agent if on_mac else service_units.worker_service)(variables), end="", flush=True)
    output.note(LAUNCHD_STEPS if on_mac else SYSTEMD_STEPS)
    output.note("It holds no secret. If an agent logs in with a key, or you gave --env, add those variables.")
