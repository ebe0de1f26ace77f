"""`abg resume`."""

import shlex
from typing import Annotated

import typer

from bridge.admin import sessions
from cli import commands
from cli.arguments import selection
from cli.arguments.options import AgentName, Json
from cli.launch import launchers
from cli.terminal import output
from protocol.errors import Refused

PANEL = commands.TALK
# Whatever follows the agent's name is the agent's.
CONTEXT = {"allow_interspersed_args": False}


def command(
    agent: Annotated[AgentName | None, typer.Argument(metavar="[claude|codex]")] = None,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="ARGS", help="Passed to that agent.")] = None,
    as_json: Json = False,
) -> int:
    """Reopen an agent where the pair left off. With no agent, print both commands.

    Example: `abg resume claude`
    """
    pair = selection.pair()
    session, thread = sessions.claude_session(pair), sessions.codex_thread(pair)
    if agent == AgentName.claude and session:
        return launchers.claude(["--resume", session, *(arguments or ())])
    if agent == AgentName.codex and thread:
        return launchers.codex(["resume-current", *(arguments or ())])
    if agent:
        what = "Claude Code session" if agent == AgentName.claude else "Codex thread"
        raise Refused("no_session", f"This pair has no {what} to resume: `{pair.command(agent.value)}` starts one.")
    claude = session and pair.command(f"claude --resume {session}")
    codex = thread and pair.command(f"codex resume {shlex.quote(thread)}")
    if as_json and not (claude or codex):
        raise Refused("no_session", f"This pair has nothing to resume: `{pair.command('claude')}` starts a session.")
    if as_json:
        output.emit_json({"ok": True, "sessionId": session, "threadId": thread, "claude": claude, "codex": codex})
    else:
        output.say(claude or f"# No Claude Code session yet: {pair.command('claude')}")
        output.say(codex or f"# No Codex thread yet: {pair.command('codex')}")
    return 0 if claude or codex else 1
