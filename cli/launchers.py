"""`abg claude` and `abg codex`: run the agent, joined to the pair, with the person's arguments."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import termios
from collections.abc import Iterator

from bridge import client, environment, lifecycle
from bridge.arguments import options_of, take_flag, take_option
from bridge.claude import launch
from cli import output, selection
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair

# Subcommands that open no session, and so have nothing to join.
CLAUDE_PLAIN = {
    "agents", "auth", "config", "doctor", "install", "mcp", "plugin", "plugins", "setup-token", "update", "upgrade",
    "--version", "-v",
}  # fmt: skip
CODEX_PLAIN = {
    "exec", "e", "review", "login", "logout", "mcp", "mcp-server", "plugin", "remote-control", "update", "app-server",
    "exec-server", "app", "completion", "sandbox", "debug", "apply", "a", "cloud", "features", "help",
    "--version", "-V",
}  # fmt: skip
CODEX_PERMISSION_FLAGS = (
    "--yolo",
    "--dangerously-bypass-approvals-and-sandbox",
    "--ask-for-approval",
    "--sandbox",
    "-a",
    "-s",
)
# What a full-screen program that was killed leaves switched on: other screen, hidden cursor, paste, mouse, keys.
TERMINAL_RESET = "\x1b[?1049l\x1b[?25h\x1b[?2004l\x1b[?1004l\x1b[?1000l\x1b[?1006l\x1b[<u\x1b[0m"


def is_unattended(asked: bool, safe: bool) -> bool:
    if safe or os.environ.get("AGENTBRIDGE_SAFE") == "1":
        return False
    return asked or os.environ.get("AGENTBRIDGE_UNATTENDED") == "1"


def take_mode(arguments: list[str]) -> tuple[bool, list[str]]:
    asked, arguments = take_flag(arguments, "--unattended")
    safe, arguments = take_flag(arguments, "--safe")
    return is_unattended(asked, safe), arguments


def start(pair: Pair, unattended: bool) -> None:
    for warning in lifecycle.start(pair):
        output.note(f"abg: {warning}")
    if unattended:
        output.note("abg: unattended, so permission prompts are off until this command ends.")


def become(argv: list[str], env: dict[str, str]) -> int:
    """The agent takes this process's place, so its signals and exit status are its own."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited.
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], argv, env)


def claude(arguments: list[str]) -> int:
    unattended, arguments = take_mode(arguments)
    push, arguments = take_option(arguments, "--push")
    push = push or os.environ.get("AGENTBRIDGE_PUSH") or "socket"
    if push not in ("socket", "channel"):
        raise Refused("usage", f"{push!r} is not a push route: use socket or channel.")
    if arguments[:1] and arguments[0] in CLAUDE_PLAIN:
        return become([launch.find_claude(), *arguments], dict(os.environ))
    pair = selection.pair()
    launch.check(arguments)
    start(pair, unattended)
    client.call(pair, control.Launch("claude"))
    prepared = launch.prepare(pair, arguments, unattended=unattended, channel=push == "channel")
    return become(prepared.argv, prepared.env)


def codex(arguments: list[str]) -> int:
    unattended, arguments = take_mode(arguments)
    new, arguments = take_flag(arguments, "--new")
    insist, arguments = take_flag(arguments, "resume-current")
    enabled, _ = take_option(arguments, "--enable")
    if "--remote" in options_of(arguments) or enabled == "tui_app_server":
        raise Refused(
            "owned_flag",
            "abg joins Codex to the pair's app-server itself: leave out --remote and --enable tui_app_server.",
        )
    if new and (insist or arguments[:1] == ["resume"]):
        raise Refused("usage", "--new starts a thread, so it cannot also resume one: give one or the other.")
    if (program := shutil.which("codex")) is None:
        raise Refused("codex_missing", "Codex is not on PATH: install it (`npm install -g @openai/codex`).")
    if arguments[:1] and arguments[0] in CODEX_PLAIN:
        return become([program, *arguments], dict(os.environ))
    own_permissions = any(option.startswith(CODEX_PERMISSION_FLAGS) for option in options_of(arguments))
    unattended = unattended and not own_permissions
    pair, child = selection.pair(), None
    start(pair, unattended)
    with lifecycle.presence(pair, control.Launch("tui", unattended), lambda: child and child.terminate()) as joined:
        if insist and not joined["thread"]:
            raise Refused("no_thread", f"This pair has no thread to resume yet: run `{pair.command('codex')}`.")
        if insist or (joined["thread"] and not arguments and not new):
            arguments = ["resume", joined["thread"], *arguments]
        elif arguments[:1] == ["resume"] and arguments[1:2] and not arguments[1].startswith("-"):
            with contextlib.suppress(Refused):  # It may be a name, which only Codex can look up.
                client.call(pair, control.Bind(arguments[1]))
        with terminal_restored() as crashed:
            child = subprocess.Popen(
                codex_command(program, arguments, joined["socket"], unattended),
                env=environment.for_codex(pair),
            )
            status = wait_for(child)
            crashed.append(status < 0)
    return 128 - status if status < 0 else status


def codex_command(program: str, arguments: list[str], socket: str, unattended: bool) -> list[str]:
    verb = arguments[:1] if arguments[:1] in (["resume"], ["fork"]) else []
    ours = ["--remote", f"unix://{socket}"]
    if not any(option.startswith(("-C", "--cd")) for option in options_of(arguments)):
        ours += ["-C", os.getcwd()]  # A remote terminal would take the server's directory.
    if unattended and not verb:
        ours.append("--yolo")  # A resumed thread refuses this flag, so the daemon changes its settings instead.
    return [program, *verb, *ours, *arguments[len(verb) :]]


def wait_for(child: subprocess.Popen[bytes]) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    signal.signal(signal.SIGINT, lambda *_: None)  # The terminal sends it to the child as well.
    return child.wait()


@contextlib.contextmanager
def terminal_restored() -> Iterator[list[bool]]:
    """Put the terminal back afterwards. The body adds True to the list if its program died by a signal."""
    modes = termios.tcgetattr(0) if os.isatty(0) else None
    crashed: list[bool] = []
    try:
        yield crashed
    finally:
        with contextlib.suppress(termios.error, OSError):  # The terminal may be what went away.
            if modes:
                termios.tcsetattr(0, termios.TCSADRAIN, modes)
            if any(crashed) and sys.stdout.isatty():
                os.write(1, TERMINAL_RESET.encode())
