"""The environment of Claude's commands. Claude Code keeps its own: it needs its login, and no sandbox holds it."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from bridge.sandbox import git_settings
from bridge.sandbox.places import expanded, text_of
from bridge.sandbox.policy import Policy
from store.files import make_private_dir, write_atomically
from store.pairs import Pair

# Claude Code runs the script that this names before each command, and after the shell's own start-up files.
COMMAND_SCRIPT = "CLAUDE_ENV_FILE"
# While a command runs, the sandbox covers these names, and all that it obeys in `.claude`, with empty, read-only files.
COVERED = (
    ".bash_profile",
    ".bashrc",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
)
# The sandbox numbers settings of its own in these variables, so ours comes after them.
GIT_SETTING = """\
export "GIT_CONFIG_KEY_${{GIT_CONFIG_COUNT:-0}}=core.excludesFile" "GIT_CONFIG_VALUE_${{GIT_CONFIG_COUNT:-0}}="{path}
export GIT_CONFIG_COUNT=$((${{GIT_CONFIG_COUNT:-0}} + 1))"""


def files_of(pair: Pair, agent: str) -> tuple[str, str]:
    """The script for its commands, and the settings for Claude Code's own git. No command can change either."""
    return pair.path("sessions", f"{agent}.sh"), pair.path("sessions", f"{agent}.gitconfig")


def variables(pair: Pair, agent: str, policy: Policy, environ: Mapping[str, str], temp: str = "") -> dict[str, str]:
    """Write the script for its commands, and return what Claude Code's own environment needs for that."""
    script, settings = files_of(pair, agent)
    make_private_dir(os.path.dirname(script))
    # Claude Code runs git and hooks in the agent's directory, and must not find its programs there.
    places = [place for place in environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(place)]
    needed = {COMMAND_SCRIPT: script, "PATH": os.pathsep.join(places)}
    lines = [f". {shlex.quote(own)}"] if (own := environ.get(COMMAND_SCRIPT)) else []
    lines += [f"unset {name}" for name in policy.withheld if name.isidentifier()]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in policy.variables.items()]
    if temp:
        write_atomically(excludes := os.path.join(temp, "excludes"), os.fsencode(git_excludes(policy.dir, environ)))
        lines.append(GIT_SETTING.format(path=shlex.quote(excludes)))
        # Or Claude Code would add its sandbox's directory to the person's own ignore file.
        needed |= git_settings.own_global(settings, environ, f'[core]\nexcludesFile = "{excludes}"\n')
        theirs = policy.environment(environ).get("GIT_CONFIG_GLOBAL")
        lines.append(f"export GIT_CONFIG_GLOBAL={shlex.quote(theirs)}" if theirs else "unset GIT_CONFIG_GLOBAL")
    write_atomically(script, os.fsencode("\n".join([*lines, ""])), durable=False)
    return needed


def git_excludes(cwd: str, environ: Mapping[str, str]) -> str:
    """The person's own, and the sandbox's placeholders, on which `git status` and what reads its list would stumble."""
    own = expanded("$XDG_CONFIG_HOME/git/ignore", environ)
    with suppress(OSError, subprocess.CalledProcessError):  # There is no git, or no such setting.
        command = ["git", "config", "--path", "core.excludesFile"]
        own = os.fsdecode(subprocess.run(command, cwd=cwd, env=environ, capture_output=True, check=True).stdout).strip()
    return "\n".join([text_of(own), *COVERED, ".claude", ""])
