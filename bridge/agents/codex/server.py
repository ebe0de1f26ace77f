"""The app-server process. It has a session of its own, so that it outlives the daemon."""

import os
import re
import subprocess
import tomllib

import anyio.to_thread
import msgspec

from bridge.agents import instructions
from bridge.core.commands import Note
from bridge.core.state import CODEX
from bridge.runtime.engine import Engine
from bridge.system import client, environment, processes, programs, roster
from bridge.system.process_tree import ProcessTree
from protocol.events.process import ServerExited, ServerStarted
from protocol.mcp import SERVER_NAME
from store.files import open_private
from store.pairs import Pair, project_missing

# The shell waits for our word, so a crash can never leave a server that the log does not know.
AFTER_COMMIT = 'read _ && exec "$@" </dev/null'
# Enough for an error and its cause.
LAST_WORDS_BYTES = 600
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def own_instructions(project: str) -> str:
    """The person's `developer_instructions`, which our flag would otherwise replace."""
    home = read_toml(os.path.join(environment.config_dir(CODEX), "config.toml"))
    layers = [read_toml("/etc/codex/config.toml"), home, table(home, "profiles", str(home.get("profile")))]
    directories = [project]
    while (parent := os.path.dirname(directories[0])) != directories[0] and not os.path.exists(
        f"{directories[0]}/.git"
    ):
        directories.insert(0, parent)
    if not os.path.exists(f"{directories[0]}/.git"):
        directories = [project]
    # Codex itself reads a project's settings only once the person trusts that project.
    if any(table(home, "projects", directory).get("trust_level") == "trusted" for directory in directories):
        layers += [read_toml(os.path.join(directory, ".codex", "config.toml")) for directory in directories]
    texts = (layer.get("developer_instructions") for layer in reversed(layers))
    return next((text for text in texts if isinstance(text, str)), "")


def read_toml(path: str) -> dict[str, object]:
    try:
        with open(path, "rb") as file:
            return tomllib.loads(file.read().decode("utf-8-sig"))
    except (OSError, ValueError):
        return {}  # Codex reports its own broken settings.


def table(parent: dict[str, object], *names: str) -> dict[str, object]:
    for name in names:
        child = parent.get(name)
        parent = child if isinstance(child, dict) else {}
    return parent


def command_line(pair: Pair) -> list[str]:
    codex = programs.find("codex", then=", then run `abg restart daemon`")
    program, *arguments = environment.abg_command("mcp", "--agent", CODEX, "--dir", pair.dir)
    settings = {
        f"mcp_servers.{SERVER_NAME}.command": program,
        f"mcp_servers.{SERVER_NAME}.args": arguments,
        # Codex strips a server's environment, and this one may have to start the daemon again.
        f"mcp_servers.{SERVER_NAME}.env_vars": sorted(name for name in os.environ if name.isidentifier()),
        f"mcp_servers.{SERVER_NAME}.default_tools_approval_mode": "approve",
        "developer_instructions": f"{own_instructions(pair.cwd)}\n\n{instructions.CODEX}".strip(),
    }
    # JSON's strings and arrays are also TOML's.
    flags = [word for key, value in settings.items() for word in ("-c", f"{key}={msgspec.json.encode(value).decode()}")]
    return [codex, "app-server", "--listen", f"unix://{pair.socket(CODEX)}", *flags]


class Server:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.pair = engine, engine.pair
        self.child: subprocess.Popen[bytes] | None = None
        self.log_offset = 0  # Where the present server's output begins.
        self.keys: dict[str, str] = {}

    @property
    def alive(self) -> bool:
        process = self.engine.state.agents[CODEX].process
        return process is not None and processes.is_alive(process.pid, process.birth)

    async def ensure_running(self) -> None:
        """Adopt the server that the log names, or start one. Never start one over a live one."""
        if self.alive:
            self.remember_keys()
            return
        await self.stop("it was restarted" if client.in_maintenance(self.pair) else "it died")
        if self.pair.project_gone:
            raise project_missing(self.pair)
        command = command_line(self.pair)
        with open(self.pair.path("codex.log"), "ab", opener=open_private) as log:
            self.log_offset = os.fstat(log.fileno()).st_size
            self.child = subprocess.Popen(
                ["/bin/sh", "-c", AFTER_COMMIT, "sh", *command],
                stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0,
                cwd=self.pair.cwd, env=self.keys | environment.for_codex(self.pair), start_new_session=True,
            )  # fmt: skip
        assert self.child.stdin is not None
        with self.child.stdin as word:
            pid = self.child.pid
            roster.enrol(self.pair, "server", pid)
            await self.engine.ask(Note(ServerStarted(CODEX, pid, processes.birth_of(pid), self.pair.socket(CODEX))))
            word.write(b"\n")

    def remember_keys(self) -> None:
        """A daemon that Claude's side revived has none of Codex's keys, yet may have to start the next server."""
        if self.child is None and (process := self.engine.state.agents[CODEX].process):
            given = processes.environment_of(process.pid)
            self.keys = {name: given[name] for name in environment.CODEX_SECRETS if name in given}

    async def stop(self, reason: str) -> None:
        """End the server and all that it started: npm's `codex` is a wrapper, whose child can outlive it."""
        if process := self.engine.state.agents[CODEX].process:
            await anyio.to_thread.run_sync(ProcessTree(self.pair.dir, [(process.pid, process.birth)]).end)
            if self.child and (status := self.child.poll()) is not None:
                reason += f" (exit status {status})"
            await self.engine.ask(Note(ServerExited(CODEX, reason)))

    def last_words(self) -> str:
        try:
            with open(self.pair.path("codex.log"), "rb") as file:
                file.seek(max(self.log_offset, os.fstat(file.fileno()).st_size - LAST_WORDS_BYTES))
                return " ".join(COLOUR.sub("", file.read().decode(errors="replace")).strip().splitlines()[-2:])
        except OSError:
            return ""
