"""One folder for each kind of agent, the MCP server that they call, and the sources of quota readings."""
