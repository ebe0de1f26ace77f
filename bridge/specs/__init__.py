"""From a spec file to a task's title and criteria."""
