"""Claude Code's flags and settings for each permission mode. No file of the person's changes."""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bridge.agents.claude.settings import read_if_there, settings_files
from bridge.system import environment
from protocol.events.agents import Access

READING_TOOLS = ("Read", "Grep", "Glob", "Bash")
WRITING_TOOLS = ("Edit", "Write", "NotebookEdit", "Agent", "TaskStop")
NETWORK_TOOLS = ("WebFetch", "WebSearch")
# What a confined session keeps of the person's settings. Their allow rules, hooks and servers would widen its limits.
KEPT_SETTINGS = (
    "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "forceLoginMethod", "forceLoginOrgUUID",
    "model", "modelOverrides", "effortLevel", "alwaysThinkingEnabled", "language", "cleanupPeriodDays",
)  # fmt: skip
# On Linux, Claude Code's sandbox needs these programs, by the package that has each.
PROGRAMS = {"bwrap": "bubblewrap", "socat": "socat"}
COVERED = {
    ".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile", ".ripgreprc", ".vscode",
    ".zprofile", ".zshrc",
}  # fmt: skip
OTHER_MODES = "or choose `--permissions ask` or `--permissions all`"


def flags(access: Access, cwd: str) -> list[str]:
    """Whatever these leave open is asked of us, and `grants.answer_unasked` answers it."""
    if not access.is_confined:
        return ["--permission-mode=acceptEdits"] if access.permissions == "all" else []
    # Settings from files are off, and with them CLAUDE.md, which `--add-dir` brings back.
    alone = ["--setting-sources=", "--strict-mcp-config", f"--add-dir={cwd}"]
    if access.permissions == "read-only":
        return [*alone, "--permission-mode=default", f"--tools={','.join(READING_TOOLS)}"]
    tools = [*READING_TOOLS, *WRITING_TOOLS, *(NETWORK_TOOLS if access.network else ())]
    # Without the rule for Bash, a loop or a here-document would be asked for, sandbox or not.
    return [*alone, "--permission-mode=acceptEdits", "--allowedTools=Bash", f"--tools={','.join(tools)}"]


def settings(access: Access, cwd: str, project: str, environ: Mapping[str, str]) -> dict[str, Any]:
    if not access.is_confined:
        return {}
    own = {source: read_if_there(path) for source, path in settings_files(project, environ).items()}
    ours = {name: own["user"][name] for name in KEPT_SETTINGS if name in own["user"]}
    ours["permissions"] = {"deny": [rule for layer in own.values() for rule in deny_rules(layer)]}
    if access.permissions == "sandbox":
        ours["permissions"]["additionalDirectories"] = access.writable
        ours["sandbox"] = {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "network": {"allowLocalBinding": True},
            "filesystem": {"allowWrite": access.writable, "denyWrite": git_places(cwd, project, environ)},
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in environment.CLAUDE_SECRETS]},
        }
    return ours


def deny_rules(layer: dict[str, Any]) -> list[Any]:
    permissions = layer.get("permissions")
    rules = permissions.get("deny") if isinstance(permissions, dict) else None
    return rules if isinstance(rules, list) else []


def git_places(cwd: str, project: str, environ: Mapping[str, str]) -> list[str]:
    """Claude Code would leave a worktree's repository writable, so that a command could move any branch."""
    places = [path for path in [os.path.join(cwd, ".git")] if os.path.lexists(path)]
    command = ["git", "rev-parse", "--git-common-dir"]
    for directory in (project, cwd):
        with suppress(OSError, subprocess.CalledProcessError):  # There is no git, or no repository.
            found = subprocess.run(command, cwd=directory, env=environ, capture_output=True, check=True).stdout
            places.append(os.path.realpath(os.path.join(directory, os.fsdecode(found.rstrip(b"\n")))))
    return list(dict.fromkeys(places))


def preflight(access: Access, environ: Mapping[str, str]) -> str:
    """Why a session with these permissions cannot work here, and the remedy. Empty if it can."""
    if access.permissions != "sandbox":
        return ""
    from bridge.sandbox import confine  # The daemon never needs this probe.

    return missing_programs(environ) or confine.probe(environ)


def missing_programs(environ: Mapping[str, str]) -> str:
    """What the sandbox lacks here and how to get it, or nothing."""
    needed = PROGRAMS if sys.platform == "linux" else {}
    lacking = [package for program, package in needed.items() if not shutil.which(program, path=environ.get("PATH"))]
    if not lacking:
        return ""
    return f"Claude's sandbox needs {' and '.join(lacking)}: run `sudo apt install {' '.join(lacking)}`, {OTHER_MODES}."


def remove_placeholders(cwd: str) -> None:
    """While a command runs, the sandbox covers some names with empty, read-only files. A kill leaves them behind."""
    own = os.path.join(cwd, ".claude")
    with suppress(OSError):
        for directory in [cwd] if os.path.islink(own) else [cwd, own]:
            for entry in os.scandir(directory):
                status = entry.stat(follow_symlinks=False)
                is_covered = directory == own or entry.name in COVERED
                if is_covered and (status.st_size, status.st_mode) == (0, stat.S_IFREG | 0o444):
                    os.unlink(entry.path)


def remove_staging(directory: str) -> None:
    """The sandbox makes this empty directory where it works, and in a worktree's main checkout too."""
    with suppress(OSError):
        os.rmdir(os.path.join(directory, ".claude", ".cc-writes"))
        os.rmdir(os.path.join(directory, ".claude"))
