"""Turn recordings of tool calls into live MCP environments."""
