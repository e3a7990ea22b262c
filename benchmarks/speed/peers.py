"""What toolfarm is measured against: `peers.py NAME TOOLS PORT` serves that many copies of a trivial tool at /mcp.

Each is set up the fastest way that it offers (stateless, with JSON replies), on uvicorn with uvloop and httptools.
"""

import sys

import uvicorn


async def echo(text: str) -> str:
    return text


def bare(_):
    """Not an MCP server: the least that an ASGI application can do with a JSON-RPC request."""
    import orjson

    async def app(scope, receive, send):
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message["body"], message.get("more_body")
        call = orjson.loads(body)
        result = {"content": [{"type": "text", "text": call["params"]["arguments"]["text"]}]}
        reply = orjson.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result})
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    return app


def sdk(tools):
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("peer", log_level="WARNING")
    for number in range(tools):
        server.add_tool(echo, name=f"echo_{number}")
    return server.streamable_http_app(json_response=True, stateless_http=True)


def fastmcp(tools):
    from fastmcp import FastMCP

    server = FastMCP("peer")
    for number in range(tools):
        server.tool(echo, name=f"echo_{number}")
    return server.http_app(json_response=True, stateless_http=True)


if __name__ == "__main__":
    name, tools, port = sys.argv[1:]
    uvicorn.run(
        {"bare": bare, "sdk": sdk, "fastmcp": fastmcp}[name](int(tools)),
        host="127.0.0.1",
        port=int(port),
        loop="uvloop",
        http="httptools",
        ws="none",
        lifespan="off" if name == "bare" else "on",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
