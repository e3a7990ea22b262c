"""Listing a live server's tools, whatever it means by an empty cursor."""

import pytest
from mcp import Client
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types import ListToolsResult, Tool

from toolfarm.replay.live import list_tools


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({None: ("a", ""), "": ("b", "2"), "2": ("c", None)}, {"a", "b", "c"}),
        ({None: ("a", ""), "": ("a", "")}, {"a"}),
        ({None: ("a", "")}, {"a"}),
    ],
    ids=["a further page", "the first page again", "an error"],
)
async def test_an_empty_cursor_is_followed_once(pages, names):
    async def listing(_, params):
        asked.append(cursor := params and params.cursor)
        if cursor not in pages:
            raise MCPError(-32602, "Invalid cursor")
        name, following = pages[cursor]
        return ListToolsResult(tools=[Tool(name=name, input_schema={"type": "object"})], next_cursor=following)

    asked = []
    async with Client(Server("s", on_list_tools=listing), cache=None) as client:
        assert {tool.name for tool in await list_tools(client)} == names
    assert asked.count("") == 1
