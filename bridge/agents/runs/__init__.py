"""`abg run`: a task driven to its end with no terminal open."""
