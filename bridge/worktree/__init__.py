"""The files that a task changes: git, snapshots, and running checks."""
