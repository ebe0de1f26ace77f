"""Answers that are read from the log, so they need no daemon."""
