"""The adapter for Claude Code: pushes, hooks and transcripts."""
