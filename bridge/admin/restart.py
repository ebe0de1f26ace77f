"""`abg restart`: prepare, wait for the turn's end, check that nothing changed, and only then stop anything."""

import contextlib
import os
import signal
import time
import tomllib
from collections.abc import Callable, Iterator, Mapping

from bridge import config
from bridge.admin import binaries, lifecycle, maintenance
from bridge.core.pair import CODEX
from bridge.core.state import Process
from bridge.runtime.replay import catch_up, replay, state_of
from bridge.system import client, environment, processes, programs, saved_environment
from bridge.system.process_tree import ProcessTree
from bridge.views.inbox import live_pid
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair
from store.reader import Log

# How soon a turn's end is noticed.
POLL_SECONDS = 0.1
# The daemon tries again within half a minute, even after many failures.
SERVER_SECONDS = 60
# The daemon goes on reporting the old server's problem until the new one is ready.
PROBLEM_SECONDS = 15


def restart(pair: Pair, *, daemon: bool, codex: bool, now: bool, tell: Callable[[str], None]) -> None:
    with maintenance.exclusive(pair), contextlib.ExitStack() as stack:
        recall = saved_environment.carried_on if daemon else saved_environment.recalled
        environ = recall(pair, os.environ)
        before = configuration(pair, environ)
        prepare(pair, environ, codex)
        if not (now and daemon) and client.daemon_pid(pair) is not None and not answers(pair):
            raise client.unreachable(pair)
        lifecycle.wake(pair)
        if (server := live_server(pair)) and server.pid in processes.lineage(os.getpid()):
            raise Refused("not_the_person", "Codex cannot restart its own pair: run this in a terminal of yours.")
        if server and not now:
            if codex:
                stack.enter_context(mail_held(pair))
            await_turn(pair, tell)
        if changed := [name for name, value in configuration(pair, environ).items() if value != before[name]]:
            raise Refused(
                "config_changed", f"{changed[0]} changed meanwhile, so nothing was restarted: run this again."
            )
        server = live_server(pair)
        if daemon:
            maintenance.replace_daemon(pair, "restart", force=now)
        if codex and server:
            stop_server(pair, server, now, tell)
        if codex:
            await_server(pair, server)
        elif problem := client.call(pair, control.Hello(ready=True))["codex"]["problem"]:
            tell(f"abg: {problem}")


def live_server(pair: Pair) -> Process | None:
    agent = state_of(pair).agents[CODEX]
    return agent.link.process if live_pid(agent) else None


@contextlib.contextmanager
def mail_held(pair: Pair) -> Iterator[None]:
    """A turn that starts as the app-server exits would be cut."""
    try:
        client.call(pair, control.Drain(CODEX, on=True))
        yield
    finally:
        with contextlib.suppress(Refused):  # The daemon also lifts it by itself, once we have gone.
            client.call(pair, control.Drain(CODEX, on=False))


def codex_config(environ: Mapping[str, str]) -> str:
    return os.path.join(environment.config_dir(CODEX, environ), "config.toml")


def configuration(pair: Pair, environ: Mapping[str, str]) -> dict[str, object]:
    """All that `prepare` looks at, by path."""
    found: dict[str, object] = {path: content(path) for path in (*config.config_paths(pair.cwd), codex_config(environ))}
    program = programs.locate(CODEX, environ)
    return found | {"The codex program": program and (program, os.stat(program).st_mtime_ns)}


def content(path: str) -> bytes | None:
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read()
    return None


def prepare(pair: Pair, environ: Mapping[str, str], codex: bool) -> None:
    try:
        maintenance.prepare(pair)
        if broken := config.load(pair.cwd, {}, None).broken:
            raise Refused("bad_config", f"{broken}.")
        if codex:
            if binaries.is_unfit(binary := binaries.examine(CODEX, environ)):
                raise Refused("codex_unfit", binaries.why_unfit(CODEX, binary))
            check_toml(codex_config(environ))
    except Refused as refusal:
        raise Refused(refusal.code, f"Nothing was restarted. {refusal}") from None


def check_toml(path: str) -> None:
    try:
        tomllib.loads((content(path) or b"").decode("utf-8-sig"))
    except ValueError as error:
        raise Refused("bad_config", f"{path} is not valid TOML ({error}): mend it.") from None


def answers(pair: Pair) -> bool:
    """Twice, since it may only have been starting."""
    if client.probe(pair) is None:
        maintenance.ensure_daemon(pair)
        return client.probe(pair) is not None
    return True


def await_turn(pair: Pair, tell: Callable[[str], None]) -> None:
    """Only the turns that run now. With more behind them, Codex may not be idle for hours."""
    with Log(pair.log) as log:
        state = replay(log)
        running = {turn.id for turn in state.agents[CODEX].conversation.turns.values()}
        if running:
            tell("Waiting for Codex's turn to end. Ctrl-C gives up, and --now does not wait.")
        while running & {turn.id for turn in catch_up(state, log).agents[CODEX].conversation.turns.values()}:
            maintenance.ensure_daemon(pair)  # While we hold the lock, a daemon that dies is ours to start.
            time.sleep(POLL_SECONDS)


def stop_server(pair: Pair, server: Process, now: bool, tell: Callable[[str], None]) -> None:
    """The daemon starts the next one, once it has seen that this one and all its children are gone."""
    # A daemon that is still connecting would take the end for a failed start, and alert the person.
    with client.connect(pair) as connection, contextlib.suppress(OSError):
        connection.link.settimeout(client.PROBE_SECONDS if now else client.ANSWER_SECONDS)
        connection.call(control.Hello(ready=True))
    if now:
        if not ProcessTree(pair.dir, [(server.pid, server.birth)]).end():
            raise Refused("stop_failed", f"Codex's app-server (pid {server.pid}) does not end: see `abg doctor`.")
        return
    # On one SIGTERM it first finishes any turn, so one that began a moment ago is safe too.
    processes.send_signal(server.pid, server.birth, signal.SIGTERM)
    tell_at = time.monotonic() + processes.GRACE_SECONDS
    while processes.is_alive(server.pid, server.birth):
        if time.monotonic() > tell_at:
            tell("Codex is still at work, and restarts when it is done. Ctrl-C and --now cut that short.")
            tell_at = float("inf")
        maintenance.ensure_daemon(pair)
        time.sleep(POLL_SECONDS)


def await_server(pair: Pair, old: Process | None) -> None:
    began = time.monotonic()
    while (waited := time.monotonic() - began) < SERVER_SECONDS:
        replaced = old is None or live_server(pair) not in (old, None)
        codex = client.call(pair, control.Hello(ready=True))["codex"]
        if replaced and codex["ready"]:
            return
        if codex["problem"] and waited > PROBLEM_SECONDS:
            raise Refused("codex_down", f"The daemon runs, but Codex does not. {codex['problem']}")
        time.sleep(POLL_SECONDS)
    raise Refused("codex_down", f"Codex's app-server is not back yet: see `{pair.command('logs --codex')}`.")
