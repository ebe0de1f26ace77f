"""One module per command, named after it. Each has `PANEL`, its group in the help, and either a
function `command` or a typer `app` of subcommands."""

TALK, LOOK, TASKS, ADMIN = (
    "Run and talk",
    "See what happens",
    "Tasks and what waits for you",
    "Look after pairs",
)
