"""The typer application. Only the module of the command at hand is imported."""

import importlib
import pkgutil
from typing import Annotated, Any

import typer

from cli import commands
from protocol import __version__
from protocol.errors import Refused
from store.pairs import pairs_here

MODULES = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
# The panels of the help, each with the commands that lead it. The others follow by name.
PANELS = {
    commands.TASKS: ("run", "review", "inbox", "approve", "deny", "answer"),
    commands.TALK: ("claude", "codex", "up", "send"),
    commands.LOOK: ("status", "report", "watch", "history"),
    commands.ADMIN: ("doctor",),
}
HELP = """Makes Claude Code and Codex one team. In your project:

* A backlog overnight: `abg run specs/ --check 'tests:pytest -q'`

* A second opinion on your changes: `abg review`

* A pair at work: `abg claude` in one terminal, `abg codex` in another
"""
HELP_FLAGS = ["-h", "--help"]
EPILOG = (
    "`abg COMMAND --help` has each command's flags and an example. A pair is a project's two agents with their "
    "history. Every command takes --pair NAME, to keep several pairs in one directory."
)


def print_version(asked: bool) -> None:
    if asked:
        print(f"agentbridge v{__version__}")
        raise typer.Exit


def pair_names(incomplete: str) -> list[str]:
    return [pair.name for pair in pairs_here() if pair.name and pair.name.startswith(incomplete)]


def place_in_help(name: str, panel: str) -> tuple[int, int]:
    leading = PANELS[panel]
    return list(PANELS).index(panel), leading.index(name) if name in leading else len(leading)


def build(only: str | None = None) -> typer.Typer:
    app = typer.Typer(
        name="abg",
        help=HELP,
        epilog=EPILOG,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": HELP_FLAGS},
    )

    @app.callback()
    def options(
        pair: Annotated[
            str,
            typer.Option(
                metavar="NAME", help="The pair's name, before or after any command.", autocompletion=pair_names
            ),
        ] = "main",
        on: Annotated[str, typer.Option(metavar="DESTINATION", help="Run the command on this server, over SSH.")] = "",
        send_included: Annotated[
            bool, typer.Option("--send-included", help="With --on, also send the files that .worktreeinclude lists.")
        ] = False,
        version: Annotated[
            bool,
            typer.Option("--version", "-v", callback=print_version, is_eager=True, help="Print the version."),
        ] = False,
    ) -> None:
        pass

    modules = {name: importlib.import_module(f"cli.commands.{MODULES[name]}") for name in ([only] if only else MODULES)}
    for name, module in sorted(modules.items(), key=lambda entry: place_in_help(entry[0], entry[1].PANEL)):
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, rich_help_panel=module.PANEL)
        else:
            settings = getattr(module, "CONTEXT", None)
            app.command(name, rich_help_panel=module.PANEL, context_settings=settings)(module.command)
    return app


def hide_flag_types(command: Any) -> None:
    """typer's help shows `<bool>` after a flag, as if it took a value."""
    for parameter in command.get_params(typer.Context(command, help_option_names=HELP_FLAGS)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for child in getattr(command, "commands", {}).values():
        hide_flag_types(child)


def run(arguments: list[str]) -> int:
    command = typer.main.get_command(build(arguments[0] if arguments and arguments[0] in MODULES else None))
    hide_flag_types(command)
    try:
        status = command(arguments or ["--help"], prog_name="abg", standalone_mode=False)
    except typer.Abort:
        return 130
    except Exception as error:
        # typer's own errors, whose classes live in a private module.
        if not hasattr(error, "format_message"):
            raise
        context = getattr(error, "ctx", None)
        raise Refused(
            "usage", usage_error(error.format_message(), context.command_path if context else "abg")
        ) from None
    return status if isinstance(status, int) else 0


def usage_error(message: str, command: str) -> str:
    """typer's message as one sentence, with what to type next."""
    sentence = " ".join(message.replace("Value error, ", "").split())
    stop = "" if sentence.endswith((".", "?")) else "."
    if command == "abg send" and sentence.startswith("No such option"):
        return f"{sentence}{stop} Put `--` before a message that begins with a dash, or see `{command} --help`."
    if command == "abg agent add" and sentence.startswith("No such option"):
        return f"{sentence}{stop} Put `--` before the agent's command, or see `{command} --help`."
    return f"{sentence}{stop} See `{command} --help`."
