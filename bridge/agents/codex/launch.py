"""Codex's command line for a pair's terminal: the person's words, joined to the pair's app-server."""

import os
import re
from itertools import pairwise

import msgspec

from bridge.agents.arguments import options_of, take_flag, take_option
from bridge.agents.codex import config
from bridge.core.state import Agent
from bridge.system import processes, programs
from protocol.errors import Refused
from store.pairs import Pair

# Subcommands that open no session, and so have nothing to join.
PLAIN = {
    "a",
    "agents",
    "app",
    "app-server",
    "apply",
    "archive",
    "cloud",
    "completion",
    "debug",
    "delete",
    "doctor",
    "e",
    "exec",
    "exec-server",
    "features",
    "help",
    "login",
    "logout",
    "mcp",
    "mcp-server",
    "migrate-nfs-db",
    "migrate-rollouts",
    "plugin",
    "queue",
    "remote-control",
    "review",
    "sandbox",
    "unarchive",
    "update",
}
PLAIN_FLAGS = {"--version", "-V", "--help", "-h"}
# The word after one of these is its value, never a subcommand.
VALUED = {
    "-c",
    "--config",
    "--enable",
    "--disable",
    "--remote-auth-token-env",
    "-i",
    "--image",
    "-m",
    "--model",
    "--local-provider",
    "-p",
    "--profile",
    "-s",
    "--sandbox",
    "-C",
    "--cd",
    "--add-dir",
    "-a",
    "--ask-for-approval",
}
YOLO_FLAGS = ("--yolo", "--dangerously-bypass-approvals-and-sandbox")
PERMISSION_FLAGS = ("--ask-for-approval", "--sandbox", "--approve-for-me", "-a", "-s")
OWN_INSTRUCTIONS = re.compile(r"(-c=?|--config=)?developer_instructions\s*=")
# A terminal passes a profile's model and permissions on to the app-server that it joins, but none of these.
SERVER_SETTINGS = ("developer_instructions", "instructions", "model_instructions_file", "mcp_servers")


class Words(msgspec.Struct):
    """The person's arguments. `verb` is `resume`, `fork` or empty, and `target` is the thread that it names."""

    verb: str
    target: str
    rest: list[str]
    yolo: bool

    @property
    def sets_permissions(self) -> bool:
        return any(option.startswith(PERMISSION_FLAGS) for option in options_of(self.rest))


def operands(arguments: list[str]) -> list[int]:
    """Where the words are, up to a `--`, that are neither options nor their values."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [at for at in range(end) if not arguments[at].startswith("-") and not (at and arguments[at - 1] in VALUED)]


def is_plain(arguments: list[str]) -> bool:
    return bool(PLAIN_FLAGS & set(options_of(arguments))) or any(
        arguments[at] in PLAIN for at in operands(arguments)[:1]
    )


def parse(arguments: list[str]) -> Words:
    enables_ours = ("--enable", "tui_app_server") in pairwise(arguments) or "--enable=tui_app_server" in arguments
    if "--remote" in options_of(arguments) or enables_ours:
        raise Refused(
            "owned_flag",
            "--remote and --enable tui_app_server are the bridge's to set: leave them out.",
        )
    if any(OWN_INSTRUCTIONS.match(word) for word in arguments):
        raise Refused(
            "owned_flag",
            "A joined Codex terminal ignores `-c developer_instructions`: put them in Codex's config.toml.",
        )
    yolo = any(flag in options_of(arguments) for flag in YOLO_FLAGS)
    for flag in YOLO_FLAGS:
        arguments = take_flag(arguments, flag)[1]
    places = operands(arguments)
    if not places or arguments[places[0]] not in ("resume", "fork"):
        return Words("", "", arguments, yolo)
    target = arguments[places[1]] if places[1:] and "--last" not in arguments else ""
    return Words(arguments[places[0]], target, arguments[: places[0]] + arguments[places[0] + 1 :], yolo)


def check_prompt(words: Words) -> None:
    """A joined terminal starts a thread without the person's deny rules, and the daemon puts them back later."""
    has_prompt = operands(words.rest) or "--" in words.rest[:-1]
    if words.verb or words.sets_permissions or not has_prompt:
        return
    from bridge.sandbox import denials  # Imported late: most launches have no prompt.

    if any(denials.of_codex(os.environ)):
        raise Refused(
            "prompt_too_early",
            "Codex would start on this prompt before the deny rules of your permission profile hold. "
            "Leave it out, and type it once Codex is open.",
        )


def outruns_briefing(words: Words, pair: Pair) -> bool:
    """Whether a prompt would start in the terminal's new thread before the daemon could brief that thread.

    A thread of the daemon's can then take its place, but not with options, which a resumed thread ignores.
    """
    is_bare_prompt = not words.verb and len(words.rest) == 1 and bool(operands(words.rest))
    path = config.briefing_file(pair)
    return is_bare_prompt and os.getcwd() == pair.cwd and os.path.exists(path) and os.path.getsize(path) > 0


def command_line(words: Words, socket: str, unattended: bool) -> list[str]:
    short, rest = take_option(words.rest, "-C")
    long, rest = take_option(rest, "--cd")
    ours = ["--remote", f"unix://{socket}"]
    if not any(option.startswith("-C") for option in options_of(rest)):
        ours += ["-C", os.path.abspath(long or short or ".")]  # A remote terminal starts from the server's directory.
    if unattended and not words.verb:
        ours.append("--yolo")  # A resumed thread refuses this flag, so the daemon changes its settings instead.
    return [programs.find("codex"), *filter(None, [words.verb]), *ours, *rest]


def profile_warning(words: Words) -> str:
    """What the profile that `-p` names asks for in vain, if anything."""
    name = take_option(words.rest, "--profile")[0] or take_option(words.rest, "-p")[0]
    if not name:
        return ""
    path = config.home_file(f"{name}.config.toml")
    if not (ignored := [key for key in SERVER_SETTINGS if key in config.read(path)]):
        return ""
    return (
        f"A joined Codex terminal ignores {' and '.join(ignored)} in {path}. To use them, move them to config.toml "
        "in that directory or to the project's .codex/config.toml, and run `abg restart codex`."
    )


def session_command(agent: Agent, cwd: str) -> list[str]:
    """Puts the person into the thread of a task's own session, which works in `cwd`.

    While the session runs, the terminal joins it. Otherwise it opens the thread by itself, with the person's settings.
    """
    if not agent.conversation.thread:
        raise Refused("no_thread", f"{agent.profile.name} has not begun its work yet: try again in a moment.")
    runs = agent.link.process is not None and processes.is_alive(agent.link.process.pid, agent.link.process.birth)
    # Codex's shared background server would keep the thread open after the terminal has left.
    joining = ["--remote", f"unix://{agent.link.socket}"] if runs else ["--no-daemon"]
    return [programs.find("codex"), "resume", agent.conversation.thread, *joining, "-C", cwd]
