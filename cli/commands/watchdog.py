"""`abg watchdog` and `abg watchdog unit`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from bridge.admin import service_units
from bridge.admin.watchdog import visit
from cli import commands
from cli.arguments.options import Json
from cli.terminal import output
from store.pairs import all_pair_directories, base_dir

PANEL = commands.ADMIN
WORDS = {
    "none": "left alone",
    "restart": "would restart",
    "restarted": "restarted",
    "ask": "would ask for you",
    "asked": "needs you",
    "failed": "failed",
}
SYSTEMD_PLACE = f"~/.config/systemd/user/{service_units.SYSTEMD_NAME}"
LAUNCHD_PLACE = f"~/Library/LaunchAgents/{service_units.LAUNCHD_LABEL}.plist"
SYSTEMD_STEPS = f"""To install them:
  mkdir -p ~/.config/systemd/user
  abg watchdog unit service > {SYSTEMD_PLACE}.service
  abg watchdog unit timer > {SYSTEMD_PLACE}.timer
  systemctl --user enable --now {service_units.SYSTEMD_NAME}.timer
  loginctl enable-linger  # so that it runs after a reboot, before you log in"""
LAUNCHD_STEPS = f"""To install it:
  abg watchdog unit launchd > {LAUNCHD_PLACE}
  launchctl bootstrap gui/$(id -u) {LAUNCHD_PLACE}"""

app = typer.Typer()


class File(StrEnum):
    service = "service"
    timer = "timer"
    launchd = "launchd"


@app.callback(invoke_without_command=True)
def watchdog(
    context: typer.Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and change nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Restart each pair whose daemon died with work owed. It makes one pass.

    `abg watchdog unit` has it run all the time. Example: `abg watchdog --dry-run`
    """
    if context.invoked_subcommand:
        return
    decisions = {pair: visit(pair, dry_run) for pair in all_pair_directories(base_dir())}
    errors = [decision.reason for decision in decisions.values() if decision.action in ("asked", "failed")]
    if as_json:
        rows = [{"pairId": pair.id, "cwd": pair.cwd, **decision._asdict()} for pair, decision in decisions.items()]
        output.emit_json_with_errors({"dryRun": dry_run, "pairs": rows}, errors)
    else:
        for pair, decision in decisions.items():
            output.say(f"{pair.id}  {WORDS[decision.action]}: {decision.reason}")
        if not decisions:
            output.note("There are no pairs to watch.")
    if errors:
        raise typer.Exit(1)


@app.command()
def unit(
    file: Annotated[File | None, typer.Argument(metavar="[service|timer|launchd]", help="Only this file.")] = None,
) -> None:
    """Print a systemd user timer, or on macOS a launchd agent, that runs the watchdog.

    Example: `abg watchdog unit`
    """
    base = base_dir()
    texts = {
        File.service: service_units.service(base),
        File.timer: service_units.timer(),
        File.launchd: service_units.launchd(base),
    }
    if file:
        print(texts[file], end="")
    elif sys.platform == "darwin":
        print(texts[File.launchd], flush=True)
        output.note(LAUNCHD_STEPS)
    else:
        for name in (File.service, File.timer):
            print(f"# {SYSTEMD_PLACE}.{name}\n{texts[name]}", flush=True)
        output.note(SYSTEMD_STEPS)
