"""From launching the command to the answer to a first tool call, with 2,000 tools."""

import time
from statistics import median

import farms
from load import drive, tool_call
from processes import farm_server, peer_server

ROUNDS = 3


def measure(setup):
    wide = farms.write(setup.scratch / "wide", [farms.orders(number, 20, 2 + number % 2) for number in range(800)])
    echo = tool_call("/mcp", "echo_1999", {"text": "hello"})
    hosts = {
        "toolfarm, 800 environments": (
            lambda: farm_server(wide),
            tool_call("/mcp/orders-799", "get_order_799", {"id": "O1"}),
        ),
        "SDK `MCPServer`": (lambda: peer_server("sdk", tools=2000), echo),
    }
    if setup.fastmcp:
        hosts["fastmcp"] = lambda: peer_server("fastmcp", setup.fastmcp, 2000), echo
    yield "server", "seconds", "CPU seconds"
    for name, (launch, call) in hosts.items():
        rounds = []
        for _ in range(ROUNDS):
            with launch() as server:
                (reply,) = drive(server, [[call]]).replies
                rounds.append((time.perf_counter() - server.launched, server.cpu()))
                assert not reply["result"].get("isError")
        yield name, *(f"{median(column):.2f}" for column in zip(*rounds))
