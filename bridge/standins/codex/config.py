"""The stand-in's configuration, layered as Codex's is, and the MCP servers that it names."""

import contextlib
import os
import tomllib
from functools import reduce

from bridge.standins.mcp_client import Json, McpClient
from bridge.standins.script import SCRIPT_VARIABLE, Script

# All that Codex passes on to an MCP server, unless the server's configuration names more.
MCP_VARIABLES = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")


class Config:
    def __init__(self, overrides: list[str]) -> None:
        self.home = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
        self.script = Script(os.environ.get(SCRIPT_VARIABLE) or os.path.join(self.home, "standin-script.json"))
        self._flags: Json = reduce(_merge, map(_parse_override, overrides), {})

    def values(self) -> Json:
        return _merge(self._user(), self._flags)

    def call_tool(self, server: str, params: Json, cwd: str) -> Json:
        """Blocks. Unlike Codex, it starts the server afresh for each call."""
        entry = self.values()["mcp_servers"][server]
        inherited = (*MCP_VARIABLES, *entry.get("env_vars", ()))
        env = {name: os.environ[name] for name in inherited if name in os.environ} | entry.get("env", {})
        with contextlib.closing(McpClient([entry["command"], *entry.get("args", ())], env, cwd)) as client:
            client.initialize("codex-mcp-client")
            return client.request("tools/call", params).result()

    def _user(self) -> Json:
        try:
            with open(os.path.join(self.home, "config.toml"), "rb") as file:
                return tomllib.load(file)
        except FileNotFoundError:
            return {}


def _parse_override(override: str) -> Json:
    key, _, text = override.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    first, *rest = key.split(".")
    return {first: reduce(lambda inner, name: {name: inner}, reversed(rest), value)}


def _merge(base: Json, top: Json) -> Json:
    tables = (key for key in top if isinstance(top[key], dict) and isinstance(base.get(key), dict))
    return base | top | {key: _merge(base[key], top[key]) for key in tables}
