"""The `shop` and `catalog` services of shop.py as a stdio MCP server that starts at once and keeps its data in memory.

A call to `hang` is never answered, `crash` ends it, and `throw` gets a protocol error. Tools come in two pages.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import shop

TOOLS = [
    tool | {"annotations": {"readOnlyHint": tool["name"].startswith(("get", "list", "find"))}}
    for tool in shop.TOOLS["shop"] + shop.TOOLS["catalog"]
]


def answer(service, method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "Corner Shop", "version": "1"}, "instructions": "Be kind."}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS[3:]} if params.get("cursor") else {"tools": TOOLS[:3], "nextCursor": "2"}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    if params["name"] == "crash":
        sys.exit("out of cheese")
    if params["name"] == "throw":
        return {"error": {"code": -32603, "message": "not today"}}
    return None if params["name"] == "hang" else {"result": service.call(params["name"], params["arguments"])}


if __name__ == "__main__":
    service = shop.Shop()
    for message in map(json.loads, sys.stdin):
        if "id" in message and (reply := answer(service, message["method"], message.get("params") or {})):
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
