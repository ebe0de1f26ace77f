"""What tasks need from the outside: specs, the work tree, checks, and the agents' instruction files."""
