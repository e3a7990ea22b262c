"""Resident memory: with 100,000 played episodes, after a restart with them, and over a soak in which none is closed."""

import time

from calls import recorded, replay
from load import drive, new_episodes, request, tool_call
from processes import farm_server, peer_server

EPISODES, AT_ONCE = 100_000, 1000
SOAK_SECONDS, IDLE_SECONDS = 60, 4


def many_episodes(farm, scripts, state):
    flags = "--idle-timeout", 86_400
    with farm_server(farm, *flags, state=state) as server:
        calls, peak, first = 0, 0, None
        for played in range(AT_ONCE, EPISODES + 1, AT_ONCE):
            episodes = new_episodes(server, AT_ONCE)
            calls += len(replay(server, scripts, episodes).replies)
            first, peak = first or episodes[0], max(peak, server.megabytes())
            if played in (EPISODES // 10, EPISODES):
                yield "toolfarm", f"{played:,} played episodes ({calls:,} calls), peak", f"{peak:.0f}"
        diff = request("GET", f"/episodes/{first['id']}/diff")
        before = drive(server, [[diff]]).replies
    disk = sum(file.stat().st_size for file in state.iterdir()) / 1e6
    with farm_server(farm, *flags, state=state) as server:
        drive(server, [[tool_call(first["mcp_url"], *scripts[0][0])]])
        took = f"{time.perf_counter() - server.launched:.2f} s ({server.cpu():.2f} s of CPU)"
        assert drive(server, [[diff]]).replies == before
        holding = f"the same after SIGKILL and a restart: first answer in {took}, {disk:,.0f} MB on disk"
        yield "toolfarm", holding, f"{server.megabytes():.0f}"


def shortened(farm, script):
    """Its first call and its first write."""
    episode = farm.episode()
    return script[:1] + [call for call in script if episode.call(*call).changes][:1]


def measure(setup):
    scripts = recorded(setup.farm, setup.traces)
    if setup.short:
        scripts = [shortened(setup.farm, script) for script in scripts]
    yield "server", "holding", "MB"
    with peer_server("sdk") as server:
        yield "SDK `MCPServer`", "one trivial tool", f"{server.megabytes():.0f}"
    yield from many_episodes(setup.farm.path, scripts, setup.scratch / "state")
    with farm_server(setup.farm.path, "--idle-timeout", IDLE_SECONDS) as server:
        began, played = time.monotonic(), 0
        for mark in (SOAK_SECONDS // 3, 2 * SOAK_SECONDS // 3, SOAK_SECONDS):
            peak = 0
            while time.monotonic() < began + mark:
                replay(server, scripts, new_episodes(server, 100))
                played, peak = played + 100, max(peak, server.megabytes())
            yield "toolfarm", f"soak, peak up to {mark} s ({played:,} episodes played)", f"{peak:.0f}"
