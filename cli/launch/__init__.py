"""Starts the programs that take over the person's terminal."""
