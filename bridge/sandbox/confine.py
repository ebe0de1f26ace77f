"""Putting a command under a policy with this system's sandbox, and finding out whether that works."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping

from bridge.sandbox import bubblewrap, gateway, seatbelt
from bridge.sandbox.policy import LOOPBACK, Policy
from bridge.system import programs
from protocol.errors import Refused

PROBE_SECONDS = 30


def prefix(policy: Policy, environ: Mapping[str, str]) -> list[str]:
    """The words that go before a command. Start it in `policy.dir`, with `policy.environment(environ)`."""
    if not policy.confined:
        return []
    on_mac = sys.platform == "darwin"
    words = (seatbelt.prefix if on_mac else bubblewrap.prefix)(policy, environ)
    if policy.network:
        return words
    # No proxy must be asked for the command's own server.
    direct = ",".join(name for name in LOOPBACK if name not in policy.hosts) if policy.hosts else "*"
    words += ["/usr/bin/env", "-u", "all_proxy", "-u", "ALL_PROXY", f"no_proxy={direct}", f"NO_PROXY={direct}"]
    ports = [] if on_mac else policy.ports
    if not (ports or policy.hosts):
        return words
    python = [os.path.realpath(sys.executable), "-I", "-S"]
    outside = [*python, gateway.__file__, " ".join(map(str, ports)), " ".join(policy.hosts)]
    return [*outside, *words, *python, "-c", gateway.OPENER]


def probe(environ: Mapping[str, str]) -> str:
    """Empty if a sandbox works here. Otherwise the cause and the remedy."""
    with tempfile.TemporaryDirectory(prefix="abg-") as dir:
        try:
            os.mkdir(temp := os.path.join(dir, "tmp"))
            words = [*prefix(Policy(dir=dir, temp=temp).giving("write", [dir]), environ), "/bin/sh", "-c", ":"]
            tried = programs.run_briefly(words, environ, PROBE_SECONDS, cwd=dir)
        except (Refused, OSError, subprocess.TimeoutExpired) as error:
            return cannot_work(str(error))
    said = tried.stderr.strip()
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
