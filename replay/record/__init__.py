"""The recording proxy: it stands between an MCP client and a real server, and changes nothing that passes."""
