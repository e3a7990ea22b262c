"""A real server, killed at seeded moments while several clients write and fork. TOOLFARM_KILLS sets how often."""

import contextlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import shop
from serving.ruled import environment
from serving.wire import serve_process, value

from toolfarm.client import FarmClient
from toolfarm.environments.farm.packing import write_farm
from toolfarm.errors import ServerError

KILLS, CLIENTS = int(os.environ.get("TOOLFARM_KILLS", 3)), 6
TWO_TABLES = """
def create_order(args):
    put(db.orders, {"id": args.sku})
    customer = db.customers[args.customer_id]
    put(db.customers, {**customer, "bought": customer.bought + [args.sku]})
    return answer(args.sku)
"""


class Writer:
    """One client, with episodes of its own and what it was told of each."""

    def __init__(self, client, seed):
        self.client, self.draw = client, random.Random(seed)
        self.answered = {client.episode(): []}
        self.unanswered = None

    def write_until_killed(self, progress):
        with contextlib.suppress(ServerError):
            while True:
                episode, sku = self.draw.choice(list(self.answered)[-3:]), f"K{self.draw.getrandbits(48)}"
                if self.draw.random() < 0.1:
                    self.answered[episode.fork()] = list(self.answered[episode])
                    continue
                self.unanswered = episode, sku
                result = episode.call("create_order", {"customer_id": "C100", "sku": sku, "quantity": 1})
                self.answered[episode].append(value(result))
                self.unanswered = None
                progress.release()

    def check(self):
        for episode, answered in self.answered.items():
            found = whole_writes(episode)
            if self.unanswered and found[len(answered) :] and self.unanswered[0] is episode:
                answered.append(self.unanswered[1])  # It was committed, and the kill came before the answer.
            assert found == answered
        self.unanswered = None


def whole_writes(episode):
    """The writes in the call log, each of which must be in both tables and nothing else with them."""
    logged, diff = [call["arguments"]["sku"] for call in episode.calls()], episode.diff()
    assert [change["key"] for change in diff if change["table"] == "orders"] == logged
    assert [sku for change in diff if change["table"] == "customers" for sku in change["after"]["bought"]] == logged
    return logged


def test_every_answered_write_survives_and_none_is_half_made(tmp_path):
    rows = {"orders": shop.Shop().orders, "customers": {"C100": {"id": "C100", "bought": []}}}
    packed = environment("shop", "operation", TWO_TABLES, rows)
    write_farm(tmp_path / "farm", [packed], graph={}, report={}, traces=[], redaction={})
    draw, port, writers = random.Random(0), 0, []
    flags = tmp_path / "farm", "--state-dir", tmp_path / "state", "--cache-mb", 0.1, "--log-level", "error"
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as pool:
        for left in range(KILLS, -1, -1):
            with serve_process(*flags, "--port", port) as server:
                if not writers:
                    port, client = urlsplit(server.url).port, stack.enter_context(FarmClient(server.url))
                    writers = [Writer(client, seed) for seed in range(CLIENTS)]
                for writer in writers:
                    writer.check()
                if not left:
                    known = {episode.id for writer in writers for episode in writer.answered}
                    for entry in client._control("GET", "/episodes?limit=1000"):
                        if entry["id"] not in known:  # a fork that was committed and never answered
                            whole_writes(client.attach(entry["id"]))
                    break
                progress = threading.Semaphore(0)
                writing = [pool.submit(writer.write_until_killed, progress) for writer in writers]
                assert all(progress.acquire(timeout=60) for _ in range(draw.randrange(20, 150)))
                time.sleep(draw.random() / 100)
            for future in writing:
                future.result()
