"""`abg start`."""

from bridge.admin import lifecycle
from bridge.system import client
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol import control

PANEL = commands.ADMIN


def command(as_json: Json = False) -> None:
    """Start the pair's daemon and Codex's app-server, and return once they are ready.

    Other commands do this by themselves. Example: `abg start`
    """
    pair = selection.pair()
    warnings = lifecycle.start(pair)
    hello = client.call(pair, control.Hello(ready=True))
    if not hello["codex"]["ready"]:
        warnings.append(hello["codex"]["problem"] or "Codex's app-server is not ready yet: see `abg status`.")
    if as_json:
        output.emit_json({"ok": True, "pairId": pair.id, "pid": hello["pid"], "warnings": warnings})
        return
    output.warn(*warnings)
    output.say(f"Pair {pair.id} is running (daemon pid {hello['pid']}).")
