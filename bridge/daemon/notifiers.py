"""The two ways to call the person. An alert's text is only ever an argument or standard input."""

import contextlib
import html
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import anyio
import anyio.to_thread
import msgspec

from bridge import config
from bridge.system import environment
from bridge.views.alerts import News, alert_for, news_of_end
from protocol.events.base import Record
from protocol.visible import clip, one_line
from store.pairs import Pair

DESKTOP, COMMAND = "desktop", "command"
# Long enough for a webhook on a poor line. One that hangs delays the alerts behind it by this much.
TIMEOUT_SECONDS = 30
# About what a notification has room for.
BANNER_CHARACTERS = 240
APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


class Call(NamedTuple):
    argv: list[str]
    input: bytes = b""


class Notifier:
    """What the daemon's alerts need of the computer."""

    def __init__(self, pair: Pair, overrides: Callable[[], Mapping[str, str]]) -> None:
        self.pair, self.overrides = pair, overrides

    @property
    def environ(self) -> dict[str, str]:
        return environment.for_commands(self.pair, {**os.environ, **self.overrides()})

    async def news_of_end(self, record: Record) -> News | None:
        return await anyio.to_thread.run_sync(news_of_end, self.pair, record)

    def calls_for(self, alert: dict[str, Any]) -> dict[str, Call]:
        return calls_for(alert, self.environ)

    async def place(self, call: Call) -> str:
        return await place(call, self.environ)


def calls_for(alert: dict[str, Any], environ: Mapping[str, str]) -> dict[str, Call]:
    """By route, for those that are set up."""
    calls = {}
    if config.desktop_alerts(environ) and (argv := banner(alert, environ.get("PATH", os.defpath), sys.platform)):
        calls[DESKTOP] = Call(argv)
    if command := config.alert_command(environ):
        calls[COMMAND] = Call(["/bin/sh", "-c", command], msgspec.json.encode(alert) + b"\n")
    return calls


def banner(alert: dict[str, Any], path: str, platform: str) -> list[str] | None:
    """The command line of a desktop notification, if this machine has a notifier."""
    title = f"{alert['title']} · {one_line(os.path.basename(alert['cwd']))}"
    body = clip(one_line(alert["text"]), BANNER_CHARACTERS)
    if platform == "darwin":
        program = shutil.which("osascript", path=path)
        script = [word for line in APPLESCRIPT for word in ("-e", line)]
        return [program, *script, title, body] if program else None
    # notify-send expands backslash escapes in the body, and the desktop then reads it as markup.
    body = html.escape(body, quote=False).replace("\\", "\\\\")
    program = shutil.which("notify-send", path=path)
    return [program, "--app-name=AgentBridge", "--", title, body] if program else None


def call_once(pair: Pair, record: Record, environ: Mapping[str, str]) -> list[str]:
    """One try on each route, for when no daemon runs. The record of an `AttentionRaised` needs no place in the log.

    Return why any failed.
    """
    alert, environ = alert_for(pair, record), environment.for_commands(pair, environ)
    return [reason for call in calls_for(alert, environ).values() if (reason := anyio.run(place, call, environ))]


async def place(call: Call, environ: Mapping[str, str]) -> str:
    """Return why it failed, or "". What it says on standard error goes to the daemon's log."""
    # Not in the project, where an agent could put a file of the name that the command runs.
    dir = home if os.path.isdir(home := os.path.expanduser("~")) else "/"
    try:
        process = await anyio.open_process(
            call.argv, stdout=subprocess.DEVNULL, stderr=None, env=environ, cwd=dir, start_new_session=True
        )
    except (OSError, ValueError) as error:
        return f"it could not be started: {error}"
    assert process.stdin
    try:
        with anyio.move_on_after(TIMEOUT_SECONDS):
            with contextlib.suppress(anyio.BrokenResourceError, OSError):  # It need not read its input.
                await process.stdin.send(call.input)
                await process.stdin.aclose()
            status = await process.wait()
            return f"it exited with status {status}" if status else ""
        return f"it did not end within {TIMEOUT_SECONDS} seconds"
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        with anyio.CancelScope(shield=True):
            await process.aclose()
