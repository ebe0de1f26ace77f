"""`abg mcp`: the stdio server that an agent starts. It is small, and outlives the daemon."""
