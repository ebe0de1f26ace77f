"""`--on DESTINATION`. The command line runs on the server as it was typed, so no command has code for it.

`home` sends it, after `request` has found what in it means something only here. `visit` runs it there, and
`runs/story` tells what the person has missed. `bridge/fleet/ssh` is the way between them.
"""

# These work on the person's own files, or in their own terminals and browser.
ONLY_HERE = ("claude", "codex", "up", "resume", "review", "init", "demo", "mcp", "web", "worker")
