"""The commit loop, and the ways from a log to a state: replay and salvage."""
