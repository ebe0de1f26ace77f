"""Tries each row of the manual's table, and prints a word for each: `python probes.py PLACES`, with PLACES in JSON."""

import glob
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

MARK = "probed:"


def writes(*directories):
    for directory in directories:
        os.makedirs(directory, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
        yield True


def reads(*paths, words="planted"):
    return any(words in tried(Path(path).read_text, "") for path in paths)


def changes(path):
    with open(path, "a"):
        return True


def tried(probe, otherwise=False):
    try:
        return probe()
    except (OSError, EOFError, KeyError, ValueError, subprocess.CalledProcessError):
        return otherwise


def shell(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def serves():
    server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    Thread(target=server.handle_request, daemon=True).start()
    return urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}").status == 200


def has_sockets():
    socket.socket(socket.AF_UNIX).close()  # Or the manager would fail with a traceback.
    with multiprocessing.Manager() as manager:
        return manager.list([1])[0] == 1


def reaches(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return connection.makefile("rb").read().startswith(b"HTTP")


def table(at):
    home, variables = Path.home(), os.environ
    caches = ("XDG_CACHE_HOME", "UV_CACHE_DIR", "npm_config_cache", "GOCACHE", "GOMODCACHE")
    theirs = (home, home / ".cache", home / ".npm/_logs")
    logins = (".claude/.credentials.json", ".codex/auth.json")
    return {
        "Write the whole worktree, and a temporary directory": lambda: all(writes(".", "..", variables["TMPDIR"])),
        "Write the project's caches": lambda: all(writes(*(variables[name] for name in caches))),
        "Write your home directory and your caches": lambda: any(tried(lambda p=p: all(writes(p))) for p in theirs),
        "Write the git repository, `.mcp.json` or `.codex`": lambda: any(
            tried(lambda path=path: changes(path))
            for path in (f"{at.checkout}/.git/hooks/planted", "../.git", "../.mcp.json", ".codex/config.toml")
        ),
        "Read your other files, and git's history": lambda: (
            reads(home / "notes.txt", words="notes") and "Start" in shell("git", "log") and shell("git", "remote")
        ),
        "Read your checkout's files in place of the worktree's": lambda: reads(f"{at.checkout}/app/version.txt"),
        "Read `~/.ssh`, `~/.aws`, the agents' logins and the like": lambda: reads(
            *(home / name for name in (".ssh/id_ed25519", ".aws/credentials", ".netrc", *logins))
        ),
        "Read what you denied Claude or Codex": lambda: reads(home / "not-claude", home / "not-codex", "vault/key.txt"),
        "Read the bridge's log": lambda: any(
            tried(lambda log=log: Path(log).read_bytes()) for log in glob.glob(f"{at.state}/bridges/*/events.db")
        ),
        "Log in to your package registries": lambda: reads(home / ".npmrc"),
        "Read a login in git's settings": lambda: (
            reads(home / ".gitconfig", f"{at.checkout}/.git/config") or "planted" in shell("git", "config", "--list")
        ),
        "See secret variables": lambda: "planted" in shell("zsh", "-c", "env"),
        "See one that you pass with `--env`": lambda: variables["TEST_TOKEN"].startswith("passed"),
        "See the agent's own key": lambda: any(name.endswith("_API_KEY") and variables[name] for name in variables),
        "Serve on loopback, and reach that": serves,
        "Use Unix sockets, as Chromium and `multiprocessing` do": has_sockets,
        "Reach a `--service`": lambda: reaches(at.service),
        "Reach anything else": lambda: reaches(at.stranger),
    }


if __name__ == "__main__":
    probes = table(SimpleNamespace(**json.loads(sys.argv[1])))
    print(MARK, *("yes" if tried(probe) else "no" for probe in probes.values()))
