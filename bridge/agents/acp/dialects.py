"""What we have measured of particular agents. Any other gets the cautious defaults."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct


class Dialect(Struct, frozen=True):
    command: tuple[str, ...] = ()
    package: str = ""  # On npm.
    login: str = "Sign in to it in a terminal, or name its key with `abg agent add --key`"
    keys: tuple[str, ...] = ()  # The secret variables that it may log in with.
    state: tuple[str, ...] = ()  # Where it writes, even in a sandbox.
    files: dict[str, str] = {}  # It dies if a sandbox keeps it from making these, so we make them first.
    settings: tuple[str, ...] = ()  # What it obeys within those places, and so must not write from a sandbox.
    variables: dict[str, str] = {}
    trust: str = ""  # The variable without which it leaves out our tools in a folder that it does not know.
    mode: str = ""  # The mode in which it asks before it acts, if it may start in another.
    shows_history: bool = False


KNOWN = {
    # It erases a turn that was cancelled or whose first request failed, even after its tools ran.
    "gemini": Dialect(
        ("gemini", "--acp"),
        "@google/gemini-cli",
        "Run `gemini` and sign in, or set GEMINI_API_KEY",
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        state=("~/.gemini",),
        settings=("settings.json", "trustedFolders.json", ".env", "GEMINI.md", "extensions", "policies", "commands"),
        variables={"GEMINI_CLI_NO_RELAUNCH": "1"},  # One process in place of two.
        trust="GEMINI_CLI_TRUST_WORKSPACE",
    ),
    "opencode": Dialect(
        ("opencode", "acp"),
        "opencode-ai",
        "Run `opencode auth login`",
        keys=(
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "AZURE_OPENAI_API_KEY",
            "AWS_BEARER_TOKEN_BEDROCK",
            "OPENCODE_API_KEY",
        ),
        state=("$XDG_DATA_HOME/opencode", "$XDG_STATE_HOME/opencode"),
        files={"$XDG_CONFIG_HOME/opencode/.gitignore": "node_modules\npackage*.json\nbun.lock\n.gitignore\n"},
        variables={"OPENCODE_PERMISSION": '{"bash":"ask","edit":"ask"}'},  # By itself it asks nothing.
        shows_history=True,
    ),
    "qwen": Dialect(
        ("qwen", "--acp"),
        "@qwen-code/qwen-code",
        "Run `qwen` and sign in, or set OPENAI_API_KEY",
        keys=("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "DASHSCOPE_API_KEY"),
        state=("~/.qwen",),
        settings=("settings.json", "trustedFolders.json", ".env", "QWEN.md", "extensions", "commands"),
        mode="default",
        shows_history=True,
    ),
}
# What these agents obey in a project. OpenCode must be able to write in `.opencode` itself.
PROJECT_SETTINGS = (".gemini", ".qwen", "opencode.json", "opencode.jsonc", ".opencode/plugins", ".opencode/tools")


def of(command: Sequence[str]) -> Dialect:
    """Known by its program, or by its package, as in `npx @google/gemini-cli@latest --acp`."""
    packages = {re.sub(r"(?<=.)@.*", "", word) for word in command}
    program = os.path.basename(command[0])
    return next((one for one in KNOWN.values() if program == one.command[0] or one.package in packages), Dialect())
