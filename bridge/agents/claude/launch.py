"""Claude Code's command line for a pair: our server, hooks and status line, beside the person's own."""

import os
import shlex
from typing import Any

import msgspec

from bridge.agents.arguments import options_of, take_option
from bridge.agents.claude.settings import own_setting, read_settings
from bridge.agents.claude.status_line import OWN_COMMAND
from bridge.system import environment, processes, programs
from protocol.errors import Refused
from protocol.mcp import SERVER_NAME
from store.files import make_private_dir, remove, write_atomically
from store.pairs import Pair

CHANNEL_FLAG = "--dangerously-load-development-channels"
SKIP_FLAG = "--dangerously-skip-permissions"
OWNED_FLAGS = ("--channels", CHANNEL_FLAG)
PERMISSION_FLAGS = (SKIP_FLAG, "--allow-dangerously-skip-permissions", "--permission-mode")
# Subcommands that open no session of their own, and so have nothing to join.
PLAIN = {
    "accept-program", "agents", "attach", "auth", "auto-mode", "config", "doctor", "gateway", "import", "install",
    "kill", "logs", "mcp", "plugin", "plugins", "purge", "respawn", "rm", "setup-token", "stop", "ultrareview",
    "update", "upgrade",
}  # fmt: skip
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


class Launch(msgspec.Struct):
    argv: list[str]
    env: dict[str, str]


def is_plain(arguments: list[str]) -> bool:
    return bool(PLAIN & set(arguments[:1]) or PLAIN_FLAGS & set(options_of(arguments)))


def check(arguments: list[str]) -> None:
    """Refuse what cannot work, before anything is started."""
    if owned := next((flag for flag in OWNED_FLAGS if flag in options_of(arguments)), None):
        raise Refused("owned_flag", f"{owned} is the bridge's to set: leave it out, or use `--push channel`.")
    if given := take_option(arguments, "--settings")[0]:
        read_settings(given)
    programs.find("claude")


def prepare(pair: Pair, arguments: list[str], *, unattended: bool, channel: bool, headless: bool = False) -> Launch:
    options = options_of(arguments)
    claude = programs.find("claude")
    # Of two `--settings` the last wins whole, so the person's are merged into ours.
    given, arguments = take_option(arguments, "--settings")
    settings = read_settings(given) if given else {}
    sources = take_option(arguments, "--setting-sources")[0]
    own_line = found if isinstance(found := own_setting("statusLine", settings, sources), dict) else {}
    line = f"{OWN_COMMAND}={shlex.quote(str(own_line.get('command') or ''))} {shell_line('statusline', pair)}"
    settings["statusLine"] = {**own_line, "type": "command", "command": line}
    program, *words = environment.abg_command("mcp", "--dir", pair.dir)
    servers = {"mcpServers": {SERVER_NAME: {"command": program, "args": words, "alwaysLoad": True}}}
    # A headless Claude needs no flag to run unattended: whoever runs it answers its prompts.
    ours = [
        *([CHANNEL_FLAG, f"server:{SERVER_NAME}"] if channel else []),
        *([SKIP_FLAG] if unattended and not headless and not set(PERMISSION_FLAGS) & set(options) else []),
        f"--mcp-config={msgspec.json.encode(servers).decode()}",
        f"--allowedTools=mcp__{SERVER_NAME}",
        f"--plugin-dir={write_plugin(pair)}",
        f"--settings={write_settings(pair, settings)}",
    ]
    modes = {"headless": headless, "unattended": (headless and unattended) or SKIP_FLAG in (*ours, *options)}
    # An opening prompt reaches the model before a server's instructions do, so a hook gives them where hooks run.
    modes["briefed"] = not (own_setting("disableAllHooks", settings, sources) or "--bare" in options)
    env = environment.for_claude(pair) | {
        "AGENTBRIDGE_LAUNCH": str(os.getpid()),
        "AGENTBRIDGE_LAUNCH_MODE": ",".join(mode for mode, on in modes.items() if on),
        "AGENTBRIDGE_PUSH": "channel" if channel else "socket",
    }
    return Launch([claude, *ours, *arguments], env)


def shell_line(command: str, pair: Pair) -> str:
    return shlex.join(environment.abg_command(command, pair.dir))


def write_plugin(pair: Pair) -> str:
    """A plugin's hooks run beside the person's own."""
    root = pair.path("plugin")
    hook = [{"hooks": [{"type": "command", "command": shell_line("hook", pair), "timeout": 15}]}]
    files = {
        (".claude-plugin", "plugin.json"): {"name": "abg"},
        ("hooks", "hooks.json"): {"hooks": dict.fromkeys(HOOKS, hook)},
    }
    make_private_dir(root)
    for (directory, name), content in files.items():
        make_private_dir(os.path.join(root, directory))
        write_atomically(os.path.join(root, directory, name), msgspec.json.encode(content))
    return root


def write_settings(pair: Pair, settings: dict[str, Any]) -> str:
    """In a private file, since the person's settings can hold secrets that a command line would show."""
    make_private_dir(directory := pair.path("launches"))
    for name in os.listdir(directory):
        pid = name.partition(".")[0]
        if pid == str(os.getpid()) or (pid.isdigit() and not processes.birth_of(int(pid))):
            remove(os.path.join(directory, name))
    write_atomically(path := os.path.join(directory, f"{os.getpid()}.json"), msgspec.json.encode(settings))
    return path
