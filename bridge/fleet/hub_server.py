"""The `nats-server` of a hub of ours: its files and its process. Every call blocks."""

import contextlib
import errno
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator

from bridge.fleet import records
from bridge.fleet.records import Hub, hub_file
from bridge.system import processes
from bridge.worktree import disk
from protocol.errors import Refused
from store.files import open_private, write_atomically

PROGRAM = "nats-server"
# The name in the certificate of every hub of ours, so that its address may change.
PINNED_NAME = "abg-hub"
START_SECONDS = 60
# The first release of each line that has its makers' security fixes of 2026.
FIXED = {(2, 11): 16, (2, 12): 7, (2, 14): 0}


@contextlib.contextmanager
def locked(base: str) -> Iterator[Hub | None]:
    """One change at a time. Gives the hub as it is."""
    with disk.locked(hub_file(base, "lock")):
        yield records.load_hub(base)


def find_program() -> str:
    if program := shutil.which(PROGRAM):
        return program
    raise Refused(
        "no_nats_server",
        f"{PROGRAM} is not on PATH. Get it from https://nats.io/download, with `brew install {PROGRAM}`, or with "
        f"`apt install {PROGRAM}`, which puts it in /usr/sbin and also starts a server of its own.",
    )


def lacks_fixes(version: str) -> str:
    """The warning, or nothing."""
    major, minor, patch = (*map(int, re.findall(r"\d{1,9}", version)), 0, 0, 0)[:3]
    if (major, minor) > max(FIXED) or patch >= FIXED.get((major, minor), patch + 1):
        return ""
    releases = ", ".join(f"{line[0]}.{line[1]}.{first}" for line, first in FIXED.items())
    return f"{PROGRAM} {version} lacks its makers' security fixes, which are in {releases} and later."


def split_address(given: str, flag: str) -> tuple[str, int]:
    found = re.fullmatch(r"([A-Za-z0-9][\w.-]*|\[[0-9a-fA-F:.]+\]):(\d{1,5})", given, re.ASCII)
    if not found or not 0 < int(found[2]) < 2**16:
        raise Refused("usage", f"{flag} needs an address and a port, such as 192.0.2.7:4222, and not {given!r}.")
    return found[1], int(found[2])


def certificate(base: str) -> str:
    """Made once, since every token holds it."""
    key, public = hub_file(base, "key.pem"), hub_file(base, "cert.pem")
    if not (os.path.exists(key) and os.path.exists(public)):
        if not (openssl := shutil.which("openssl")):
            raise Refused("no_openssl", "The hub's certificate is made with openssl, which is not on PATH: install it.")
        words = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:named_curve -nodes -days 3650 "
            f"-subj /CN={PINNED_NAME} -addext subjectAltName=DNS:{PINNED_NAME} -keyout"
        )
        made = subprocess.run([openssl, *words.split(), key], capture_output=True, umask=0o077, check=False)
        if made.returncode:
            raise Refused("no_certificate", f"openssl made no certificate: {made.stderr.decode(errors='replace')}")
        write_atomically(public, made.stdout)
    return disk.read(public)


def configure(base: str, hub: Hub) -> None:
    """With no account at all the server would let everybody in, so `own` is always there."""
    assert hub.own
    accounts = {
        login.user: {"jetstream": "enabled", "users": [{"user": login.user, "password": login.password}]}
        for login in (hub.own, *hub.workers.values())
    }
    settings = {
        "listen": hub.listen,
        "jetstream": {"store_dir": "store"},
        "tls": {"cert_file": "cert.pem", "key_file": "key.pem", "timeout": 10},
        "authorization": {"timeout": 15},
        "accounts": accounts,
    }
    write_atomically(hub_file(base, "hub.conf"), json.dumps(settings, indent=1).encode())


def pid(base: str) -> int | None:
    text = disk.read(hub_file(base, "pid"))
    return int(text) if text.isdecimal() and hub_file(base, "hub.conf") in processes.command_line(int(text)) else None


def check_free(listen: str) -> None:
    host, port = split_address(listen, "--listen")
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = {
            errno.EADDRINUSE: "The port is in use, perhaps by the system's own nats-server: choose another",
            errno.EACCES: "Only root may use that port: choose one above 1023",
        }.get(error.errno or 0, "That is no address of this machine: give one that workers can reach")
        raise Refused("cannot_listen", f"The hub cannot listen on {listen}. {cause}.") from None


def start(base: str, hub: Hub) -> None:
    """The store holds only bundles on their way, so it starts empty and no damage to it can matter."""
    program, log = find_program(), hub_file(base, "server.log")
    check_free(hub.listen)
    configure(base, hub)
    disk.delete(hub_file(base, "store"))
    with open(log, "wb", opener=open_private) as output:
        # The shell leaves at once, so the server is nobody's child. It gets none of our variables.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" & echo $! >pid', "sh", program, "-c", hub_file(base, "hub.conf")],
            cwd=os.path.dirname(log),
            env={name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            umask=0o077,
            check=True,
        )
    started, deadline = int(disk.read(hub_file(base, "pid"))), time.monotonic() + START_SECONDS
    while "Server is ready" not in (said := disk.read(log)) or "Listening for client" not in said:
        if not processes.birth_of(started) or time.monotonic() > deadline:
            stop(base)
            last = disk.read(log).rpartition("\n")[2]
            raise Refused("hub_failed", f"{PROGRAM} did not start: {last}\nIts log is {log}.")
        time.sleep(processes.POLL_SECONDS)


def reload(base: str, hub: Hub) -> bool:
    """False if it does not run."""
    configure(base, hub)
    if server := pid(base):
        os.kill(server, signal.SIGHUP)
    return bool(server)


def stop(base: str) -> None:
    if (server := pid(base)) and not processes.end({server: processes.birth_of(server)}):
        raise Refused("stop_failed", f"{PROGRAM} (pid {server}) does not end: run this again outside any sandbox.")
    disk.delete(hub_file(base, "store"))


def revive(base: str) -> None:
    with locked(base) as hub:
        if hub and hub.listen and not hub.stopped and not pid(base):
            start(base, hub)
