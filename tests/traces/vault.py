"""A small real MCP server to record: run as a script, it speaks stdio."""

import asyncio

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PASSWORD = "tr0ub4dor-and-3"
ACCESS_TOKEN = "at-81f3c2d9e07b46a5"


def make_server():
    server = MCPServer("Note Vault", instructions="Log in first.", log_level="CRITICAL")
    notes, released = {}, asyncio.Event()

    @server.tool()
    def login(user: str, password: str) -> dict[str, str]:
        """Log in."""
        if password != PASSWORD:
            raise ToolError("wrong password")
        return {"user": user, "access_token": ACCESS_TOKEN}

    @server.tool()
    def add_note(text: str) -> dict[str, str]:
        """Keep a note."""
        note = {"id": f"N{len(notes) + 1}", "text": text}
        return notes.setdefault(note["id"], note)

    @server.tool()
    def whoami(ctx: Context) -> str:
        """Repeat the request's API key."""
        return "You are " + ctx.request_context.request.headers["x-vault-key"]

    @server.tool()
    async def wait(ctx: Context) -> str:
        """Report progress, and answer once released."""
        await ctx.report_progress(1, 2)
        await released.wait()
        return "waited"

    @server.tool()
    async def release() -> str:
        """End the wait."""
        released.set()
        return "released"

    return server


if __name__ == "__main__":
    make_server().run()
