"""`abg claude` and `abg codex`: run the agent, joined to the pair, with the person's arguments."""

import contextlib
import os
import signal
import subprocess
import sys
import termios
from collections.abc import Iterator

from bridge.admin import lifecycle
from bridge.agents.arguments import take_flag, take_option
from bridge.agents.claude import terminal as claude_terminal
from bridge.agents.codex import launch as codex_launch
from bridge.core.state import Agent
from bridge.system import client, environment, programs, roster
from cli.arguments import selection
from cli.terminal import output
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair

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


def start(pair: Pair, unattended: bool, for_claude: bool = True) -> None:
    for warning in lifecycle.start(pair, for_claude):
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
    if claude_terminal.is_plain(arguments):
        return become([programs.find("claude"), *arguments], dict(os.environ))
    pair = selection.pair()
    claude_terminal.check(arguments)
    start(pair, unattended)
    client.call(pair, control.Launch("claude"))
    prepared = claude_terminal.prepare(pair, arguments, unattended=unattended, channel=push == "channel")
    return become(prepared.argv, prepared.env)


def claude_session(pair: Pair, agent: Agent) -> int:
    """Step into a task's own session. It works on in this terminal, and headless again once the person leaves."""
    programs.find("claude")
    os.chdir(agent.profile.cwd or pair.cwd)
    client.call(pair, control.Launch("claude", agent=agent.profile.name))
    prepared = claude_terminal.prepare_session(pair, agent)
    return become(prepared.argv, prepared.env)


def codex(arguments: list[str]) -> int:
    unattended, arguments = take_mode(arguments)
    new, arguments = take_flag(arguments, "--new")
    insist, arguments = take_flag(arguments, "resume-current")
    if codex_launch.is_plain(arguments):
        return become([programs.find("codex"), *arguments], dict(os.environ))
    words = codex_launch.parse(arguments)
    if (new and words.verb == "resume") or (insist and (new or words.verb)):
        raise Refused("usage", "Give only one of --new, resume-current and resume: each chooses the thread.")
    programs.find("codex")
    if warning := codex_launch.profile_warning(words):
        output.note(f"abg: {warning}")
    unattended = words.yolo or (unattended and not words.sets_permissions)
    if not (unattended or insist):
        codex_launch.check_prompt(words)
    pair, child = selection.pair(), None
    start(pair, unattended, for_claude=False)
    with lifecycle.presence(pair, control.Launch("tui", unattended), lambda: child and child.terminate()) as joined:
        if insist and not joined["thread"]:
            raise Refused("no_thread", f"This pair has no thread to resume yet: run `{pair.command('codex')}`.")
        if insist or (joined["thread"] and not (new or words.verb or words.rest)):
            words.verb, words.rest = "resume", [joined["thread"], *words.rest]
        elif codex_launch.outruns_briefing(words, pair):
            with contextlib.suppress(Refused):
                words.verb, words.rest = "resume", [client.call(pair, control.Bind("")), *words.rest]
        elif words.verb == "resume" and words.target:
            with contextlib.suppress(Refused):  # It may be a name, which only Codex can look up.
                client.call(pair, control.Bind(words.target))
        with terminal_restored() as crashed:
            command = codex_launch.command_line(words, joined["socket"], unattended)
            child = subprocess.Popen(command, env=environment.for_codex(pair))
            roster.enrol(pair, "tui", child.pid)
            status = wait_for(child)
            crashed.append(status < 0)
    return 128 - status if status < 0 else status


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
