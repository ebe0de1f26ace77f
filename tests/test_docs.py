"""The manual against the commands' own help, its own headings and the files that it names."""

import contextlib
import functools
import importlib.util
import io
import re
from pathlib import Path

import pytest

from cli import app
from tests import commands_page
from tests.releases.surface import root_command, shown_options, walk

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
EVERYWHERE = {"--pair", "--help", "--on", "--send-included"}
# Their other flags are the agent's own.
PASSING_THROUGH = ("abg claude", "abg codex", "abg resume")


COMMANDS = dict(walk(root_command(), "abg"))


@functools.cache
def flags_of(name):
    return {flag for option in shown_options(COMMANDS[name]) for flag in option.opts if flag.startswith("--")}


def command_in(line):
    names = (" ".join(line.split()[:count]) for count in (3, 2))
    return next((name for name in names if name in COMMANDS), None)


def test_the_reference_of_commands_is_what_the_program_says():
    assert commands_page.PAGE.read_text() == commands_page.render(), "Run `make commands`."


def test_the_reference_of_commands_names_every_flag_in_lines_that_can_be_read():
    page = commands_page.PAGE.read_text()
    assert {flag for name in COMMANDS for flag in flags_of(name)} <= set(re.findall(FLAG, page))
    assert [line for line in page.splitlines() if len(line) > 220] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    def exists(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)) if not exists(link)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_test_and_benchmark_that_a_page_names_exists(page):
    paths = re.findall(r"(?<![\w/.-])(?:tests|benchmarks)/[\w/.*-]*\w", prose(page))
    modules = re.findall(r"-m ((?:tests|benchmarks)[\w.]*\w)", page.read_text())
    assert [path for path in paths if not any(ROOT.glob(path))] == []
    assert [module for module in modules if not importlib.util.find_spec(module)] == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_flag_that_a_page_shows_exists(page):
    def exists(line):
        name, rest = command_in(line), line.split()[2:3]
        if hasattr(COMMANDS.get(name), "commands") and rest and rest[0].islower() and rest[0].isalpha():
            return False  # A group of commands, and a word that is none of them.
        return name in PASSING_THROUGH or (name and set(re.findall(FLAG, line)) <= flags_of(name) | EVERYWHERE)

    lines = re.findall(r"(?:^\$? ?|`)(abg [a-z][^`\n|#'\",]*)", page.read_text(), re.MULTILINE)
    assert {line for line in lines if not exists(line)} <= {"abg dev"}  # Named as a command that is gone.


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_shown_and_has_an_example(name):
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        assert app.run([*name.split()[1:], "--help"]) == 0
    assert "Example" in shown.getvalue() or hasattr(COMMANDS[name], "commands")
