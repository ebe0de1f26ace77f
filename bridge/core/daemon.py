"""What the daemon tells of itself: its starts and stops, its settings, and its calls to the person."""

from bridge.core import commands
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import retries
from protocol import control
from protocol.events import alerts, process
from protocol.events.budget import Configured
from protocol.events.repairs import LogRecovered


def start(state: State, command: commands.StartDaemon, now: float) -> Steps:
    if not state.salt:
        yield process.LogCreated(pair_id=command.pair_id, salt=command.salt, secret=command.secret)
    yield process.DaemonStarted(pid=command.pid, version=command.version)
    yield from retries.count_cuts(state, now)


def stop(state: State, command: commands.StopDaemon, now: float) -> Steps:
    yield process.DaemonStopped(reason=command.reason)


def revive(state: State, command: control.Revived, now: float) -> Steps:
    yield process.WatchdogRestarted(cause=command.cause)


def recover_log(state: State, command: commands.RecoverLog, now: float) -> Steps:
    yield LogRecovered(command.since, command.cause)


def take_spooled(state: State, command: commands.TakeSpooled, now: float) -> Steps:
    yield process.SpoolTaken(key=command.key)


def configure(state: State, command: commands.Configure, now: float) -> Steps:
    """The log keeps only what changes."""
    config = state.config
    given = Configured(
        settings=command.settings, overrides=command.overrides, warnings=command.warnings, broken=command.error
    )
    known = Configured(
        settings=state.settings, overrides=config.overrides, warnings=config.warnings, broken=config.error
    )
    if given != known or not config.loaded:
        yield given


def begin_alert(state: State, command: commands.BeginAlert, now: float) -> Steps:
    yield alerts.AlertDue(cause=command.cause, routes=command.routes, key=command.key)


def fail_alert(state: State, command: commands.FailAlert, now: float) -> Steps:
    yield alerts.AlertFailed(cause=command.cause, route=command.route, reason=command.reason)


def settle_alert(state: State, command: commands.SettleAlert, now: float) -> Steps:
    yield alerts.AlertSettled(cause=command.cause, route=command.route, outcome=command.outcome, key=command.key)
