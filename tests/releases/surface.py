"""What a program may give a release: command lines, settings and MCP calls. Each is recorded as examples."""

import json
import os
from pathlib import Path

import msgspec
import typer

from bridge import config
from bridge.config import keys
from cli import app
from tests.releases import pins


def root_command():
    return typer.main.get_command(app.build())


def walk(command, name):
    for word, child in getattr(command, "commands", {}).items():
        yield f"{name} {word}", child
        yield from walk(child, f"{name} {word}")


def shown_options(command):
    return [p for p in command.params if p.opts[0].startswith("-") and not p.hidden]


def runnable_commands():
    """By name, all but the groups that only hold other commands. The manual is written from these."""
    commands = walk(root_command(), "abg")
    return {name: command for name, command in commands if shown_options(command) or not hasattr(command, "commands")}


def shown_command_lines():
    commands = runnable_commands().items()
    return dict.fromkeys(tuple(line) for name, command in commands for line in command_lines(command, name.split()[1:]))


def command_lines(command, words):
    """A line for each flag that the manual shows for the command, and for each word that it takes."""
    arguments = [p for p in command.params if not p.opts[0].startswith("-")]
    least = [values_of(p)[0] for p in arguments if p.required]
    needed = [word for p in shown_options(command) if p.required for word in (p.opts[0], values_of(p)[0])]
    words = [*words, *needed]
    yield [*words, *least]
    for index, argument in enumerate(arguments):
        before = [values_of(p)[0] for p in arguments[:index]]
        after = least[index + 1 :]
        yield from ([*words, *before, *[v] * (1 + (argument.nargs < 0)), *after] for v in values_of(argument))
    for option in shown_options(command):
        for flag in (*option.opts, *option.secondary_opts):
            uses = [[flag]] if option.is_flag else [[flag, value] for value in values_of(option)]
            yield from ([*words, *least, *use * (1 + option.multiple)] for use in uses)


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
