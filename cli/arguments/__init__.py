"""Reads what the person typed: shared options, the pair that is meant, and a task's spec and checks."""
