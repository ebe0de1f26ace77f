"""Putting a command under a policy with this system's sandbox, and finding out whether that works."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping

from bridge.sandbox import bubblewrap, seatbelt
from bridge.sandbox.policy import Policy
from protocol.errors import Refused

PROBE_SECONDS = 30


def prefix(policy: Policy, environ: Mapping[str, str]) -> list[str]:
    """The words that go before a command. Start it in `policy.dir`, with `policy.environment(environ)`."""
    if not policy.confined:
        return []
    words = (seatbelt if sys.platform == "darwin" else bubblewrap).prefix(policy, environ)
    # A proxy is out of reach, and must not be asked for the command's own server.
    return words if policy.network else [*words, "/usr/bin/env", "no_proxy=*", "NO_PROXY=*"]


def probe(environ: Mapping[str, str]) -> str:
    """Empty if a sandbox works here. Otherwise the cause and the remedy."""
    with tempfile.TemporaryDirectory(prefix="abg-") as dir:
        try:
            os.mkdir(temp := os.path.join(dir, "tmp"))
            words = [*prefix(Policy(dir=dir, temp=temp).giving("write", [dir]), environ), "/bin/sh", "-c", ":"]
            tried = subprocess.run(
                words, cwd=dir, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS
            )
        except (Refused, OSError, subprocess.TimeoutExpired) as error:
            return cannot_work(str(error))
    said = tried.stderr.decode(errors="replace").strip()
    return cannot_work(said or f"It exited with status {tried.returncode}.") if tried.returncode else ""


def cannot_work(cause: str) -> str:
    remedy = ""
    if re.search("namespace|uid map|RTM_NEW|mount proc|slave", cause):
        remedy = (
            "It needs user namespaces. On Ubuntu, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows "
            "them; elsewhere, see `sysctl user.max_user_namespaces`; a container must be started with them allowed.\n"
        )
    return (
        f"The sandbox cannot work here:\n{cause}\n{remedy}"
        "Fix that, or pass --unsandboxed to run the agents' code with all your own rights."
    )
