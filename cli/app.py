"""The typer application. Only the module of the command at hand is imported."""

import importlib
import pkgutil
from typing import Annotated

import typer

from cli import commands
from protocol import __version__
from protocol.errors import Refused
from store.pairs import pairs_here

MODULES = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
PANELS = (commands.TALK, commands.LOOK, commands.TASKS, commands.CARE)
HELP = """Makes Claude Code and Codex one team.

Run `abg claude` in one terminal and `abg codex` in another, both in your project.
"""
EPILOG = "Every command takes --pair NAME, to keep several pairs in one directory."


def print_version(asked: bool) -> None:
    if asked:
        print(f"agentbridge v{__version__}")
        raise typer.Exit


def pair_names(incomplete: str) -> list[str]:
    return [pair.name for pair in pairs_here() if pair.name and pair.name.startswith(incomplete)]


def build(only: str | None = None) -> typer.Typer:
    app = typer.Typer(
        name="abg", help=HELP, epilog=EPILOG, pretty_exceptions_enable=False, rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )  # fmt: skip

    @app.callback()
    def options(
        pair: Annotated[
            str,
            typer.Option(
                metavar="NAME", help="The pair's name, before or after any command.", autocompletion=pair_names
            ),
        ] = "main",
        version: Annotated[
            bool,
            typer.Option("--version", "-v", callback=print_version, is_eager=True, help="Print the version."),
        ] = False,
    ) -> None:
        pass

    modules = {name: importlib.import_module(f"cli.commands.{MODULES[name]}") for name in ([only] if only else MODULES)}
    for name, module in sorted(modules.items(), key=lambda entry: PANELS.index(entry[1].PANEL)):
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, rich_help_panel=module.PANEL)
        else:
            settings = getattr(module, "CONTEXT", None)
            app.command(name, rich_help_panel=module.PANEL, context_settings=settings)(module.command)
    return app


def run(arguments: list[str]) -> int:
    app = build(arguments[0] if arguments and arguments[0] in MODULES else None)
    try:
        status = app(arguments or ["--help"], prog_name="abg", standalone_mode=False)
    except typer.Abort:
        return 130
    except Exception as error:
        # typer's own errors, whose classes live in a private module.
        if not hasattr(error, "format_message"):
            raise
        context = getattr(error, "ctx", None)
        raise Refused(
            "usage", f"{error.format_message()} See `{context.command_path if context else 'abg'} --help`."
        ) from None
    return status if isinstance(status, int) else 0
