"""The HTTP side: access checks, MCP, the control API and relaying between workers."""
