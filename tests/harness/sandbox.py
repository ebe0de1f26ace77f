"""A scratch machine for one test: its own directories, environment, agents and processes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from bridge.standins import headless_claude
from bridge.standins.claude import StandinClaude
from bridge.standins.codex import write_shim
from bridge.standins.script import SCRIPT_VARIABLE, Script, Shell, Wait

from . import agents
from .app_server import AppServerClient
from .mock_messages import MockMessages
from .mock_responses import MockResponses
from .terminal import Terminal
from .waiting import DEADLINE_S, wait_for

ABG = Path(sys.executable).with_name("abg")
EXIT_GRACE_S = 10  # A process that was told to end gets this long before it counts as left behind.
COMMAND_TIMEOUT_S = 2 * DEADLINE_S  # Longer than any wait inside a command.
RECENT_EVENTS = 25  # How much of the log a failure shows.


def link_system_tools(directory):
    """Fills a directory with the system's programs, less any agent or bridge, and what keeps the machine awake."""
    tools = {path.name: path for place in ("/bin", "/usr/bin") for path in Path(place).iterdir()}
    if node := shutil.which("node"):  # The npm releases of the agents need it.
        tools["node"] = Path(node)
    for name, path in tools.items():
        if not name.startswith(("codex", "claude", "abg", "agentbridge", "caffeinate", "systemd-inhibit")):
            (directory / name).symlink_to(path)


class Sandbox:
    def __init__(self, system_tools):
        # Not pytest's tmp_path, which is too long for the agents' own sockets.
        self.root = Path(tempfile.mkdtemp(prefix="abg-", dir="/tmp")).resolve()
        self.home, self.state, self.project, self.bin = map(self._dir, ("home", "state", "project", "bin"))
        self.codex_home, self.claude_home = self._dir("home/.codex"), self._dir("home/.claude")
        self.codex_script = Script(self.root / "codex-script.json")
        self.claude_script = Script(self.root / "claude-script.json")
        self.env = {
            "PATH": f"{self.bin}{os.pathsep}{system_tools}",
            "HOME": str(self.home),
            "SHELL": "/bin/sh",
            "TERM": "xterm-256color",
            "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "TMPDIR": str(self._dir("tmp")),
            "TMUX_TMPDIR": str(self._dir("tmp")),
            "XDG_CONFIG_HOME": str(self._dir("home/.config")),
            "XDG_CACHE_HOME": str(self._dir("home/.cache")),
            "XDG_DATA_HOME": str(self._dir("home/.local/share")),
            "XDG_STATE_HOME": str(self._dir("home/.local/state")),
            "XDG_RUNTIME_DIR": str(self._dir("run")),
            "AGENTBRIDGE_STATE_DIR": str(self.state),
            "CODEX_HOME": str(self.codex_home),
            "CLAUDE_CONFIG_DIR": str(self.claude_home),
            "CLAUDE_CODE_TMPDIR": str(self._dir("tmp")),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            SCRIPT_VARIABLE: self.codex_script.path,
        }
        (self.bin / "abg").symlink_to(ABG)
        self._gates, self._events = [], (None, "")
        self._clients = contextlib.ExitStack()  # Closed before the pair is stopped, or they would restart it.
        self._mocks = contextlib.ExitStack()

    # Agents

    def use_standin_codex(self):
        write_shim(self.bin)

    def use_standin_claude(self):
        """For headless sessions. It follows `claude_script`."""
        headless_claude.write_shim(self.bin)
        self.env[headless_claude.SCRIPT_VARIABLE] = self.claude_script.path

    def use_real_codex(self, config=""):
        """Returns its mock model, which follows `codex_script`. `config` is more top-level TOML."""
        model = self._mock(MockResponses, self.codex_script)
        agents.configure_codex(self.codex_home, self.project, model.url, config)
        (self.bin / "codex").symlink_to(agents.real_codex())
        return model

    def use_real_claude(self, **settings):
        """Returns its mock model, which follows `claude_script`. `settings` become the user's own."""
        model = self._mock(MockMessages, self.claude_script)
        self.env |= agents.configure_claude(self.claude_home, self.project, model.url, settings)
        (self.bin / "claude").symlink_to(agents.real_claude())
        return model

    def standin_claude(self, *args, env=None, cwd=None, **options):
        """A stand-in Claude, attached through `abg mcp ARGS`."""
        claude = StandinClaude([str(ABG), "mcp", *args], **self._place(env, cwd), **options)
        return self._clients.enter_context(claude)

    def codex_client(self, socket=None, **options):
        """A client of the app-server at `socket`, by default the pair's."""
        client = AppServerClient(socket or self.status()["codex"]["socket"], **options)
        self._clients.callback(client.close)
        return client

    def gate(self):
        """A step at which the model hangs until `.open()`. `.reached()` tells that it is there."""
        self._gates.append(Wait(str(self.root / f"gate-{len(self._gates)}")))
        return self._gates[-1]

    def command_until(self, gate):
        """A step that holds the turn in a tool call, not in the model, until the gate opens."""
        return Shell(f"touch {gate.gate}.reached; until [ -e {gate.gate} ]; do sleep 0.05; done")

    # Processes

    def run(self, *argv, input="", env=None, cwd=None, check=True):
        """Runs a program to its end. `env` adds variables, and removes those set to None."""
        __tracebackhide__ = True
        argv = [str(word) for word in argv]
        result = subprocess.run(
            argv,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=COMMAND_TIMEOUT_S,
            **self._place(env, cwd),
        )
        if check and result.returncode:
            raise AssertionError(f"{argv} exited {result.returncode}\n{result.stdout}{result.stderr}")
        return result

    def spawn(self, *argv, env=None, cwd=None, **options):
        """A `Popen` in the background, killed at the end of the test."""
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **self._place(env, cwd), **options}
        process = self._clients.enter_context(subprocess.Popen([str(word) for word in argv], **options))
        self._clients.callback(self.kill, process)
        return process

    def kill(self, process):
        """SIGKILL for what `spawn` started, and its group: npm's `codex` is a wrapper around the real one."""
        if process.poll() is None:
            family = psutil.Process(process.pid).children(recursive=True)
            group = [member for member in family if _group_of(member) == process.pid]
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            wait_for(lambda: all(map(_is_dead, group)))

    def terminal(self, *argv, env=None, cwd=None, **size):
        terminal = Terminal([str(word) for word in argv], **self._place(env, cwd), **size)
        self._clients.callback(terminal.close)
        return terminal

    def processes(self):
        """Every live process that has this sandbox's path in its environment or command line."""
        return [
            process
            for process in psutil.process_iter()
            if process.pid != os.getpid() and any(self.root.name in word for word in _words(process))
        ]

    # The bridge

    def abg(self, *args, **options):
        __tracebackhide__ = True
        return self.run(ABG, *args, **options)

    def abg_json(self, *args, **options):
        __tracebackhide__ = True
        return json.loads(self.abg(*args, "--json", **options).stdout)

    def status(self, *args):
        return self.abg_json("status", *args)

    def history(self, *args, **fields):
        """All messages with the given fields, as in `history(to="claude", state="delivered")`."""
        return _having(self.abg_json("history", "--all", *args), fields)

    def events(self, *args, **fields):
        """Tests poll this, so the command runs again only once a log has changed."""
        stamp = _stamps(self.state.glob("bridges/*/events.db*"))
        asked = (args, dict(self.env), self.project, stamp)
        if not stamp or asked != self._events[0]:
            self._events = asked, self.abg("events", *args).stdout
        lines = self._events[1].split("\n")  # Not splitlines: JSON may hold U+2028.
        return _having([json.loads(line) for line in lines if line], fields)

    def wait_for(self, condition, what=None, *, timeout=DEADLINE_S):
        """The first true value of `condition()`. A failure shows the pair's status and last events."""
        __tracebackhide__ = True
        return wait_for(condition, what, timeout=timeout, context=self._describe_pair)

    def kill_daemon(self):
        """SIGKILL. Returns the pid once that process is dead."""
        return self._kill("daemon")

    def app_server(self):
        """The process that serves the socket. With npm's `codex`, the pair's pid is only a wrapper's."""
        started = psutil.Process(self.wait_for(lambda: self.status()["codex"]["pid"]))
        return next((child for child in started.children() if "app-server" in _words(child)), started)

    def kill_app_server(self):
        return self._kill("codex")

    def close(self):
        __tracebackhide__ = True
        try:
            self._clients.close()
            for gate in self._gates:  # A scripted command outlives its turn, and would wait for ever.
                gate.open()
            if any(self.state.iterdir()):
                self.abg("kill", "--all", check=False)
            wait_for(
                lambda: not self.processes(),
                "the test's processes to end",
                timeout=EXIT_GRACE_S,
                context=lambda: "\n".join(str(p.as_dict(["pid", "cmdline"])) for p in self.processes()),
            )
        finally:
            wait_for(self._kill_leftovers, "leftover processes to die")
            self._mocks.close()
            if not os.environ.get("ABG_TEST_KEEP"):
                shutil.rmtree(self.root, ignore_errors=True)

    def _kill(self, part):
        pid = self.wait_for(lambda: self.status()[part]["pid"], f"a pid for {part}")
        process = psutil.Process(pid)
        assert process in self.processes(), f"{process} does not belong to this sandbox"
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: _is_dead(process))
        return pid

    def _kill_leftovers(self):
        leftovers = self.processes()
        for process in leftovers:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return not leftovers

    def _describe_pair(self):
        status, events = self.abg("status", "--json", check=False), self.abg("events", check=False)
        recent = [line[:300] for line in events.stdout.split("\n")[-RECENT_EVENTS:]]
        return "\n".join([f"status: {status.stdout}{status.stderr}", "last events:", *recent])

    def _dir(self, name):
        path = self.root / name
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def _mock(self, kind, script):
        return self._mocks.enter_context(contextlib.closing(kind(script, str(self.project))))

    def _place(self, env, cwd):
        variables = {name: str(value) for name, value in (self.env | (env or {})).items() if value is not None}
        return {"env": variables, "cwd": str(cwd or self.project)}


def _having(rows, fields):
    """`from_` stands for `from`, which is a keyword."""
    return [row for row in rows if all(row.get(key.rstrip("_")) == value for key, value in fields.items())]


def _stamps(paths):
    """Readers write to SQLite's shared memory, so that says nothing."""
    with contextlib.suppress(FileNotFoundError):
        found = ((path, path.stat()) for path in paths if not path.name.endswith("-shm"))
        return {path: (status.st_ino, status.st_size, status.st_mtime_ns) for path, status in found}
    return {}


def _words(process):
    try:
        return [*process.cmdline(), *process.environ().values()]
    except (psutil.Error, OSError):  # Gone, or another user's.
        return []


def _group_of(process):
    try:
        return os.getpgid(process.pid)
    except ProcessLookupError:
        return None


def _is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
