"""What a program may give a release: command lines, settings and MCP calls. Each is recorded as examples."""

import json
import os
import re
from pathlib import Path

import msgspec
import typer

from bridge import config
from bridge.config import keys
from cli import app
from tests.releases import pins

COMMANDS_PAGE = Path(__file__).parents[2] / "docs" / "commands.md"


def root_command():
    return typer.main.get_command(app.build())


def shown_usages():
    """Each command as the manual shows it, with the groups of shared flags written out."""
    page = COMMANDS_PAGE.read_text()
    groups = dict(re.findall(r"^\| \[([A-Z]+)\]\S* \| `(.+?)`", page, re.M))
    usages = re.findall(r"^\| `(abg .+?)`", page, re.M)
    return [re.sub(r"\[([A-Z]+)\]", lambda found: groups.get(found[1], found[0]), usage) for usage in usages]


def shown_command_lines():
    return dict.fromkeys(map(tuple, command_lines(root_command(), shown_usages())))


def command_lines(command, usages, words=()):
    """A line for each flag that the manual shows for each command, and for each word that it takes."""
    usage = next((usage for usage in usages if re.match(rf"abg {' '.join(words)}($| [^a-z])", usage)), "")
    arguments = [p for p in command.params if not p.opts[0].startswith("-")]
    least = [values_of(p)[0] for p in arguments if p.required]
    if usage:
        yield [*words, *least]
        for index, argument in enumerate(arguments):
            before = [values_of(p)[0] for p in arguments[:index]]
            after = least[index + 1 :]
            yield from ([*words, *before, *[v] * (1 + (argument.nargs < 0)), *after] for v in values_of(argument))
        for option in (p for p in command.params if p not in arguments and any(f"[{o}" in usage for o in p.opts)):
            for flag in (*option.opts, *option.secondary_opts):
                uses = [[flag]] if option.is_flag else [[flag, value] for value in values_of(option)]
                yield from ([*words, *least, *use * (1 + option.multiple)] for use in uses)
    for name, child in getattr(command, "commands", {}).items():
        yield from command_lines(child, usages, (*words, name))


def values_of(parameter):
    return list(getattr(parameter.type, "choices", ["1"]))


def parse(command, words):
    """Raise as `abg` would on a usage error, but run nothing."""
    while words and words[0] in getattr(command, "commands", {}):
        command, words = command.commands[words[0]], words[1:]
    context = command.make_context("abg", list(words))
    assert not (hasattr(command, "commands") and context._protected_args), "no such command"


def setting_cases():
    """Each setting at both ends of its range, in each place where it can be set."""
    for key in keys.ALL_KEYS:
        match key.kind:
            case keys.Number(low, high):
                values = [low, high]
            case keys.Choice(words):
                values = words
            case keys.Flag():
                values = [True, False]
            case keys.Text():
                values = ["some text"]
            case _:
                values = [{"model": "a-model", "effort": "low"}]
        for value in values:
            yield from ([place, key.path, value] for place in ("user", "project"))
            if key.variable:
                yield ["variable", key.variable, str(value * 1000 if key.variable.endswith("_MS") else value)]


def settings_with(place=None, name="", value=None):
    """The facts of all settings in force, with this one given. It writes under HOME and the working directory."""
    paths = dict(zip(("user", "project"), map(Path, config.config_paths(os.getcwd())), strict=True))
    variables = {name: value} if place == "variable" else {}
    for part in reversed(name.split(".")):
        value = {part: value}
    for owner, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value if owner == place else {}))
    environ = {**os.environ, **variables}
    found = msgspec.to_builtins(config.load(os.getcwd(), variables, None).settings)
    alerts = {"alertRuns": config.alert_command(environ), "alertShows": config.desktop_alerts(environ)}
    return pins.facts(found | alerts, "settings")


def settings():
    """The defaults, and then each case that changes any of them, with what it changes."""
    defaults = settings_with()
    yield [[], defaults]
    for case in setting_cases():
        found = settings_with(*case)
        if changed := {path: found[path] for path in pins.broken(found, defaults)}:
            yield [case, changed]


def tools(sandbox):
    """Each agent's tools, as `abg mcp` lists them."""
    found = {}
    for agent in ("claude", "codex"):
        with sandbox.standin_claude("--agent", agent) as client:
            found |= {f"{agent} {name}": tool["inputSchema"] for name, tool in client.tools.items()}
    return found


def calls_of(schema):
    """Values that fit a schema: the least, and then each field with each of its words."""
    if "enum" in schema:
        return schema["enum"]
    if schema["type"] == "array":
        return [[], *([item, item] for item in calls_of(schema["items"]))]
    if schema["type"] != "object":
        return {"string": ["text"], "integer": [1], "boolean": [True, False]}[schema["type"]]
    fields = {name: calls_of(field) for name, field in schema["properties"].items()}
    least = {name: fields[name][0] for name in schema["required"]}
    return [least, least | {"unknown": 1}, *(least | {name: v} for name, values in fields.items() for v in values)]
