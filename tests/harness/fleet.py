"""Several machines on one: each a sandbox in a network namespace of its own, wired to the hub's and to no other.

The hub is home's, but runs in its own namespace. So home can be cut off from it, and cannot start it again.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
from pathlib import Path

import psutil

from bridge.standins.network import CLONE_NEWNET

from .programs import require, unavailable
from .sandbox import ABG, Sandbox, _is_dead
from .waiting import wait_for

HUB_ADDRESS = "10.77.0.1"
LISTEN = f"{HUB_ADDRESS}:4222"
OWN_NAMESPACE = "/proc/thread-self/ns/net"
LIBC = ctypes.CDLL(None, use_errno=True)


def install_nats(sandbox):
    (sandbox.bin / "nats-server").symlink_to(require("nats-server", "/usr/sbin/nats-server"))


class Namespace:
    """It has no name, so it goes with the last of its processes."""

    def __init__(self):
        self.ip = require("ip", "/usr/sbin/ip")
        with self._returning():
            if LIBC.unshare(CLONE_NEWNET):
                unavailable("no network namespace can be made here")
            self.descriptor = os.open(OWN_NAMESPACE, os.O_RDONLY)
        self.run(self.ip, "link", "set", "lo", "up")

    @contextlib.contextmanager
    def entered(self):
        """For this thread, with the sockets and processes that it makes."""
        with self._returning():
            assert LIBC.setns(self.descriptor, CLONE_NEWNET) == 0
            yield

    @contextlib.contextmanager
    def _returning(self):
        with open(OWN_NAMESPACE) as before:
            try:
                yield
            finally:
                LIBC.setns(before.fileno(), CLONE_NEWNET)

    def run(self, *argv, input=""):
        with self.entered():
            return subprocess.run(argv, input=input, stdout=subprocess.PIPE, text=True, check=True).stdout

    def configure(self, *lines):
        self.run(self.ip, "-batch", "-", input="\n".join(lines))

    def close(self):
        os.close(self.descriptor)


class Host(Sandbox):
    def __init__(self, system_tools, name, hub, number):
        self.name, self.hub, self.namespace, self.wire = name, hub, Namespace(), f"wire{number}"
        super().__init__(system_tools)
        self.joined, self.said = None, self.root / "join.txt"
        there = f"/proc/{os.getpid()}/fd/{self.namespace.descriptor}"
        hub.configure(
            f"link add {self.wire} type veth peer name eth0 netns {there}",
            f"address add 10.77.{number}.1/24 dev {self.wire}",
            f"link set {self.wire} up",
        )
        self.namespace.configure(
            f"address add 10.77.{number}.2/24 dev eth0",
            "link set eth0 up",
            f"route add {HUB_ADDRESS} via 10.77.{number}.1",
        )

    def run(self, *argv, namespace=None, **options):
        __tracebackhide__ = True
        with (namespace or self.namespace).entered():
            return super().run(*argv, **options)

    def spawn(self, *argv, **options):
        with self.namespace.entered():
            return super().spawn(*argv, **options)

    def _mock(self, kind, script):
        with self.namespace.entered():
            return super()._mock(kind, script)

    # Its wire

    def cut(self, after_bytes=0):
        """Packets vanish, so no connection is closed. With `after_bytes`, only once it has sent so many more."""
        quota = f"quota over {after_bytes} bytes" if after_bytes else ""
        outward = "" if after_bytes else f"oifname {self.wire} drop"
        self._nft(
            f"table inet {self.wire} {{\n"
            f"chain from {{ type filter hook input priority 0; iifname {self.wire} {quota} counter drop; }}\n"
            f"chain toward {{ type filter hook output priority 0; {outward}\n}}\n}}"
        )

    def has_lost_packets(self):
        return "counter packets 0 " not in self._nft(f"list table inet {self.wire}")

    def mend(self):
        self._nft(f"delete table inet {self.wire}")

    def _nft(self, script):
        return self.hub.run(require("nft", "/usr/sbin/nft"), "-f", "-", input=f"{script}\n")

    def set_clock(self, days):
        """For every `abg` that it starts from now on. libfaketime would break Python's `sleep`."""
        dir = self._dir("clock")
        (dir / "sitecustomize.py").write_text(
            f"import time\ntime.time = lambda real=time.time: real() + {days * 86400}"
        )
        self.env["PYTHONPATH"] = str(dir)

    # As a worker

    def join(self, *flags, token=None):
        """Returns once the hub has it. With no token, it joins as it last did."""
        (given := self.root / "token").write_text(token or "")
        with open(given) as stdin, open(self.said, "w") as stderr:
            self.joined = self.spawn(ABG, "worker", "join", *["-"] * bool(token), *flags, stdin=stdin, stderr=stderr)
        given.unlink()
        wait_for(lambda: "Joined" in self.said.read_text() or self.joined.poll() is not None, timeout=60)
        assert self.joined.poll() is None, self.said.read_text()

    def power_off(self):
        """Every process of it dies at one moment."""
        while victims := [process for process in self.processes() if not _is_dead(process)]:
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in victims:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.send_signal(number)
            wait_for(lambda: all(map(_is_dead, victims)))

    def mirror(self):
        """Its repository for the one project that it serves. Queries go there from now on."""
        self.project = self.wait_for(
            lambda: next(Path(self.env["XDG_DATA_HOME"]).glob("agentbridge/*/*/.git"), None)
        ).parent
        return self.project

    def close(self):
        try:
            super().close()
        finally:
            self.namespace.close()


class Fleet:
    def __init__(self, system_tools):
        self.system_tools, self.hosts, self.stack = system_tools, [], contextlib.ExitStack()
        self.namespace = self.stack.enter_context(contextlib.closing(Namespace()))
        self.namespace.configure(f"address add {HUB_ADDRESS}/32 dev lo")
        self.home = self.host("home")
        install_nats(self.home)
        self.store = self.home.state / "hub" / "store"

    def host(self, name):
        self.hosts.append(host := Host(self.system_tools, name, self.namespace, len(self.hosts) + 1))
        return self.stack.enter_context(contextlib.closing(host))

    def start_hub(self):
        self.home.abg("hub", "start", "--listen", LISTEN, namespace=self.namespace)

    def kill_hub(self):
        server = psutil.Process(int((self.home.state / "hub" / "pid").read_text()))
        assert server in self.home.processes()
        server.kill()
        wait_for(lambda: _is_dead(server))

    def admit(self, host, *flags):
        host.join(*flags, token=self.home.abg("hub", "invite", host.name).stdout)
        return host

    def close(self):
        with self.stack:
            self.home.abg("hub", "stop", check=False)
