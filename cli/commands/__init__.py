"""One module per command, named after it. Each has `PANEL`, its group in the help, and either a
function `command` or a typer `app` of subcommands."""

TASKS = "Hand over work, and settle what waits for you"
TALK = "Work with the pair in your terminals"
LOOK = "See what happens"
ADMIN = "Set up and repair"
