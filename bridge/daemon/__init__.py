"""The daemon: the only writer of a pair's log."""
