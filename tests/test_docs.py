"""The manual against the commands' own help."""

import contextlib
import functools
import io
import re
from pathlib import Path

import pytest
import typer.main

from cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
EVERYWHERE = {"--pair", "--help"}
# Their other flags are the agent's own.
PASSING_THROUGH = ("abg claude", "abg codex", "abg resume")


def walk(command, name):
    for word, child in getattr(command, "commands", {}).items():
        yield f"{name} {word}", child
        yield from walk(child, f"{name} {word}")


COMMANDS = dict(walk(typer.main.get_command(app.build()), "abg"))


@functools.cache
def flags_of(name):
    options = [parameter for parameter in COMMANDS[name].params if not getattr(parameter, "hidden", False)]
    return {flag for option in options for flag in option.opts if flag.startswith("--")}


def command_in(line):
    names = (" ".join(line.split()[:count]) for count in (3, 2))
    return next((name for name in names if name in COMMANDS), None)


def test_the_reference_lists_every_command_with_exactly_its_flags():
    rows = re.findall(r"^\| `(abg [^`]*)` \|", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    listed = {command_in(row): set(re.findall(FLAG, row)) for row in rows}
    runnable = [name for name, command in COMMANDS.items() if flags_of(name) or not hasattr(command, "commands")]
    assert listed == {name: flags_of(name) for name in runnable}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_that_a_page_shows_exists(page):
    def exists(line):
        name = command_in(line)
        return name in PASSING_THROUGH or (name and set(re.findall(FLAG, line)) <= flags_of(name) | EVERYWHERE)

    lines = re.findall(r"(?:^\$? ?|`)(abg [a-z][^`\n|#'\",]*)", page.read_text(), re.MULTILINE)
    assert {line for line in lines if not exists(line)} <= {"abg dev"}  # Named as a command that is gone.


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_shown_and_has_an_example(name):
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        assert app.run([*name.split()[1:], "--help"]) == 0
    assert "Example" in shown.getvalue() or hasattr(COMMANDS[name], "commands")
