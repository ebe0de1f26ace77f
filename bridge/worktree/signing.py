"""Signing a commit as the person's configuration asks, with nobody there to answer a prompt.

We run the signer ourselves. Git would take its name from files that an agent may have edited, let it prompt, and wait
for it for ever. The format is that of gitformat-signature(5).
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence

from bridge.sandbox.policy import is_within
from bridge.system import environment
from bridge.worktree import disk
from bridge.worktree.repository import Repository
from protocol.visible import clip, one_line

# A key that needs no answer signs in well under a second.
SIGNING_SECONDS = 15
PROGRAMS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
NO_PINENTRY = ("--batch", "--no-tty", "--pinentry-mode", "error")
# The ways to a screen or a terminal, on which to ask.
PROMPTING = ("DISPLAY", "WAYLAND_DISPLAY", "SSH_ASKPASS", "GPG_TTY")
KEY_COMMAND = "gpg.ssh.defaultkeycommand"


class Unsigned(Exception):
    """Its text says why."""


def is_wanted(repository: Repository) -> bool:
    return repository.git.line("config", "--type=bool", "commit.gpgsign", may_fail=True) == "true"


def signed(repository: Repository, commit: str) -> str:
    """The same commit with a signature, if one is wanted and can be had. Work never waits for one."""
    if not is_wanted(repository):
        return commit
    content = repository.git.run("cat-file", "commit", commit)
    try:
        signature = Signer(repository).sign(content)
    except Unsigned:
        return commit
    head, _, message = content.partition(b"\n\n")
    name = b"gpgsig" if repository.algorithm == "sha1" else b"gpgsig-sha256"
    content = b"%s\n%s %s\n\n%s" % (head, name, b"\n ".join(signature.splitlines()), message)
    with repository.scratch(repository.private) as git:
        return git.line("hash-object", "-t", "commit", "-w", "--stdin", feed=content)


def is_missed(repository: Repository, commit: str) -> bool:
    """Whether the commit lacks a signature that is wanted."""
    return (
        is_wanted(repository) and b"\ngpgsig" not in repository.git.run("cat-file", "commit", commit).split(b"\n\n")[0]
    )


def obstacle(repository: Repository) -> str:
    """Why nothing can be signed now, if that is so. It tries."""
    try:
        Signer(repository).sign(b"A trial by AgentBridge, and no commit.\n")
    except Unsigned as error:
        return str(error)
    return ""


class Signer:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.writable = [repository.top, repository.common_dir]
        self.settings: dict[str, str] = {}
        self.untrusted: set[str] = set()  # The keys whose last value is from a file in the project.
        pattern = r"^(gpg\.|user\.signingkey$)"
        words = repository.git.records("config", "-z", "--show-origin", "--get-regexp", pattern, may_fail=True)
        for origin, record in zip(words[::2], words[1::2], strict=True):
            key, _, value = record.partition("\n")
            key = "gpg.openpgp.program" if key == "gpg.program" else key
            self.settings[key] = value
            is_ours = self.is_in_project(os.path.join(repository.top, origin.removeprefix("file:")))
            (self.untrusted.add if is_ours else self.untrusted.discard)(key)
        theirs = environment.of_tasks()
        path = (place for place in os.get_exec_path(theirs) if os.path.isabs(place) and not self.is_in_project(place))
        self.environ = {name: value for name, value in theirs.items() if name not in PROMPTING}
        self.environ |= {"PATH": os.pathsep.join(path), "SSH_ASKPASS_REQUIRE": "never"}

    def is_in_project(self, path: str) -> bool:
        spellings = (os.path.normpath(path), os.path.realpath(path))
        return any(is_within(each, place) for each in spellings for place in self.writable)

    def command_in(self, key: str, default: str = "") -> str:
        if key in self.untrusted:
            raise Unsigned(f"{key} is set in the repository, where an agent could set it. Move it to `--global`")
        return self.settings.get(key, default)

    def sign(self, content: bytes) -> bytes:
        kind, key = self.settings.get("gpg.format", "openpgp"), self.settings.get("user.signingkey", "")
        if kind not in PROGRAMS:
            raise Unsigned(f"gpg.format is {one_line(kind)!r}, which git does not know")
        program = self.command_in(f"gpg.{kind}.program", PROGRAMS[kind])
        if kind == "ssh":
            signature = self.by_ssh(program, key or self.default_ssh_key(), content)
        else:
            who = self.repository.identity()
            key = key or f"{who['GIT_COMMITTER_NAME']} <{who['GIT_COMMITTER_EMAIL']}>"
            quiet = NO_PINENTRY if kind == "openpgp" or os.path.basename(program) == "gpgsm" else ()
            signature = self.run([program, *quiet, "-bsau", key], content, "Have gpg-agent keep the passphrase")
        if not signature.startswith(b"-----BEGIN "):
            raise Unsigned(f"{program} gave no signature")
        return signature

    def default_ssh_key(self) -> str:
        if not (command := self.command_in(KEY_COMMAND).strip()):
            raise Unsigned("user.signingkey is not set")
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise Unsigned(f"{KEY_COMMAND} cannot be read: {error}") from None
        return os.fsdecode(self.run(words)).partition("\n")[0]

    def by_ssh(self, program: str, key: str, content: bytes) -> bytes:
        """The key is a file, or the public half of one that the agent has."""
        with tempfile.TemporaryDirectory() as dir:
            path = os.path.join(self.repository.top, os.path.expanduser(key))
            if key.startswith(("key::", "ssh-")) and not os.path.exists(path):
                disk.write(path := os.path.join(dir, "key.pub"), key.removeprefix("key::"))
            with open(file := os.path.join(dir, "commit"), "wb") as sink:
                sink.write(content)
            self.run([program, "-Y", "sign", "-n", "git", "-f", path, file], advice="`ssh-add` unlocks a key")
            return os.fsencode(disk.read(f"{file}.sig"))

    def run(self, command: Sequence[str], feed: bytes = b"", advice: str = "") -> bytes:
        """In a session with no terminal. It writes to files, since an agent that it starts lives on."""
        program = shutil.which(os.path.expanduser(command[0]), path=self.environ["PATH"])
        if not program or not os.path.isabs(program) or self.is_in_project(program):
            raise Unsigned(f"{one_line(command[0])} is no program outside the project")
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            source.write(feed)
            source.seek(0)
            try:
                status = self.status_of([program, *command[1:]], source.fileno(), output.fileno(), errors.fileno())
            except OSError as error:
                raise Unsigned(f"{program} cannot be run: {error.strerror}") from None
            output.seek(0)
            errors.seek(0)
            if status:
                said = clip(one_line(os.fsdecode(errors.read(10_000)).strip().rpartition("\n")[2]), 200)
                raise Unsigned(f"your key does not sign without a prompt ({said}). {advice}".rstrip(". "))
            return output.read()

    def status_of(self, command: list[str], source: int, output: int, errors: int) -> int:
        with subprocess.Popen(
            command, stdin=source, stdout=output, stderr=errors, env=self.environ, cwd="/", start_new_session=True
        ) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(SIGNING_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
        raise Unsigned(f"{command[0]} gave no answer in {SIGNING_SECONDS} seconds, so it seems to wait for you")
