"""A real sshd on loopback for one laptop and one server, each a sandbox, with a wire between them that can be cut."""

import contextlib
import getpass
import os
import shlex
import socket
import subprocess
import threading

from tests.harness import ABG
from tests.harness.programs import require

SSHD_CONFIG = """\
HostKey {keys}/host
AuthorizedKeysFile {keys}/person.pub
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
PidFile none
AcceptEnv *
ForceCommand {keys}/login
"""
# Such as people have: it asks for a terminal, a command and a forwarded agent.
SSH_CONFIG = """\
Host box
  HostName 127.0.0.1
  Port {port}
  User {user}
  IdentityFile {keys}/person
  IdentitiesOnly yes
  UserKnownHostsFile {keys}/known_hosts
  GlobalKnownHostsFile /dev/null
  RequestTTY force
  RemoteCommand tmux attach
  ForwardAgent yes
"""
# sshd takes the home and the shell from the system's accounts. This gives the session the sandbox's instead, and
# then does as sshd would. It keeps what crossed, for a test to look at.
LOGIN = """\
#!/bin/sh
env > {keys}/crossed
cd {home}
exec env -i HOME={home} PATH=/usr/bin:/bin SHELL="$(cat {keys}/shell)" "$(cat {keys}/shell)" -c "$SSH_ORIGINAL_COMMAND"
"""
PRIVILEGE_SEPARATION = "/run/sshd"


class Server:
    def __init__(self, laptop, box):
        self.laptop, self.box, self.keys = laptop, box, box.root / "ssh"
        self.sshd = require("sshd", "/usr/sbin/sshd")
        self.keys.mkdir()
        for name in ("host", "person"):
            box.run(require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", self.keys / name)
        if os.geteuid() == 0:
            os.makedirs(PRIVILEGE_SEPARATION, 0o755, exist_ok=True)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.is_cut, self.sockets, self.sessions = False, [], []
        facts = {"keys": self.keys, "home": box.home, "port": self.listener.getsockname()[1], "user": getpass.getuser()}
        (self.keys / "sshd_config").write_text(SSHD_CONFIG.format(**facts))
        (self.keys / "ssh_config").write_text(SSH_CONFIG.format(**facts))
        (self.keys / "known_hosts").write_text(f"[127.0.0.1]:{facts['port']} {(self.keys / 'host.pub').read_text()}")
        script(self.keys / "login", LOGIN.format(**facts))
        # ssh, too, finds its config by the system's accounts.
        script(laptop.bin / "ssh", f'#!/bin/sh\nexec {require("ssh")} -F {self.keys}/ssh_config "$@"\n')
        self.log_in_with("/bin/sh")
        threading.Thread(target=self.accept, daemon=True).start()

    def log_in_with(self, shell, **variables):
        """The server's variables come from its login files alone, which also print a banner."""
        (self.keys / "shell").write_text(shell)
        pairs = [(name, shlex.quote(value)) for name, value in (self.box.env | variables).items() if name != "SHELL"]
        (self.box.home / ".config/fish").mkdir(exist_ok=True)
        for file, form in ((".profile", "export {}={}"), (".zprofile", "export {}={}"), (".login", "setenv {} {}")):
            lines = [form.format(*pair) for pair in pairs]
            (self.box.home / file).write_text("\n".join([*lines, "echo Welcome to box", "printf 'No mail.'", ""]))
        fish = (self.box.home / ".profile").read_text()
        (self.box.home / ".config/fish/config.fish").write_text(f"if status is-login\n{fish}end\n")

    def abg(self, *words, **options):
        __tracebackhide__ = True
        return self.laptop.run(ABG, "--on", "box", *words, **options)

    def json(self, *words, **options):
        __tracebackhide__ = True
        return self.laptop.abg_json(*words, "--on=box", **options)

    @property
    def copies(self):
        return sorted(path.parent for path in self.box.home.glob(".local/share/agentbridge/copies/*/*/.git"))

    def visitors(self):
        """Our processes on the server that serve a laptop."""
        found = []
        for process in self.box.processes():
            with contextlib.suppress(Exception):
                found += [process] if {"over-ssh", "visit"} & set(process.cmdline()) else []
        return found

    def cut(self):
        """As a closed lid: nothing arrives, and neither end is told."""
        self.is_cut = True

    def mend(self):
        self.drop_connections()
        self.is_cut = False

    def accept(self):
        """Each connection gets an sshd of its own, as under inetd, so none is left listening."""
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                near, far = socket.socketpair()
                command = [self.sshd, "-i", "-f", self.keys / "sshd_config", "-E", self.keys / "sshd.log"]
                with far:
                    self.sessions.append(subprocess.Popen(command, stdin=far, stdout=far, env={}))
                self.sockets += [client, near]
                for ends in ((client, near), (near, client)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        with contextlib.suppress(OSError):
            while piece := source.recv(65536):
                if not self.is_cut:
                    sink.sendall(piece)
        if not self.is_cut:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_WR)

    def drop_connections(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.sockets.append(self.listener)
        self.drop_connections()
        for session in self.sessions:
            session.wait(30)
        for each in self.sockets:
            each.close()


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
