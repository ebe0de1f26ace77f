"""Claude Code's terminal sends an opening prompt without waiting for our tools, but it does wait for a hook."""

import os
import time

from store.pairs import Pair

# A server is ready within a second. If it never starts, the first prompt is late by this much.
WAIT_SECONDS = 8
POLL_SECONDS = 0.02


def launch_modes() -> list[str]:
    """How our launcher started this Claude Code: `headless`, `unattended`, and `briefed` if it has its instructions."""
    return os.environ.get("AGENTBRIDGE_LAUNCH_MODE", "").split(",")


def marker(pair: Pair, launch: str) -> str:
    """Exists once the Claude Code of that launch has been given our tools."""
    return pair.path("launches", f"{launch}.ready")


def announce(pair: Pair) -> None:
    if (launch := os.environ.get("AGENTBRIDGE_LAUNCH")) and "headless" not in launch_modes():
        try:
            os.close(os.open(marker(pair, launch), os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError:
            return  # The hook gives up by itself.


def await_tools(pair: Pair, launch: str) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while launch and not os.path.exists(marker(pair, launch)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
