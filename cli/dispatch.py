"""Sends each invocation to its code. What runs often, or runs long, never imports typer."""

import io
import os
import sys

from bridge.agents.arguments import options_of, take_option
from cli.arguments import selection
from protocol.errors import Refused
from store.pairs import load_pair

PIPE_CLOSED = 141


def dispatch(arguments: list[str]) -> int:
    mend_streams()
    try:
        status = route(selection.take_pair_option(arguments))
        sys.stdout.flush()
    except Refused as refusal:
        return refuse(refusal, "--json" in options_of(arguments))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return PIPE_CLOSED
    except OSError as error:
        where = f" {error.filename}" if error.filename else ""
        text = f"The system refused{where}: {error.strerror or error}. Mend that and try again, or run `abg doctor`."
        return refuse(Refused("system", text), "--json" in options_of(arguments))
    return status


def mend_streams() -> None:
    """A closed stream acts as an empty one, and a character that the terminal's encoding lacks is shown as `?`."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def refuse(refusal: Refused, as_json: bool) -> int:
    from cli.terminal import output

    if as_json:
        output.emit_json({"ok": False, "error": output.safe(str(refusal)), "code": refusal.code})
    else:
        output.warn(str(refusal))
    return 1


def route(arguments: list[str]) -> int:
    destination, arguments = take_option(arguments, "--on")
    wants_help = arguments[:1] in ([], ["help"]) or {"-h", "--help"} & {*options_of(arguments)}
    if destination is not None and not wants_help:
        from cli.remote import home

        return home.main(destination, arguments)
    match arguments:
        case ["hook", directory]:
            from bridge.agents.claude import hook_command

            return hook_command.main(pair) if (pair := load_pair(directory)) else 0
        case ["statusline", directory]:
            from bridge.agents.claude import status_line

            return status_line.main(load_pair(directory))
        case ["daemon", directory]:
            from bridge.daemon import detach

            return detach.main(directory)
        case ["revive", directory]:
            from bridge.admin import watchdog

            return watchdog.revive(pair) if (pair := load_pair(directory)) else 0
        case ["over-ssh", seconds] if seconds.isdecimal():
            from bridge.fleet.ssh import serving

            return serving.main(int(seconds))
        case ["visit", order, top, *_] if order.isdecimal():
            from cli.remote import visit

            return visit.main(int(order), top, route)
        case ["mcp", *rest] if not {"-h", "--help"} & set(rest):
            return serve_mcp(rest)
        case ["status", "--json"]:
            from cli import queries

            return queries.print_status()
        case ["budget", "--json"]:
            from cli import queries

            return queries.print_budget()
        case ["help", *command]:
            return route([*command, "--help"])
        case ["claude" | "codex" as agent, *rest] if rest not in (["-h"], ["--help"]):
            from cli.launch import launchers

            return launchers.claude(rest) if agent == "claude" else launchers.codex(rest)
    from cli import app

    return app.run(arguments)


def serve_mcp(arguments: list[str]) -> int:
    from bridge.agents.mcp.server import serve
    from protocol.tools import ROLES

    agent, arguments = take_option(arguments, "--agent")
    asked, arguments = take_option(arguments, "--role")
    delivery, arguments = take_option(arguments, "--delivery")
    directory, arguments = take_option(arguments, "--dir")
    role = next((role for role in ROLES if role == (asked or "pair")), None)
    if arguments or role is None or delivery not in (None, "pushes", "turns"):
        raise Refused("usage", "`abg mcp` takes only --pair. An MCP client starts it: see `abg mcp --help`.")
    pair = load_pair(directory) if directory else selection.pair()
    if pair is None:
        raise Refused("pair_not_registered", f"The pair in {directory} is gone: start the agent again through abg.")
    pushes = delivery == "pushes" if delivery else agent in (None, "claude")
    return serve(pair, agent or "claude", role, pushes)
