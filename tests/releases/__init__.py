"""What each release promised, recorded with that release's own code. Every later one must keep to it.

A directory for each release holds:

    NAME.log.jsonl       a frozen log, one row of its `events` table a line
    NAME.pins.jsonl      what the release answered at many points of that log
    command-lines.jsonl  a use of every command, flag and choice
    settings.jsonl       a use of every config key and variable, with its effect
    tools.jsonl          the schemas of the MCP tools
    tour.jsonl           the exit statuses and JSON keys of a tour of the commands
    corrections.json     the pins that were wrong results, each with the reason

Only `corrections.json` ever changes. `python -m tests.releases.record DIRECTORY` records the pins of a new release.
"""
