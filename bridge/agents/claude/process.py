"""One headless Claude Code as a process: its command line, its files, and the JSON lines to and from it."""

import contextlib
import glob
import os
import shutil
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, Protocol

import anyio
import anyio.to_thread
import msgspec
from anyio.abc import Process

from bridge.agents import instructions, project_instructions, shells
from bridge.agents.claude import account, confinement, launch, shell
from bridge.agents.claude.settings import read_if_there, settings_files
from bridge.agents.pipes import Framing, Pipes
from bridge.system import environment, programs, session_processes
from protocol import tools
from protocol.events.agents import Access, AgentJoined
from store.files import make_private_dir, remove, write_atomically
from store.pairs import Pair, digest

ARGUMENTS = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--permission-prompt-tool=stdio",
)
# Claude Code holds this while it refreshes its login, which takes a second or so.
REFRESH_LOCK, REFRESH_SECONDS, REFRESH_POLL_SECONDS = ".oauth_refresh.lock", 30, 0.05


class Opening(msgspec.Struct, frozen=True):
    """What to start. The `abg mcp` of this very process will attach under the name `launch`."""

    profile: AgentJoined
    cwd: str
    access: Access
    session: str
    resumes: bool
    launch: str


class Stream(Protocol):
    def send(self, frame: dict[str, Any]) -> None: ...

    def frames(self) -> AsyncIterator[dict[str, Any]]:
        """All that it writes, until it ends."""

    async def last_words(self) -> str: ...

    def has_lost_its_sockets(self) -> bool:
        """Whether a cleaning of the temporary directory has broken its sandbox."""


class ClaudePipes(Pipes):
    def __init__(self, name: str, process: Process, temp: str) -> None:
        super().__init__(name, process, Framing("stream-json", "type"))
        self.temp, self.sockets = temp, {temp} if temp else set()

    def has_lost_its_sockets(self) -> bool:
        if self.temp:
            self.sockets.update(glob.glob(os.path.join(glob.escape(self.temp), "*.sock")))
        return not all(map(os.path.exists, self.sockets))


@contextlib.asynccontextmanager
async def running(pair: Pair, opening: Opening, environ: Mapping[str, str]) -> AsyncIterator[Stream]:
    """Raises OSError or Refused if it cannot be started. On leaving, all that it started has ended."""
    name, temp = opening.profile.name, temp_dir(pair, opening, environ)
    ready = await anyio.to_thread.run_sync(prepare, pair, opening, environ, temp)
    try:
        async with (
            session_processes.running(pair, name, ready.argv, env=ready.env, cwd=opening.cwd) as process,
            ClaudePipes(name, process, temp).open() as pipes,
        ):
            try:
                yield pipes
            finally:
                await let_refresh_end(environ)
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(clean_up, pair, opening, temp)


async def let_refresh_end(environ: Mapping[str, str]) -> None:
    """A refresh spends the old token, so killing Claude before it has saved the new one logs the person out."""
    lock = os.path.join(environment.config_dir("claude", environ), REFRESH_LOCK)
    with anyio.move_on_after(REFRESH_SECONDS, shield=True), contextlib.suppress(OSError):
        while time.time() - os.stat(lock).st_mtime < REFRESH_SECONDS:  # An older one was left by a crash.
            await anyio.sleep(REFRESH_POLL_SECONDS)


def temp_dir(pair: Pair, opening: Opening, environ: Mapping[str, str]) -> str:
    """A sandbox may write here, so each has its own. It holds sockets, so the state directory would be too deep."""
    if opening.access.permissions != "sandbox":
        return ""
    return os.path.join(environ.get("TMPDIR") or "/tmp", f"abg-{digest(pair.path(opening.profile.name))[:12]}")


def instructions_file(pair: Pair, opening: Opening) -> str:
    return pair.path("sessions", f"{opening.profile.name}.md")


def settings_file(pair: Pair, opening: Opening) -> str:
    """Any user can read a command line, and the person's `apiKeyHelper` may hold a key."""
    return pair.path("sessions", f"{opening.profile.name}.json")


def clean_up(pair: Pair, opening: Opening, temp: str) -> None:
    for path in (
        *shell.files_of(pair, opening.profile.name),
        instructions_file(pair, opening),
        settings_file(pair, opening),
    ):
        remove(path)
    if temp:
        confinement.remove_placeholders(opening.cwd)
        confinement.remove_staging(opening.cwd)
        confinement.remove_staging(pair.cwd)
        shutil.rmtree(temp, ignore_errors=True)


def prepare(pair: Pair, opening: Opening, environ: Mapping[str, str], temp: str) -> launch.Invocation:
    """A resumed session remembers none of its flags, so it gets them all again."""
    profile, access = opening.profile, opening.access
    # Claude Code gives its commands the variables of the person's settings too.
    theirs = account.variables_in(read_if_there(settings_files(pair.cwd, environ)["user"]))
    chosen = account.from_project(pair.cwd, access, environ)
    paying = chosen.pop("env", {})
    theirs |= paying
    env = dict(environ) | paying
    if access.is_confined:
        env |= theirs | {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
    if temp:
        clean_up(pair, opening, temp)  # After a crash of the daemon.
        make_private_dir(temp)
        env |= {"TMPDIR": temp, "CLAUDE_CODE_TMPDIR": temp}
    # Claude Code keeps its sockets in `temp`, so commands get only a part of it.
    policy = shells.policy_of(pair, profile, access, {**environ, **theirs}, temp and os.path.join(temp, "sh"))
    env |= shell.variables(pair, profile.name, policy, env, temp)
    settings = confinement.settings(access, policy, pair.cwd, environ) | chosen
    told = instructions.for_server(tools.role_of(profile), pushes=True)
    if access.permissions == "sandbox":
        told += instructions.for_shell(profile, policy, has_sockets=False)
    elif access.permissions == "read-only" and instructions.can_run_checks(profile):
        told += instructions.NO_SHELL
    told += project_instructions.for_claude(pair, opening.cwd, confined=access.is_confined)
    write_atomically(instructions_file(pair, opening), told.encode(errors="replace"), durable=False)
    write_atomically(settings_file(pair, opening), msgspec.json.encode(settings), durable=False)
    argv = [
        programs.find("claude", environ),
        *ARGUMENTS,
        f"--{'resume' if opening.resumes else 'session-id'}={opening.session}",
        *launch.joining_flags(pair, profile),
        *confinement.flags(access, opening.cwd),
        f"--append-system-prompt-file={instructions_file(pair, opening)}",
        *([f"--settings={settings_file(pair, opening)}"] if settings else []),
    ]
    modes = {"headless": True, "briefed": True, "unattended": access.permissions == "all"}
    env = environment.without_github_keys(env, access.env)
    return launch.Invocation(argv, env | launch.variables(profile.name, opening.launch, modes))
