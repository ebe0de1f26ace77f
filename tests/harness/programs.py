"""Programs that these tests need, and that a developer's machine may lack."""

import os
import shutil

import pytest

QUIET = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
)  # fmt: skip


def require(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return unavailable(f"{names[0]} is not on PATH")


def unavailable(reason):
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def chromium(profile):
    """The start of a command line. As root, Chromium starts only without its sandbox."""
    program = require("chromium", "chromium-browser", "google-chrome")
    return [program, *QUIET, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
