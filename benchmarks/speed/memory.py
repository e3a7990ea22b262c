"""Resident memory: with 10,000 live episodes, and over a soak in which nobody closes any."""

import time

from calls import recorded, replay
from load import new_episodes
from processes import farm_server, peer_server

EPISODES = 10_000
SOAK_SECONDS, IDLE_SECONDS = 60, 4


def measure(setup):
    scripts = recorded(setup.farm, setup.traces)
    yield "server", "holding", "MB"
    with peer_server("sdk") as server:
        yield "SDK `MCPServer`", "one trivial tool", f"{server.megabytes():.0f}"
    with farm_server(setup.farm.path) as server:
        episodes = new_episodes(server, EPISODES)
        yield "toolfarm", f"{EPISODES:,} new episodes", f"{server.megabytes():.0f}"
        calls = sum(len(replay(server, scripts, episodes[n : n + 1000]).replies) for n in range(0, EPISODES, 1000))
        yield "toolfarm", f"the same after a recorded episode in each ({calls:,} calls)", f"{server.megabytes():.0f}"
    with farm_server(setup.farm.path, "--idle-timeout", IDLE_SECONDS) as server:
        began, played = time.monotonic(), 0
        for mark in (SOAK_SECONDS // 3, 2 * SOAK_SECONDS // 3, SOAK_SECONDS):
            peak = 0
            while time.monotonic() < began + mark:
                replay(server, scripts, new_episodes(server, 100))
                played, peak = played + 100, max(peak, server.megabytes())
            yield "toolfarm", f"soak, peak up to {mark} s ({played:,} episodes played)", f"{peak:.0f}"
