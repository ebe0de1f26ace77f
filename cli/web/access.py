"""Who may use the page. A link is traded once for a device's token, and only the hashes of both are stored.

They are in the state directory, which a sandboxed agent can neither read nor write. Each is a file of its own, so that
the server and the commands need no lock: of two that spend one link, only one can remove it.
"""

import contextlib
import hashlib
import hmac
import html
import os
import re
import secrets
import sys
import time
import webbrowser
from pathlib import Path
from threading import Thread

import msgspec

from bridge.system import environment, processes
from protocol.errors import Refused
from protocol.events.base import Value
from store import web
from store.files import make_private_dir, remove, write_atomically

LINK_SECONDS = 600
DEVICE_ID = r"[0-9a-f]{8}"
OPENER = "open.html"
# What Claude Code and Codex give their commands, also where we did not start them.
AGENT_VARIABLES = (environment.PAIR_VARIABLE, "CLAUDECODE", "CODEX_THREAD_ID", "CODEX_SANDBOX")
# The first that a browser's own description holds. Each claims to be the later ones too.
BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "FxiOS": "Firefox", "Chrom": "Chrome", "CriOS": "Chrome"}
BROWSERS |= {"Safari": "Safari"}
SYSTEMS = ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux")


class Device(Value, frozen=True):
    """One that is revoked has no `hash`. It stays on record, since the log names it."""

    id: str
    name: str
    paired_at: float
    hash: str = ""


def check_person() -> None:
    """A guard rail, like the daemon's own. It is the sandbox that keeps an agent from the files."""
    ancestors = (processes.environment_of(pid) for pid in processes.lineage(os.getppid()))
    if any(map(os.environ.get, AGENT_VARIABLES)) or any(environment.PAIR_VARIABLE in each for each in ancestors):
        raise Refused(
            "not_the_person",
            "Whoever holds the page speaks for the person, and this command comes from an agent: "
            "run it in a terminal of your own.",
        )


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Access:
    def __init__(self, base: str) -> None:
        self.base = base
        os.makedirs(base, mode=0o700, exist_ok=True)
        for names in ((), ("links",), ("devices",)):
            make_private_dir(self.path(*names))

    def path(self, *names: str) -> str:
        return web.path(self.base, *names)

    def make_link(self, address: str) -> str:
        """The code is in the fragment, so it is in no request, and in no proxy's log."""
        code = secrets.token_urlsafe(16)
        write_atomically(self.path("links", hashed(code)), b"%f" % (time.time() + LINK_SECONDS), durable=False)
        return f"{address}/#{code}"

    def spend(self, code: str) -> bool:
        link = Path(self.path("links", hashed(code)))
        try:
            until = float(link.read_text())
            link.unlink()
        except (OSError, ValueError):
            return False
        remove(self.path(OPENER))
        return 0 < until - time.time() <= LINK_SECONDS

    def void_links(self) -> None:
        for name in os.listdir(self.path("links")):
            remove(self.path("links", name))
        remove(self.path(OPENER))

    def open_in_browser(self, link: str) -> None:
        """Through a file, since any program can read a browser's command line."""
        if not (sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))):
            return  # A text browser would take over the terminal.
        page = f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}"><title>abg web</title>'
        write_atomically(opener := self.path(OPENER), page.encode(), durable=False)
        Thread(target=webbrowser.open, args=[Path(opener).as_uri()], daemon=True).start()  # Some stay until closed.

    def enrol(self, user_agent: str) -> tuple[Device, str]:
        """A new device, and its token."""
        browser = next((name for word, name in BROWSERS.items() if word in user_agent), "A browser")
        system = next((f" on {name}" for name in SYSTEMS if name in user_agent), "")
        token = secrets.token_urlsafe(32)
        self.save(device := Device(secrets.token_hex(4), browser + system, time.time(), hashed(token)))
        return device, token

    def save(self, device: Device) -> None:
        write_atomically(self.path("devices", device.id), msgspec.json.encode(device))

    def find(self, device_id: str) -> Device | None:
        with contextlib.suppress(OSError, ValueError):
            if re.fullmatch(DEVICE_ID, device_id):
                return msgspec.json.decode(Path(self.path("devices", device_id)).read_bytes(), type=Device)
        return None

    def hash_of(self, device_id: str) -> str:
        """Empty unless it may speak."""
        return device.hash if (device := self.find(device_id)) else ""

    def admits(self, device_id: str, token: str) -> bool:
        return hmac.compare_digest(self.hash_of(device_id), hashed(token))

    def devices(self) -> list[Device]:
        return sorted(filter(None, map(self.find, os.listdir(self.path("devices")))), key=lambda each: each.paired_at)

    def revoke(self, devices: list[Device]) -> None:
        """A link that is still out could let the same hands in again, so those go too."""
        self.void_links()
        for device in devices:
            self.save(msgspec.structs.replace(device, hash=""))
        web.ring(self.base)
