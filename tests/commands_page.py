"""`make commands` writes docs/commands.md from the commands' own help."""

import re
import textwrap
from pathlib import Path

from cli import app
from tests.releases.surface import root_command, runnable_commands, shown_options

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
OPENING = """# Commands

`make commands` writes this page from the program. `abg COMMAND --help` explains each flag and gives an example.
`abg` is also installed as `agentbridge`. `--version` prints the version, and `--install-completion` sets up your shell.

- `--pair NAME` chooses a [pair](glossary.md). `--on DESTINATION` runs the command on [a server](server.md), and
  `--send-included` sends it the files of `.worktreeinclude`. These may stand before or after the command.
- Data goes to standard output, and all else to standard error.
- An error exits with 1. [Runs](tasks.md#runs) and [reviews](review.md#in-a-script) have further statuses, and
  `abg task drop` exits as a run does.
- TIME is ISO 8601, Unix seconds, or a time ago such as `2h`. SPAN and DURATION are lengths, such as `1h30m`."""
GROUPED = "[more](#flags-for-work)"


def wrapped(text, indent=""):
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def first_sentence(text):
    return re.split(r"(?<=\.) ", " ".join(text.split()))[0]


def value_of(parameter):
    return parameter.metavar or "|".join(getattr(parameter.type, "choices", ())) or parameter.name.upper()


def spelled(option):
    return option.opts[0] if option.is_flag else f"{option.opts[0]} {value_of(option)}"


def grouped(command):
    """The flags that its help puts under a heading. Several commands share these."""
    return {option.opts[0]: option for option in shown_options(command) if option.rich_help_panel}


def command_row(name, command):
    arguments = [(value_of(p), p.required) for p in command.params if not p.opts[0].startswith("-")]
    words = [value if required or value.startswith("[") else f"[{value}]" for value, required in arguments]
    own = [option for option in shown_options(command) if not option.rich_help_panel and option.opts != ["--json"]]
    flags = [spelled(option) if option.required else f"[{spelled(option)}]" for option in own]
    # What is passed on to another program stands last.
    usage = " ".join(sorted([name, *words, *flags], key=lambda word: word.startswith(("[-- ", "[ARGS"))))
    return row(f"`{usage}`" + (f" and {GROUPED}" if grouped(command) else ""), first_sentence(command.help))


def shared_flags(commands):
    all_flags = grouped(commands["abg run"])
    yield "## Flags for work"
    yield "`abg run` takes all of these."
    for name, command in commands.items():
        taken = grouped(command)
        assert taken.keys() <= all_flags.keys(), f"{name} has a grouped flag that this page would leave out"
        lacking = [flag for flag in all_flags if flag not in taken]
        if taken and lacking:
            which = listed(taken) if len(taken) < len(lacking) else f"all but {listed(lacking)}"
            yield wrapped(f"`{name}` takes {which}.")
    for group in dict.fromkeys(option.rich_help_panel for option in all_flags.values()):
        options = [option for option in all_flags.values() if option.rich_help_panel == group]
        yield f"### {group}"
        yield "\n".join(wrapped(f"- `{spelled(option)}`: {option.help}", "  ") for option in options)


def render():
    commands, top = runnable_commands(), root_command().commands
    without_json = [
        name.removeprefix("abg ")
        for name, command in commands.items()
        if not any(option.opts == ["--json"] for option in command.params)
    ]
    parts = [
        OPENING + "\n" + wrapped(f"- Every command takes [`--json`](json.md), except {listed(without_json)}.", "  ")
    ]
    for panel in app.PANELS:
        rows = [command_row(name, c) for name, c in commands.items() if top[name.split()[1]].rich_help_panel == panel]
        parts += [f"## {panel}", "\n".join([row("Command", "Use it to"), "|---|---|", *rows])]
    return "\n\n".join([*parts, *shared_flags(commands)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
