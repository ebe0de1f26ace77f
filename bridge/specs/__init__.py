"""From the files that people write to tasks: `spec` reads one, and `backlog` reads several and puts them in order."""
