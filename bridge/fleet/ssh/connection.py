"""Reaching `abg` on a server, through the person's own `ssh`."""

import contextlib
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from bridge.fleet.ssh.channel import PIECE_BYTES, Channel, in_background, write_all
from bridge.fleet.ssh.messages import ERRORS, GREETING, PROTOCOL
from protocol import __version__
from protocol.errors import Refused
from protocol.visible import clip, one_line

SILENCE_VARIABLE, SILENCE_SECONDS = "AGENTBRIDGE_SSH_SECONDS", 30
# Whatever their config says for this host: no terminal, no other command, and no agent, display, ticket or port.
OPTIONS = ("-T", "-a", "-x", "-k", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none")
# A connection of theirs is used, but ours is not shared, since it ends with the command.
SHARING = ("-o", "ControlMaster=no")
KEEPALIVES = 3
SSH_FAILED, NOT_FOUND = 255, 127
CLOSING_SECONDS = 2
LOGGED_IN = "agentbridge-logged-in"
# Installers put programs in ~/.local/bin, and often add that to PATH only for interactive shells.
FIND = r"unset FIND RUN; PATH=\$PATH:\$HOME/.local/bin; command -v abg >/dev/null || exit 127; exec abg over-ssh {}"
# A csh takes no command beside -l.
LOGIN = (
    r'export FIND="{}" RUN="exec sh -c \"\$FIND\""; case $SHELL in '
    r'*csh) test -r "$HOME/.login" && RUN="source ~/.login; $RUN"; exec "$SHELL" -c "$RUN";; '
    r'*) exec "${{SHELL:-sh}}" -l -c "$RUN";; esac'
)


class Connection(NamedTuple):
    """The server's clock is `ahead` of ours by this many seconds."""

    channel: Channel
    version: str
    ahead: int


def checked(destination: str) -> str:
    if not re.fullmatch(r"[^\s-]\S*", destination) or not destination.isprintable():
        raise Refused("usage", f"--on needs an SSH destination, such as box or me@box, and not {destination!r}.")
    return destination


def silence_seconds() -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,4}", given := os.environ.get(SILENCE_VARIABLE) or str(SILENCE_SECONDS)):
        raise Refused("usage", f"{SILENCE_VARIABLE} must be a whole number of seconds, and not {given!r}.")
    return int(given)


def remote_command(seconds: int) -> str:
    """Their shell reads this line first. In single quotes, it means the same to sh, zsh, fish and csh."""
    return f"exec sh -c 'echo {LOGGED_IN}; {LOGIN.format(FIND.format(seconds))}'"


@contextlib.contextmanager
def connect(destination: str) -> Iterator[Connection]:
    ssh = start(destination, seconds := silence_seconds())
    assert ssh.stdin and ssh.stdout
    said: list[bytes] = []
    # Not our own descriptor, which ssh would make non-blocking.
    errors = in_background(lambda: pass_on_errors(ssh, said))
    try:
        if not (found := await_greeting(ssh, seconds, said)):
            status = ssh.wait()
            errors.join(CLOSING_SECONDS)
            raise no_greeting(destination, status, said)
        if int(found[1]) != PROTOCOL:
            raise Refused(
                "other_version",
                f"{destination} has abg {found[2]}, which cannot work with {__version__} here. Install one version "
                "on both. What runs there goes on.",
            )
        ahead = float(found[3]) - time.time()  # Less than two seconds may be the way here.
        channel = Channel(os.dup(ssh.stdout.fileno()), os.dup(ssh.stdin.fileno()), seconds, ssh.terminate)
        yield Connection(channel, found[2], round(ahead) if abs(ahead) >= 2 else 0)
    finally:
        ssh.terminate()
        ssh.wait()
        errors.join(CLOSING_SECONDS)


def start(destination: str, seconds: int) -> "subprocess.Popen[bytes]":
    """It shares our terminal, to ask for a password there. But Ctrl-C is for the command, which needs the link."""
    if not (program := shutil.which("ssh")):
        raise Refused("no_ssh", "--on needs ssh, which is not on PATH. Install OpenSSH's client.")
    alive = ("-o", f"ServerAliveInterval={math.ceil(seconds / KEEPALIVES)}", "-o", f"ServerAliveCountMax={KEEPALIVES}")
    # Keepalives begin only after the login. The way there may have a jump host, which asks for its own password.
    patience = ("-o", f"ConnectTimeout={2 * seconds}")
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(
            [program, *OPTIONS, *SHARING, *alive, *patience, "--", destination, remote_command(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def await_greeting(ssh: "subprocess.Popen[bytes]", seconds: int, said: list[bytes]) -> re.Match[str] | None:
    """A login may print anything first. The person may take any time over a password, but their shell may not."""
    assert ssh.stdout
    (patience := threading.Timer(seconds, ssh.kill)).daemon = True
    try:
        for line in ssh.stdout:
            if found := re.search(rf"{GREETING} (\d+) (\S+) ([\d.]+)$", text := line.decode(errors="replace")):
                return found
            if text.endswith(f"{LOGGED_IN}\n") and not patience.ident:
                patience.start()
            else:
                said.append(line)
    finally:
        patience.cancel()
    return None


def pass_on_errors(ssh: "subprocess.Popen[bytes]", said: list[bytes]) -> None:
    """As they come, since one may ask for a touch of a key or a visit to a page."""
    assert ssh.stderr
    while piece := ssh.stderr.read(PIECE_BYTES):
        said.append(piece)
        with contextlib.suppress(OSError):
            write_all(ERRORS, piece)


def no_greeting(destination: str, status: int, said: list[bytes]) -> Refused:
    lines = b"".join(said).decode(errors="replace").strip().splitlines()
    last = f" ({clip(one_line(lines[-1].strip()), 300)})" if lines else ""
    ssh = f"ssh {shlex.quote(destination)}"
    if status == SSH_FAILED:
        return Refused("ssh_failed", f"ssh cannot log in to {destination}{last}. Get `{ssh}` to work first.")
    if status == -signal.SIGKILL:
        return Refused(
            "login_stuck",
            f"The login shell on {destination} does not get to abg{last}. If its start-up files ask something, or "
            "`exec` another program, have them do so only in an interactive shell.",
        )
    if status == NOT_FOUND:
        return Refused(
            "no_abg",
            f"{destination} has no abg on the PATH of a login shell. Install AgentBridge {__version__} there, or add "
            "its directory to PATH in ~/.profile, ~/.zprofile or the like.",
        )
    return Refused(
        "other_version",
        f"abg on {destination} did not start, or is too old for --on{last}. Log in with `{ssh}`, and install "
        f"AgentBridge {__version__} there.",
    )
