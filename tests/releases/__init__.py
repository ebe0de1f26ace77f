"""What each release promised, recorded with that release's own code. Only what its manual shows is pinned.

Each release has a directory, named for its log format. What it stored must open in every later release:

    NAME.log.jsonl       a frozen log, one row of its `events` table a line; most are the simulator's
    NAME.pins.jsonl      what the release answered at many points of that log
    night.tar.xz         a backlog that it left half done, with its worktrees and snapshots
    corrections.json     the pins that no longer hold, each with the reason

The latest also has its surface, which takes in that of the others:

    command-lines.jsonl  a use of every command, flag and choice
    settings.jsonl       a use of every config key and variable, with its effect
    tools.jsonl          the schemas of the MCP tools
    tour.jsonl           the exit statuses and JSON keys of a tour of the commands

Only `corrections.json` ever changes: for a wrong result, or for a break that CHANGELOG.md tells of. To pin a new
release, bring `manual.py` up to date, add its logs, and run `python -m tests.releases.record DIRECTORY` with its code.
"""
