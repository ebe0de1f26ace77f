"""Reads what the person typed: shared options, the pair that is meant, a text, and a task's spec and checks."""
