"""Checks of the installed programs, and of the settings in Claude Code that can cut the bridge off."""

import os
import shlex
import shutil
import sys
from typing import Any

from bridge.admin import binaries
from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, fail, ok, skip, warn
from bridge.agents import obstacles
from bridge.agents.claude import account
from bridge.agents.claude.settings import MANAGED_DIR, read_settings, settings_files
from bridge.core.pair import CLAUDE, FOUNDERS
from bridge.core.state import title
from bridge.system.programs import INSTALL
from protocol import __version__
from protocol.errors import Refused
from protocol.events.agents import Access

MANAGED_SETTINGS = os.path.join(MANAGED_DIR, "managed-settings.json")
OLD_PLUGIN = "agentbridge@agentbridge"


def binary(facts: PairFacts, agent: str) -> Diagnosis:
    hint = f"Run `{INSTALL[agent]}`."
    if isinstance(found := facts.programs[agent], Refused):
        # Any MCP client can take Claude's seat, but nothing can take Codex's.
        return (warn if found.code == "claude_missing" else fail)(f"{str(found).rpartition(': ')[0]}.", hint)
    if binaries.is_unfit(found):
        return fail(f"{binaries.why_unfit(agent, found).rpartition(': ')[0]}.", hint)
    if found.is_old:
        risk = "so it has no inbox socket for pushes" if agent == CLAUDE else "the oldest that is tested"
        return warn(f"{found.version} is older than {binaries.OLDEST[agent]}, {risk}.", hint)
    features = "it does not list its protocol" if found.lacks is None else "it has all that the bridge uses"
    return ok(f"{found.version} at {found.path}; {features}.")


def logins(facts: PairFacts) -> Diagnosis:
    """One agent that works is of use, so it takes both to fail."""
    installed = [founder for founder in FOUNDERS if not isinstance(facts.programs[founder.name], Refused)]
    if not installed:
        return skip("No agent is installed.")
    found = {one.name: obstacles.with_its_login(facts.pair, one.kind, Access(), os.environ) for one in installed}
    if not (out := {name: str(obstacle) for name, obstacle in found.items() if obstacle}):
        return ok("No agent says that it is logged out.")
    detail = " ".join(f"{title(name)} is not logged in." for name in out)
    hint = " ".join(f"For {title(name)}, {text.partition(': ')[2]}." for name, text in out.items())
    return (fail if len(out) == len(installed) else warn)(detail, hint)


def project_account(facts: PairFacts) -> Diagnosis:
    if text := account.open_choice(facts.pair.cwd, Access("sandbox"), os.environ):
        cause, _, remedy = text.rpartition(". ")
        return warn(f"{cause}.", f"{remedy}.")
    return ok("The project's settings leave no doubt about who pays.")


def policy(facts: PairFacts) -> Diagnosis:
    if isinstance(facts.programs[CLAUDE], Refused):
        return skip("Claude Code is not installed.")
    if obstacle := obstacles.by_policy(facts.pair, "claude", os.environ):
        cause, _, remedy = str(obstacle).rpartition(". ")
        return fail(f"{cause}.", f"{remedy}.")
    return ok("No managed setting forbids the bridge's MCP server.")


def installations(facts: PairFacts) -> Diagnosis:
    """Both tools install the same two command names."""
    ours, versions = f"agentbridge v{__version__}", {}
    for directory in os.get_exec_path():
        for name in ("abg", "agentbridge"):
            if os.path.isabs(directory) and (path := shutil.which(name, path=directory)):
                versions[os.path.realpath(path)] = path
    others = [
        path
        for real, path in versions.items()
        if os.path.dirname(real) != os.path.dirname(os.path.realpath(sys.argv[0]))
        and (binaries.output_of([path, "--version"], os.environ) or "").strip() != ours
    ]
    if others:
        hint = "Uninstall it with the tool that installed it: `npm ls -g` and `pipx list` show what each has."
        return fail(f"{', '.join(others)} on PATH is not {ours}.", hint)
    return ok(f"Every copy on PATH is {ours}.") if versions else skip("abg is not on PATH.")


def setting(facts: PairFacts, *keys: str) -> tuple[Any, str]:
    """The value that Claude Code goes by, and the file that gives it."""
    for path in (MANAGED_SETTINGS, *settings_files(facts.pair.cwd).values()):
        try:
            value: Any = read_settings(path)
        except Refused:
            continue  # It is missing, or Claude Code itself reports it.
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value, path
    return None, ""


def removal(key: str, path: str) -> str:
    if path == MANAGED_SETTINGS:
        return f"Ask your administrator to remove `{key}` from {path}."
    return f"Run `$EDITOR {shlex.quote(path)}`, remove {key}, and start Claude Code again."


def hooks(facts: PairFacts) -> Diagnosis:
    for key in ("disableAllHooks", "allowManagedHooksOnly"):
        value, path = setting(facts, key)
        if value is True and (key == "disableAllHooks" or path == MANAGED_SETTINGS):
            loss = "so the bridge sees neither Claude's turns nor its quota, and may repeat mail"
            return warn(f"{key} is set in {path}, {loss}.", removal(key, path))
    return ok("No setting turns them off.")


def inbound(facts: PairFacts) -> Diagnosis:
    value, path = setting(facts, "crossSessionInbound")
    if value in ("hold", "refuse"):
        text = f"crossSessionInbound is {value!r} in {path}, so mail cannot wake an idle Claude."
        return warn(text, removal("crossSessionInbound", path))
    return ok("No setting holds or refuses them.")


def old_plugin(facts: PairFacts) -> Diagnosis:
    value, path = setting(facts, "enabledPlugins", OLD_PLUGIN)
    if value:
        text = f"The plugin of AgentBridge 0.1 is enabled in {path}, so Claude gets two bridges."
        return warn(text, f"Run `claude plugin uninstall {OLD_PLUGIN}`.")
    return ok("The plugin of AgentBridge 0.1 is not enabled.")
