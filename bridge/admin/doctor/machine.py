"""Checks of what a night's work needs from the machine: that it stays awake, and can call the person."""

import os
import shutil
import sys

from bridge import config
from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, ok, skip, warn
from bridge.sandbox import confine
from bridge.system import wakefulness

TRY_BANNER = """osascript -e 'display notification "It works." with title "AgentBridge"'"""


def check_sandbox(facts: PairFacts) -> Diagnosis:
    if trouble := confine.probe(os.environ):
        cause, _, remedy = trouble.rpartition("\n")
        return warn(cause, remedy)
    return ok("Checks can be confined.")


def idle_sleep(facts: PairFacts) -> Diagnosis:
    """A server or a container has neither the program nor a need for it, so only a refusal is a warning."""
    program, commands = wakefulness.PROGRAM, wakefulness.commands(os.environ)
    if not commands:
        return skip(f"There is no {program}. If this machine sleeps when idle, work waits until it wakes.")
    if not (refusal := wakefulness.refusal(commands[0], os.environ)):
        return ok(f"{program} keeps this machine awake while work is owed.")
    if "Failed to connect" in refusal:
        return skip(f"{program} finds no systemd here. If this machine sleeps when idle, work waits until it wakes.")
    if any(not wakefulness.refusal(weaker, os.environ) for weaker in commands[1:]):
        return ok(f"{program} holds off systemd's idle action, but not a desktop's own sleep timer ({refusal}).")
    hint = f"Turn off automatic sleep, or run `{facts.pair.command('restart daemon')}` from the machine's own desktop."
    return warn(f"{program} is refused ({refusal}), so the machine may sleep while work is owed.", hint)


def desktop_alerts(facts: PairFacts) -> Diagnosis:
    if not config.desktop_alerts(os.environ):
        return skip("They are turned off.")
    program = "osascript" if sys.platform == "darwin" else "notify-send"
    if not shutil.which(program):
        return skip(f"There is no {program}, so none is shown. `abg inbox` lists what waits for you.")
    if program == "notify-send":
        return ok("By notify-send.")
    return skip(
        "Only you can check these: osascript reports success even when macOS hides its notifications.",
        f"Run `{TRY_BANNER}`. If no banner appears, allow Script Editor in System Settings > Notifications.",
    )
