"""`abg mcp`. Only its help is here: the entry sends it past typer."""

from cli import commands

PANEL = commands.ADMIN


def command() -> None:
    """Serve Claude's side of the pair over stdio MCP.

    `abg claude` sets this up. Any other MCP client can run it to take Claude's place.

    Example: `abg mcp --pair review`
    """
