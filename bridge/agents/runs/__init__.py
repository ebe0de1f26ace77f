"""`abg run`: a task driven to its end with no terminal open. The daemon decides; a run lends it a Claude."""
