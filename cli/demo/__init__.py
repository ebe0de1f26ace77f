"""`abg demo`: the real daemon, log and MCP server, between two scripted stand-in agents."""
