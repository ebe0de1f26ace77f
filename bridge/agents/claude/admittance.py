"""Asking Claude Code itself whether it is logged in, and whether it may load our server. Neither costs a token.

Only its own plain "no" counts, so an answer that we cannot read keeps nobody out.
"""

import glob
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from bridge.agents.claude import account
from bridge.agents.claude.settings import MANAGED_DIR, read_if_there
from bridge.system import environment, programs
from protocol.events.agents import Access
from protocol.mcp import SERVER_NAME

# Ample: Claude Code usually answers within two seconds.
ANSWER_SECONDS = 20
SERVER_RULES = ("allowedMcpServers", "deniedMcpServers", "disableSideloadFlags")
# How it words the refusal of a server, under any of those rules.
POLICY_WORDS = ("enterprise policy", "enterprise MCP config", "managed settings")
MAC_PROFILE = "/Library/Managed Preferences/com.anthropic.claudecode.plist"


def is_logged_out(project: str, access: Access, environ: Mapping[str, str]) -> bool:
    """A key, a token or a cloud is a login too, and needs no asking."""
    if account.payer(environ, account.from_project(project, access, environ)) in ("api_key", "cloud"):
        return False
    with suppress(OSError, ValueError, AttributeError, subprocess.TimeoutExpired):
        return json.loads(ask(["auth", "status"], project, environ).stdout).get("loggedIn") is False
    return False


def server_ban(project: str, environ: Mapping[str, str]) -> str:
    """What an administrator's settings say against our server, and where they are. Empty if nothing."""
    if not (files := policy_files(environ)):
        return ""
    servers = json.dumps({"mcpServers": {SERVER_NAME: {"command": "true"}}})
    words = ["--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
    alone = ["--setting-sources=", "--strict-mcp-config", "--no-session-persistence", f"--mcp-config={servers}"]
    with suppress(OSError, subprocess.TimeoutExpired):
        for line in ask([*words, *alone], project, environ).stderr.splitlines():
            if "mcp" in line.lower() and any(sign in line for sign in POLICY_WORDS):
                said = line.removeprefix("Warning: ").partition(". ")[0]
                return f"Managed settings forbid the bridge's MCP server ({said}): see {', '.join(files)}."
    return ""


def policy_files(environ: Mapping[str, str]) -> list[str]:
    """Those that may have a say on servers. Most machines have none, and are spared the try."""
    settings = [
        os.path.join(MANAGED_DIR, "managed-settings.json"),
        *sorted(glob.glob(os.path.join(glob.escape(MANAGED_DIR), "managed-settings.d", "*.json"))),
        os.path.join(environment.config_dir("claude", environ), "remote-settings.json"),
    ]
    whole = [os.path.join(MANAGED_DIR, "managed-mcp.json"), *([MAC_PROFILE] if sys.platform == "darwin" else [])]
    return [*(path for path in settings if read_if_there(path).keys() & SERVER_RULES), *filter(os.path.exists, whole)]


def ask(words: list[str], project: str, environ: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [programs.find("claude", environ), *words],
        cwd=project,
        env=account.without_declined_key(environ),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=ANSWER_SECONDS,
    )
