"""Restarting a daemon that died with work owed, when no agent or launcher is left to do it."""

import contextlib
import os
import time
from typing import NamedTuple

from bridge.admin import maintenance
from bridge.agents.claude.account import LentEnvironment
from bridge.core.pending_work import work_owed
from bridge.core.state import State
from bridge.runtime.replay import replay
from bridge.system import client, environment, logs, saved_environment
from protocol import control
from protocol.errors import Refused
from protocol.events.attention import AttentionRaised, EntryKind
from protocol.events.base import Record
from protocol.events.process import DaemonStopped, WatchdogRestarted
from protocol.framing import decode_frame
from store import spool
from store.files import remove
from store.pairs import Pair, last_visitors_option
from store.reader import Log

# Whoever was using a pair this recently is about to start it again, or is at work on it by hand.
QUIET_SECONDS = 120
# A daemon that dies this often in a day has a fault that one more start will not mend.
RESTARTS, RESTARTS_SECONDS = 3, 24 * 3600
KIND: EntryKind = "restarts"


class Decision(NamedTuple):
    """`action` is `none`, `restart` or `ask`; once acted on, `restarted`, `asked` or `failed`."""

    action: str
    reason: str


def visit(pair: Pair, dry_run: bool, quiet_seconds: float = QUIET_SECONDS) -> Decision:
    """Never raises, so that one broken pair costs the others nothing."""
    try:
        decision = judge(pair, quiet_seconds)
        if dry_run or decision.action == "none":
            return decision
        with maintenance.exclusive(pair):
            return act(pair, judge(pair, quiet_seconds))
    except Refused as refusal:
        return Decision("none" if refusal.code == "maintenance_running" else "failed", str(refusal))
    except OSError as error:
        return Decision("failed", f"Cannot use {error.filename or pair.dir} ({error.strerror}): fix its permissions.")


def revive(pair: Pair) -> int:
    """For the keeper of a daemon that has just ended. Nobody reads its output."""
    if (decision := visit(pair, dry_run=False, quiet_seconds=0)).action == "failed":
        logs.note(pair, text := f"The daemon has ended, and cannot start again. {decision.reason}")
        call_person(pair, text, dict(os.environ))
    return 0


def judge(pair: Pair, quiet_seconds: float) -> Decision:
    if pair.killed:
        return Decision("none", "it was stopped with `abg kill`")
    if client.daemon_pid(pair) is not None:  # The kernel's word. One that is slow to answer is not dead.
        return Decision("none", "its daemon is running")
    if not pair.cwd:
        return Decision("none", "its record cannot be read, so its project is unknown")
    if pair.project_gone:
        return Decision("none", "its project directory is gone")
    now = time.time()
    with Log(pair.log) as log:
        state = replay(log)
        if not (owed := work_owed(state, now)):
            return Decision("none", "no work is owed")
        if abs(now - state.at) < quiet_seconds:
            return Decision("none", "it was active in the last 2 minutes")
        cause = f"the daemon {how_it_ended(log, state)}, and {owed}"
        if restarts_since(pair, log, now - RESTARTS_SECONDS) < RESTARTS:
            return Decision("restart", cause)
    return Decision(
        "ask",
        f"The watchdog has restarted {pair.id} {RESTARTS} times in 24 hours, and again {cause}. "
        f"In {'your project' if last_visitors_option(pair) else pair.cwd}, read `{pair.command('logs')}`, "
        f"then run `{pair.command('start')}`.",
    )


def how_it_ended(log: Log, state: State) -> str:
    last = next(log.select(DaemonStopped, newest_first=True), None)
    return "died" if state.running or last is None else f"stopped ({last.event.reason})"


def restarts_since(pair: Pair, log: Log, since: float) -> int:
    """A daemon that never got as far as its log left its entry in the spool."""
    logged = sum(record.at > since for record in log.select(WatchdogRestarted))
    untaken = [path for path in spooled(pair, op="revived") if not log.find(f"spool:{os.path.basename(path)}")]
    return logged + sum(os.path.getmtime(path) > since for path in untaken)


def spooled(pair: Pair, **fields: str) -> list[str]:
    paths = []
    for path, data in spool.waiting(pair):
        try:
            paths += [path] if decode_frame(data).items() >= fields.items() else []
        except Refused:
            continue  # The daemon reports it.
    return paths


def stop_asking(pair: Pair) -> None:
    """The pair is about to start. Its daemon would take our request from the spool, and alert the person again."""
    with contextlib.suppress(OSError):
        for path in spooled(pair, op="raise", kind=KIND):
            remove(path)


def act(pair: Pair, decision: Decision) -> Decision:
    environ = saved_environment.recalled(pair, os.environ)
    if decision.action == "restart":
        stop_asking(pair)
        spool.leave(pair, control.Revived(decision.reason))
        logs.note(pair, f"The watchdog restarts this pair: {decision.reason}")
        start_with(pair, environ)
        return decision._replace(action="restarted")
    if decision.action == "ask":
        if not spooled(pair, op="raise", kind=KIND):
            spool.leave(pair, control.Raise(KIND, decision.reason))
            logs.note(pair, decision.reason)
            call_person(pair, decision.reason, environ)
        return decision._replace(action="asked")
    return decision


def start_with(pair: Pair, environ: dict[str, str]) -> None:
    """No key of Claude's is stored. If the person gave the watchdog those that the pair ran with, it goes on."""
    with client.connect(pair, environ) as connection:
        remembered = LentEnvironment(pair).remembered
        if remembered.secrets and all(map(environ.get, remembered.secrets)):
            with contextlib.suppress(Refused):
                connection.call(control.Lend(environment.for_claude(pair, environ | remembered.variables)))
        connection.call(control.Clear(KIND))


def call_person(pair: Pair, text: str, environ: dict[str, str]) -> None:
    """The daemon's job, but there is none."""
    from bridge.daemon import notifiers

    for failure in notifiers.call_once(pair, Record(0, time.time(), AttentionRaised(KIND, KIND, text)), environ):
        logs.note(pair, f"The watchdog's alert failed: {failure}")
