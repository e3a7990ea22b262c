"""Server CPU and latency for a `tools/call`: recorded episodes on toolfarm, and a trivial tool on each peer."""

import contextlib
import itertools
from statistics import median

from load import LEGACY, MODERN, drive, new_episodes, tool_call
from processes import farm_server, peer_server

ROUNDS = 5
LOAD = 64


def recorded(farm, traces):
    """Each trace's calls, under the names that the farm serves."""
    episode = farm.episode()
    known = {(route.service, route.tool): name for name, route in episode.routes.items()}
    return [[(known[c.service, c.tool], c.arguments) for c in t.calls if (c.service, c.tool) in known] for t in traces]


def replay(server, scripts, episodes, version=MODERN, connections=LOAD):
    """Play one script in each episode."""
    requests = (
        [tool_call(episode["mcp_url"], *call, version) for call in script]
        for episode, script in zip(episodes, itertools.cycle(scripts))
    )
    return drive(server, list(requests), connections)


def on_farm(server, scripts, calls, version, connections):
    episodes = new_episodes(server, max(len(scripts), calls * len(scripts) // sum(map(len, scripts))))
    return replay(server, scripts, episodes, version, connections)


def on_peer(server, _, calls, version, connections):
    outcome = drive(server, [[tool_call("/mcp", "echo_0", {"text": "hello"}, version)]] * calls, connections)
    assert all(reply["result"]["content"][0]["text"] == "hello" for reply in outcome.replies)
    return outcome


def measure(setup):
    scripts = recorded(setup.farm, setup.traces)
    with contextlib.ExitStack() as stack:
        hosts = {
            "bare ASGI handler": (stack.enter_context(peer_server("bare")), on_peer, 8000),
            "toolfarm": (stack.enter_context(farm_server(setup.farm.path)), on_farm, 8000),
            "SDK `MCPServer`": (stack.enter_context(peer_server("sdk")), on_peer, 1000),
        }
        if setup.fastmcp:
            hosts["fastmcp"] = stack.enter_context(peer_server("fastmcp", setup.fastmcp)), on_peer, 1000
        for server, play, _ in hosts.values():
            play(server, scripts, 200, MODERN, 1), play(server, scripts, 200, LEGACY, 1)
        yield "protocol", "server", "us, 1 connection", "x bare", f"us, {LOAD}", "x bare", "calls/s", "p50 ms", "p99 ms"
        for version in (MODERN, LEGACY):
            rounds = {(name, connections): [] for name in hosts for connections in (1, LOAD)}
            # The servers take turns, so that a change in the machine's pace weighs on all of them.
            for _, (name, connections) in itertools.product(range(ROUNDS), rounds):
                server, play, calls = hosts[name]
                outcome = play(server, scripts, calls, version, connections)
                rate = len(outcome.replies) / outcome.seconds
                rounds[name, connections].append((outcome.cpu_us, rate, *map(outcome.percentile_ms, (0.5, 0.99))))
            figures = {key: [median(column) for column in zip(*found)] for key, found in rounds.items()}
            for name in hosts:
                cells = []
                for connections in (1, LOAD):
                    cpu = figures[name, connections][0]
                    cells += f"{cpu:,.0f}", f"{cpu / figures['bare ASGI handler', connections][0]:.1f}"
                _, rate, p50, p99 = figures[name, LOAD]
                yield version, name, *cells, f"{rate:,.0f}", f"{p50:.1f}", f"{p99:.1f}"
