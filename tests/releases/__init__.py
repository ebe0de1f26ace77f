"""What each release promised, recorded with that release's own code. Every later one must keep to it.

A directory for each release holds:

    NAME.log.jsonl    a frozen log, one row of its `events` table a line
    NAME.pins.jsonl   what the release answered at many points of that log
    surface.json      its commands, flags, exit statuses, JSON keys, MCP schemas and settings
    corrections.json  the pins that were wrong results, each with the reason

Only `corrections.json` ever changes. `python -m tests.releases.record DIRECTORY` records the pins of a new release.
"""
