"""Claude Code's flags for each permission mode, and a policy as its settings. No file of the person's changes."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from bridge.agents.claude.settings import read_if_there, settings_files
from bridge.agents.claude.shell import COVERED
from bridge.sandbox.places import expanded
from bridge.sandbox.policy import Policy, is_within
from protocol.events.agents import Access

# A session that only reads has no sandbox, and so no shell: `grep -r` would get past the rules that hide a file.
READING_TOOLS = ("Read", "Grep", "Glob")
WRITING_TOOLS = ("Bash", "Edit", "Write", "NotebookEdit", "Agent", "TaskStop")
NETWORK_TOOLS = ("WebFetch", "WebSearch")
# What a confined session keeps of the person's settings. Their allow rules, hooks and servers would widen its limits.
KEPT_SETTINGS = (
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "model",
    "modelOverrides",
    "effortLevel",
    "alwaysThinkingEnabled",
    "language",
    "cleanupPeriodDays",
)
# On Linux, Claude Code's sandbox needs these programs, by the package that has each.
PROGRAMS = {"bwrap": "bubblewrap", "socat": "socat"}
# Claude Code's sandbox would leave this of the person's writable.
NPM_LOGS = "~/.npm/_logs"
STAGING = ".cc-writes"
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


def settings(access: Access, policy: Policy, project: str, environ: Mapping[str, str]) -> dict[str, Any]:
    if not access.is_confined:
        return {}
    own = {source: read_if_there(path) for source, path in settings_files(project, environ).items()}
    ours = {name: own["user"][name] for name in KEPT_SETTINGS if name in own["user"]}
    ours["permissions"] = {"deny": [*(rule for layer in own.values() for rule in deny_rules(layer)), *denied(policy)]}
    if access.permissions == "sandbox":
        ours["permissions"]["additionalDirectories"] = policy.having("write")
        ours["sandbox"] = sandbox(policy, environ)
    return ours


def sandbox(policy: Policy, environ: Mapping[str, str]) -> dict[str, Any]:
    """For commands. Here a denial of writing wins over all that is allowed within it."""
    writable = policy.having("write")
    # Among these is a worktree's repository, which Claude Code would leave writable.
    closed = [
        path for path in (*policy.having("read"), expanded(NPM_LOGS, environ)) if not policy.is_writable_within(path)
    ]
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "network": {"allowLocalBinding": True},
        "filesystem": {
            "allowWrite": writable,
            "denyWrite": closed,
            "denyRead": [path for path in policy.having("hide") if policy.right_around(path) != "hide"],
            "allowRead": [path for path in (*policy.having("read"), *writable) if policy.right_around(path) == "hide"],
        },
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in policy.withheld if name.isidentifier()]},
    }


def denied(policy: Policy) -> Iterator[str]:
    """For the tools that work on files, which no sandbox holds. Outside its directories they ask, and are refused."""
    dir = os.path.realpath(policy.dir)
    for path, right in policy.paths.items():
        is_in_reach = any(is_within(path, outer) for outer in (dir, *policy.having("write")))
        if is_in_reach and not is_within(dir, path) and not policy.is_writable_within(path):
            pattern = re.sub(r"([][*?\\])", r"\\\1", path) + ("/**" if os.path.isdir(path) else "")
            yield f"{'Read' if right == 'hide' else 'Edit'}(/{pattern})"


def deny_rules(layer: dict[str, Any]) -> list[Any]:
    permissions = layer.get("permissions")
    rules = permissions.get("deny") if isinstance(permissions, dict) else None
    return rules if isinstance(rules, list) else []


def preflight(access: Access, environ: Mapping[str, str]) -> str:
    """Why a session with these permissions cannot work here, and the remedy. Empty if it can."""
    if access.permissions != "sandbox":
        return ""
    from bridge.sandbox import confine  # Imported late: the daemon never needs this probe.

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
                if (directory == own or entry.name in COVERED) and is_placeholder(entry.path):
                    os.unlink(entry.path)


def is_left_by_sandbox(path: str) -> bool:
    """Whether it is one of those files, or a `.claude` with nothing of the person's."""
    with suppress(OSError):
        if (name := os.path.basename(path)) == ".claude":
            return all(entry.name == STAGING or is_placeholder(entry.path) for entry in os.scandir(path))
        return name in COVERED and is_placeholder(path)
    return False


def is_placeholder(path: str) -> bool:
    status = os.lstat(path)
    return (status.st_size, status.st_mode) == (0, stat.S_IFREG | 0o444)


def remove_staging(directory: str) -> None:
    """The sandbox makes this empty directory where it works, and in a worktree's main checkout too."""
    with suppress(OSError):
        os.rmdir(os.path.join(directory, ".claude", STAGING))
        os.rmdir(os.path.join(directory, ".claude"))
