import json

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError
from serving.wire import LEGACY, MODERN, ORDER, TOOLFARM, status

eras = pytest.mark.parametrize(("mode", "version"), [("auto", MODERN), ("legacy", LEGACY)])


async def cancel_and_read_back(mcp):
    assert "cancel_order" in {tool.name for tool in (await mcp.list_tools()).tools}
    assert mcp.instructions == "Look an order up before you cancel it."
    cancelled = await mcp.call_tool("cancel_order", ORDER)
    assert cancelled.meta["toolfarm/source"] in ("replay", "state")
    assert json.loads((await mcp.call_tool("get_order", ORDER)).content[0].text)["status"] == "cancelled"
    assert (await mcp.call_tool("cancel_order", ORDER)).is_error
    with pytest.raises(MCPError, match="Did you mean get_order") as refused:
        await mcp.call_tool("get_ordr", ORDER)
    assert refused.value.code == -32602


@eras
async def test_the_sdk_client_writes_and_reads_back_over_http(client, mode, version):
    async with Client(client.episode().mcp_url, mode=mode) as mcp:
        assert mcp.protocol_version == version
        await cancel_and_read_back(mcp)


@pytest.mark.parametrize(("mode", "version", "by_task"), [("auto", MODERN, False), ("legacy", LEGACY, True)])
async def test_the_sdk_client_writes_and_reads_back_over_stdio(farm, suite, mode, version, by_task):
    choice = ["--suite", str(suite), "--task", "cancel"] if by_task else ["--environment", "shop"]
    command = StdioServerParameters(command=TOOLFARM[0], args=[*TOOLFARM[1:], "stdio", str(farm.path), *choice])
    async with Client(command, mode=mode) as mcp:
        assert mcp.protocol_version == version
        assert "shout" not in {tool.name for tool in (await mcp.list_tools()).tools}
        await cancel_and_read_back(mcp)


async def test_state_belongs_to_the_url_and_outlives_connections(client):
    episode = client.episode()
    async with Client(episode.mcp_url, mode="legacy") as mcp:
        await mcp.call_tool("cancel_order", ORDER)
    async with Client(episode.mcp_url) as mcp:
        assert "cancelled" in (await mcp.call_tool("get_order", ORDER)).content[0].text
    assert status(client.episode()) == "pending"


@eras
async def test_each_url_has_its_own_tools_and_instructions(server, farm, mode, version):
    async with Client(f"{server.url}/mcp/text", mode=mode) as mcp:
        assert [tool.name for tool in (await mcp.list_tools()).tools] == ["shout", "list_products"]
        assert mcp.instructions is None
        assert mcp.server_capabilities.resources is None


def test_a_miss_is_an_error_result_and_changes_nothing(client):
    episode = client.episode()
    result = episode.call("list_products")
    assert (result["isError"], result["_meta"]["toolfarm/source"]) == (True, "miss")
    assert "structuredContent" not in result
    assert episode.diff() == []
