"""Claude Code's command line for a pair: our server, hooks and status line, beside the person's own."""

import os
import shlex
import shutil
from typing import Any

import msgspec

from bridge import environment, processes
from bridge.arguments import options_of, take_option
from bridge.claude.status_line import OWN_COMMAND
from protocol.errors import Refused
from protocol.mcp import SERVER_NAME
from protocol.text_files import decode_text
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


def find_claude() -> str:
    if (claude := shutil.which("claude")) is None:
        raise Refused(
            "claude_missing",
            "Claude Code is not on PATH: install it (`npm install -g @anthropic-ai/claude-code`).",
        )
    return claude


def is_plain(arguments: list[str]) -> bool:
    return bool(PLAIN & set(arguments[:1]) or PLAIN_FLAGS & set(options_of(arguments)))


def check(arguments: list[str]) -> None:
    """Refuse what cannot work, before anything is started."""
    if owned := next((flag for flag in OWNED_FLAGS if flag in options_of(arguments)), None):
        raise Refused("owned_flag", f"abg sets {owned} itself: leave it out, and use `--push channel` for that route.")
    if given := take_option(arguments, "--settings")[0]:
        read_settings(given)
    find_claude()


def prepare(pair: Pair, arguments: list[str], *, unattended: bool, channel: bool, headless: bool = False) -> Launch:
    options = options_of(arguments)
    claude = find_claude()
    # Of two `--settings` the last wins whole, so the person's are merged into ours.
    given, arguments = take_option(arguments, "--settings")
    settings = read_settings(given) if given else {}
    own_line = own_status_line(settings, take_option(arguments, "--setting-sources")[0])
    settings["statusLine"] = {**own_line, "type": "command", "command": shell_line("statusline", pair)}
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
    env = environment.for_claude(pair) | {
        "AGENTBRIDGE_LAUNCH": str(os.getpid()),
        "AGENTBRIDGE_LAUNCH_MODE": ",".join(mode for mode, on in modes.items() if on),
        "AGENTBRIDGE_PUSH": "channel" if channel else "socket",
        OWN_COMMAND: str(own_line.get("command") or ""),
    }
    return Launch([claude, *ours, *arguments], env)


def shell_line(command: str, pair: Pair) -> str:
    return shlex.join(environment.abg_command(command, pair.dir))


def read_settings(given: str) -> dict[str, Any]:
    try:
        if not given.lstrip().startswith("{"):
            with open(given, "rb") as file:
                given = decode_text(file.read())
        return msgspec.json.decode(given, type=dict[str, Any])
    except (OSError, ValueError) as error:
        raise Refused("bad_settings", f"--settings needs a JSON object, or a file that holds one: {error}.") from None


def settings_files(project: str) -> dict[str, str]:
    """By source, the one that wins first."""
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    return {
        "local": os.path.join(project, ".claude", "settings.local.json"),
        "project": os.path.join(project, ".claude", "settings.json"),
        "user": os.path.join(home, "settings.json"),
    }


def own_status_line(given: dict[str, Any], sources: str | None) -> dict[str, Any]:
    """The status line that Claude Code would run without us."""
    layers = [given]
    for source, path in settings_files(os.getcwd()).items():
        try:
            layers += [read_settings(path)] if sources is None or source in sources.split(",") else []
        except Refused:
            continue  # It is missing, or Claude Code will report it.
    return next((line for layer in layers if isinstance(line := layer.get("statusLine"), dict)), {})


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
