"""Server CPU for the life of an episode and for reads, by the size of the base, beside a database file for each."""

import contextlib
import random
import shutil
import sqlite3
import time

import farms
from load import drive, new_episodes, request, tool_call
from processes import farm_server

SIZES = 100, 100_000
COUNT = 2000


def on_farm(folder, records, state):
    draw = random.Random(0)
    with farm_server(folder, state=state) as server:

        def cost(requests):
            return drive(server, [list(requests)]).cpu_us

        def calls(tool, prefix, among):
            for episode in episodes:
                yield tool_call(episode["mcp_url"], tool, {"id": f"{prefix}{draw.randrange(among)}"})

        episodes = new_episodes(server, COUNT)
        first = drive(server, [[tool_call(episodes[0]["mcp_url"], "orders_of_0", {"id": "C1"})]]).cpu_us
        create = cost([request("POST", "/episodes", {})] * COUNT)
        # Every episode has changes of its own before it is read, forked or reset.
        write = cost(call for _ in range(5) for call in calls("cancel_order_0", "O", records))
        costs = {
            "create": create,
            "write": write,
            "keyed read": cost(calls("get_order_0", "O", records)),
            "filtered read": cost(calls("orders_of_0", "C", records // 5)),
            "fork": cost(request("POST", f"/episodes/{episode['id']}/fork", {}) for episode in episodes),
        }
    with farm_server(folder, state=state) as server:
        cost([tool_call("/mcp", "get_order_0", {"id": "O1"})])
        return costs | {
            "keyed read that loads the episode from SQLite": cost(calls("get_order_0", "O", records)),
            "reset": cost(request("POST", f"/episodes/{episode['id']}/reset", {}) for episode in episodes),
            "the first call, which loads and indexes the table": first,
        }


def file_copy(database, scratch):
    """The usual way to isolate an episode, without any server around it."""
    began = time.process_time()
    for _ in range(20):
        with contextlib.closing(sqlite3.connect(shutil.copyfile(database, scratch / "copy.sqlite"))) as connection:
            connection.execute("SELECT * FROM orders_0 LIMIT 1").fetchall()
    return (time.process_time() - began) / 20 * 1e6


def measure(setup):
    columns = []
    for records in SIZES:
        folder = farms.write(setup.scratch / f"orders-{records}", [farms.orders(0, records)])
        copied = file_copy(next(folder.rglob("*.sqlite")), setup.scratch)
        columns.append(
            on_farm(folder, records, setup.scratch / f"state-{records}")
            | {"peer: copying and opening the SQLite file": copied}
        )
    yield "us of CPU", *(f"{records:,} records" for records in SIZES)
    for name in columns[0]:
        yield name, *(f"{column[name]:,.0f}" for column in columns)
