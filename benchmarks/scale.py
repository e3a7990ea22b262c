"""How costs grow with a farm's records, its environments and its recordings.

python benchmarks/scale.py [records] [environments] [recordings]
"""

from __future__ import annotations

import json
import random
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen

import toolfarm
from toolfarm.replay.reading import write_traces
from toolfarm.replay.trace import Call, Trace, text_result

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import shop
from learning import exams
from learning.random_services import random_service

TOOLFARM = [sys.executable, "-m", "toolfarm"]


def micros(work: Callable[[], object], repeats: int = 2000) -> float:
    """The median CPU time of five rounds, for one repeat."""
    rounds = []
    for _ in range(5):
        started = time.process_time()
        for _ in range(repeats):
            work()
        rounds.append((time.process_time() - started) / repeats * 1e6)
    return statistics.median(rounds)


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def records(scratch: Path) -> None:
    columns = {count: _with_records(scratch, count) for count in (100, 100_000)}
    print(f"{'microseconds of CPU':50}", *(f"{count:>10,}" for count in columns))
    for label in columns[100]:
        print(f"{label:50}", *(f"{column[label]:10,.1f}" for column in columns.values()))


def _with_records(scratch: Path, count: int) -> dict[str, float]:
    """The tests' shop, learned from recordings and given `count` more orders, five to a customer."""
    orders = [
        {"id": f"E{n}", "customer_id": f"K{n // 5}", "sku": "SKU-10", "quantity": 1, "status": "pending"}
        for n in range(count)
    ]
    (scratch / "orders.json").write_text(json.dumps([*shop.Shop().orders.values(), *orders]))
    farm = toolfarm.build(shop.record(), scratch / f"records-{count}", state=scratch / "orders.json")
    episode, draw = farm.episode("shop"), random.Random(0)
    started = time.process_time()
    assert len(episode.call("list_orders", {"customer_id": "K1"}).value) == 5
    first = (time.process_time() - started) * 1e6
    assert episode.call("cancel_order", {"order_id": "E1"}).changes

    def order() -> str:
        return f"E{draw.randrange(count)}"

    def customer() -> str:
        return f"K{draw.randrange(count // 5)}"

    def write(tool: str, **arguments: object) -> None:
        farm.episode("shop").call(tool, arguments)

    file, table = farm.environments["shop"].path / "records.sqlite", farm.report()["state"][0]["table"]
    with closing(sqlite3.connect(shutil.copy(file, scratch / "peer.sqlite"))) as peer:
        peer.execute(f"CREATE INDEX by_customer ON {table} (customer_id)")

        def query(column: str, value: str) -> str:
            return json.dumps(peer.execute(f"SELECT * FROM {table} WHERE {column} = ?", [value]).fetchall())

        return {
            "create an episode": micros(lambda: farm.episode("shop").state("shop")),
            "fork one that has written": micros(episode.fork),
            "fork and reset it": micros(lambda: episode.fork().reset()),
            "  peer: copy the database file": micros(lambda: shutil.copy(file, scratch / "copy.sqlite"), 10),
            "read by key": micros(lambda: episode.call("get_order", {"order_id": order()})),
            "  peer: SQLite by primary key, to JSON": micros(lambda: query("id", order())),
            "read by filter": micros(lambda: episode.call("list_orders", {"customer_id": customer()})),
            "  peer: SQLite by index, to JSON": micros(lambda: query("customer_id", customer())),
            "create an episode and update a record": micros(lambda: write("cancel_order", order_id=order())),
            "create an episode and insert a record": micros(
                lambda: write("create_order", customer_id="C100", sku="SKU-10", quantity=77), 20
            ),
            "the first read, which loads and indexes the table": first,
        }


def environments(scratch: Path) -> None:
    print(f"{'environments':>12} {'tools':>6} {'build CPU s':>12} {'ready s':>8} {'CPU s to exit':>14}")
    for count in 1, 800:
        started = time.process_time()
        farm = toolfarm.build([_small_service(n) for n in range(count)], scratch / f"environments-{count}")
        built, spent, started = time.process_time() - started, children_cpu(), time.monotonic()
        with subprocess.Popen(
            [*TOOLFARM, "serve", farm.path, "--port", "0", "--json"], stdout=subprocess.PIPE
        ) as server:
            try:
                assert server.stdout
                url = json.loads(b"".join(iter(server.stdout.readline, b"}\n")) + b"}")["url"]
                urlopen(f"{url}/healthz").close()
                ready = time.monotonic() - started
            finally:
                server.terminate()
        tools = sum(len(each.members) for each in farm.environments.values())
        print(f"{len(farm.environments):12} {tools:6} {built:12.1f} {ready:8.2f} {children_cpu() - spent:14.2f}")


def _small_service(number: int) -> Trace:
    """Two or three tools over one table."""
    rows = [{"id": f"R{number}-{n}", "size": 10 + n} for n in range(3)]
    calls = [("list", {}, rows), *(("get", {"id": row["id"]}, row) for row in rows)]
    if number % 2:
        calls += [("resize", row | {"size": 50 + n}, row | {"size": 50 + n}) for n, row in enumerate(rows)]
    return Trace(
        f"e{number}",
        [
            Call(f"{verb}_s{number}", given, text_result(json.dumps(value)), f"s{number}")
            for verb, given, value in calls
        ],
    )


def recordings(scratch: Path) -> None:
    print(f"{'episodes':>8} {'calls':>7} {'CPU s':>7} {'wall s':>7}")
    for count in 300, 3000:
        traces = exams.record(random_service(2), count, "scale")
        write_traces(traces, scratch / "traces.jsonl")
        spent, started = children_cpu(), time.monotonic()
        command = [*TOOLFARM, "build", scratch / "traces.jsonl", "--out", scratch / "recordings"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        calls = sum(len(trace.calls) for trace in traces)
        print(f"{count:8} {calls:7} {children_cpu() - spent:7.1f} {time.monotonic() - started:7.1f}")


PARTS = {"records": records, "environments": environments, "recordings": recordings}

if __name__ == "__main__":
    if not {*sys.argv[1:]} <= PARTS.keys():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(folder))
            print()
