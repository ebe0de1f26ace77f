"""`abg init`."""

import json
import os

from bridge import config
from bridge.admin.instruction_blocks import FileResult, keep_blocks
from bridge.agents import instructions
from bridge.system import programs
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json
from cli.terminal import output
from protocol.errors import Refused

PANEL = commands.ADMIN
# The files are also read by sessions that run without the bridge, and one file may serve both agents.
PREFACE = "## AgentBridge, for {agent}\n\nThis applies only if you are {agent} and have the `agentbridge` tools.\n\n"


def command(as_json: Json = False) -> None:
    """Write the default config, and a block about the pair in CLAUDE.md and AGENTS.md.

    It is optional: both agents are told how to work together at each launch. Example: `abg init`
    """
    project = selection.pair().cwd
    results = [
        write_config(project),
        *keep_blocks(project, block("Claude", instructions.CLAUDE), block("Codex", instructions.CODEX)),
    ]
    warnings = [str(programs.missing(agent)) for agent in programs.INSTALL if not programs.locate(agent)]
    if results[0].state == "created" and os.path.exists(personal := config.user_config_path()):
        warnings.append(f"The keys in {results[0].path} win over {personal}: delete those that should not.")
    if as_json:
        output.emit_json({"ok": True, "files": [result._asdict() for result in results], "warnings": warnings})
        return
    for result in results:
        (output.note if result.state == "skipped" else output.say)(result.message)
    output.warn(*warnings)


def block(agent: str, text: str) -> str:
    return PREFACE.format(agent=agent) + "\n\n".join(text.splitlines())


def write_config(project: str) -> FileResult:
    _, path = config.config_paths(project)
    if os.path.lexists(path):
        return FileResult(path, "unchanged", f"Kept {path}.")
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        file = open(path, "x", encoding="utf-8")  # noqa: SIM115
        try:
            with file:
                file.write(json.dumps(config.default_config(), indent=2) + "\n")
        except OSError:
            os.unlink(path)  # Half a file would be a broken configuration.
            raise
    except OSError as error:
        raise Refused(
            "project_dir", f"Cannot write {path} ({error.strerror}): fix that, or do without `abg init`."
        ) from None
    return FileResult(path, "created", f"Created {path}.")
