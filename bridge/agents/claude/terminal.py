"""Claude Code's command line in a terminal: our server, hooks and status line, beside the person's own."""

import os
import shlex
from typing import Any

import msgspec

from bridge.agents import project_instructions
from bridge.agents.arguments import options_of, take_option
from bridge.agents.claude import guards, transcript
from bridge.agents.claude.launch import Invocation, joining_flags, variables
from bridge.agents.claude.settings import own_setting, read_settings
from bridge.agents.claude.status_line import OWN_COMMAND
from bridge.core.pair import FOUNDERS
from bridge.core.state import Agent
from bridge.system import environment, processes, programs
from protocol.errors import Refused
from protocol.events.agents import AgentJoined
from protocol.mcp import SERVER_NAME
from store.files import make_private_dir, remove, write_atomically
from store.pairs import Pair

CHANNEL_FLAG = "--dangerously-load-development-channels"
SKIP_FLAG = "--dangerously-skip-permissions"
OWNED_FLAGS = ("--channels", CHANNEL_FLAG)
PERMISSION_FLAGS = (SKIP_FLAG, "--allow-dangerously-skip-permissions", "--permission-mode")
# Subcommands that open no session of their own, and so have nothing to join.
PLAIN = {
    "accept-program",
    "agents",
    "attach",
    "auth",
    "auto-mode",
    "config",
    "doctor",
    "gateway",
    "import",
    "install",
    "kill",
    "logs",
    "mcp",
    "plugin",
    "plugins",
    "purge",
    "respawn",
    "rm",
    "setup-token",
    "stop",
    "ultrareview",
    "update",
    "upgrade",
}
PLAIN_FLAGS = {"--version", "-v", "--help", "-h"}
HOOKS = (
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "Stop",
    "StopFailure",
    "Notification",
    "PermissionRequest",
)


def is_plain(arguments: list[str]) -> bool:
    return bool(PLAIN & set(arguments[:1]) or PLAIN_FLAGS & set(options_of(arguments)))


def check(arguments: list[str]) -> None:
    """Refuse what cannot work, before anything is started."""
    options = options_of(arguments)
    if owned := next((flag for flag in OWNED_FLAGS if flag in options), None):
        raise Refused("owned_flag", f"{owned} is the bridge's to set: leave it out, or use `--push channel`.")
    if {"--worktree", "-w"} & set(options):
        raise Refused(
            "owned_flag",
            "With --worktree Claude would work in one directory, while Codex, the checks and the reviews use another. "
            "Run `git worktree add DIR`, and `abg claude` in DIR; or give a task a worktree with `abg run --worktree`.",
        )
    if given := take_option(arguments, "--settings")[0]:
        read_settings(given)
    programs.find("claude")


def prepare(
    pair: Pair, arguments: list[str], *, unattended: bool, channel: bool, profile: AgentJoined = FOUNDERS[0]
) -> Invocation:
    """For the pair's own Claude, or with `profile` a task's session that the person steps into."""
    options = options_of(arguments)
    # Of two `--settings` the last wins whole, so the person's are merged into ours.
    given, arguments = take_option(arguments, "--settings")
    settings = read_settings(given) if given else {}
    sources = take_option(arguments, "--setting-sources")[0]
    settings["statusLine"] = status_line(pair, own_setting("statusLine", settings, sources))
    has_hooks = not (own_setting("disableAllHooks", settings, sources) or "--bare" in options)
    env = environment_of(pair, profile)
    clear_old_launches(pair)
    ours = [
        *([CHANNEL_FLAG, f"server:{SERVER_NAME}"] if channel else []),
        *([SKIP_FLAG] if unattended and not set(PERMISSION_FLAGS) & set(options) else []),
        *([] if has_hooks else ["--disallowedTools=EnterWorktree"]),  # Otherwise a hook refuses it, and says why.
        *joining_flags(pair, profile),
        *lacking_instructions(pair, profile, options),
        f"--plugin-dir={write_plugin(pair)}",
        f"--settings={write_private(pair, 'json', msgspec.json.encode(settings))}",
    ]
    # An opening prompt reaches the model before a server's instructions do, so a hook gives them where hooks run.
    modes = {"unattended": SKIP_FLAG in (*ours, *options), "briefed": has_hooks and not profile.task}
    env |= variables(profile.name, str(os.getpid()), modes)
    env["AGENTBRIDGE_PUSH"] = "channel" if channel else "socket"
    return Invocation([programs.find("claude"), *ours, *arguments], env)


def lacking_instructions(pair: Pair, profile: AgentJoined, options: list[str]) -> list[str]:
    """Not where the person has said what Claude is to be told."""
    if any(option.startswith(("--append-system-prompt", "--bare")) for option in options):
        return []
    text = project_instructions.for_claude(pair, profile.cwd or pair.cwd, confined=False).strip()
    return [f"--append-system-prompt-file={write_private(pair, 'md', text.encode())}"] if text else []


def prepare_session(pair: Pair, agent: Agent) -> Invocation:
    """Puts the person into a task's session, which goes on working for the task. It is to run in the agent's `cwd`."""
    arguments = (
        [f"--resume={agent.conversation.thread}"] if transcript.has_conversation(agent.conversation.transcript) else []
    )
    return prepare(pair, arguments, unattended=False, channel=False, profile=agent.profile)


def environment_of(pair: Pair, profile: AgentJoined) -> dict[str, str]:
    """A task's session keeps the environment of its commands. The pair's own Claude has the person's."""
    env = environment.for_claude(pair)
    if not profile.task:
        return env
    from bridge.agents import shells  # Imported late, so that `abg claude` starts fast.
    from bridge.agents.claude import shell

    return env | shell.variables(pair, profile.name, shells.policy_of(pair, profile, profile.access, env), env)


def status_line(pair: Pair, own: object) -> dict[str, Any]:
    """Ours runs the person's own, since Claude Code has only one."""
    kept = own if isinstance(own, dict) else {}
    line = f"{OWN_COMMAND}={shlex.quote(str(kept.get('command') or ''))} {shell_line('statusline', pair)}"
    return {**kept, "type": "command", "command": line}


def shell_line(command: str, pair: Pair) -> str:
    return shlex.join(environment.abg_command(command, pair.dir))


def write_plugin(pair: Pair) -> str:
    """A plugin's hooks run beside the person's own."""
    root = pair.path("plugin")
    hook = {"hooks": [{"type": "command", "command": shell_line("hook", pair), "timeout": 15}]}
    hooks = {**{name: [hook] for name in HOOKS}, "PreToolUse": [{"matcher": guards.GUARDED, **hook}]}
    files = {
        (".claude-plugin", "plugin.json"): {"name": "abg"},
        ("hooks", "hooks.json"): {"hooks": hooks},
    }
    make_private_dir(root)
    for (directory, name), content in files.items():
        make_private_dir(os.path.join(root, directory))
        write_atomically(os.path.join(root, directory, name), msgspec.json.encode(content))
    return root


def clear_old_launches(pair: Pair) -> None:
    make_private_dir(directory := pair.path("launches"))
    for name in os.listdir(directory):
        pid = name.partition(".")[0]
        if pid == str(os.getpid()) or (pid.isdigit() and not processes.birth_of(int(pid))):
            remove(os.path.join(directory, name))


def write_private(pair: Pair, ending: str, content: bytes) -> str:
    """A file for this launch, since any user can read a command line."""
    write_atomically(path := pair.path("launches", f"{os.getpid()}.{ending}"), content)
    return path
