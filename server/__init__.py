"""MCP endpoints, the control API, the recording proxy and the console."""
