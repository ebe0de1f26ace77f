"""`abg daemon DIR`: leave the starter's session and race for the pair's lock, before any heavy import."""

import os
import signal

from store.files import take_lock
from store.pairs import load_pair


def main(directory: str) -> int:
    if os.fork():
        os._exit(0)
    os.setsid()
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # A descriptor inherited by mistake would keep someone's pipe open for as long as we run.
    os.closerange(3, 1024)
    pair = load_pair(directory)
    if pair is None or pair.killed or take_lock(pair.path("daemon.lock")) is None:
        return 0

    from bridge.daemon.main import run

    return run(pair)
