"""The files that a task changes: snapshots, worktrees, git, and running checks."""
