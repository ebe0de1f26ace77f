"""`abg daemon DIR`: leave the starter's session and race for the pair's lock, before any heavy import."""

import os
import signal

from protocol.framing import encode_line
from store.files import take_lock
from store.pairs import Pair, last_visitors_option, load_pair, unwritable


def main(directory: str) -> int:
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # A descriptor inherited by mistake would keep someone's pipe open for as long as we run.
    os.closerange(3, 1024)
    pair = load_pair(directory)
    try:
        # In this order, `abg kill` either sees our lock or we see its file.
        if pair is None or take_lock(pair.path("daemon.lock")) is None or pair.killed:
            return 0
    except OSError as error:
        assert pair is not None
        refusal = unwritable(pair, error)
        os.write(1, encode_line({"code": refusal.code, "error": str(refusal)}))
        return 1

    from bridge.system import saved_environment

    environ = saved_environment.carried_on(pair, os.environ)
    os.environ.clear()
    os.environ.update(environ)
    saved_environment.remember(pair, environ)
    if last_visitors_option(pair):
        leave_a_keeper(pair)

    from bridge.daemon.main import run

    return run(pair)


def leave_a_keeper(pair: Pair) -> None:
    """On a server, nobody stays to start us again. So a shell waits for our end, and then calls the watchdog."""
    import subprocess

    from bridge.system.environment import abg_command

    ended, _ = os.pipe()  # The kernel closes the other end, however we go.
    shell = ["/bin/sh", "-c", 'read -r _; test -e "$0" || exec "$@"', pair.path("killed")]
    command = [*shell, *abg_command("revive", pair.dir)]
    subprocess.Popen(command, stdin=ended, stdout=subprocess.DEVNULL, start_new_session=True)
    os.close(ended)
