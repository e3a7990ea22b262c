"""Tests on a real Ray cluster. test_ray.py runs them, in a network namespace of their own."""

import contextlib
import fcntl
import json
import socket
import struct
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
import ray
from learning.exams import record
from learning.searched_services import Club
from ray.cluster_utils import Cluster
from scaling import pieces
from serving.ruled import write_ruled_shop
from serving.wire import ORDER, serve_process, status

import toolfarm
import toolfarm.distributed.cluster
from toolfarm.distributed.pools import spread
from toolfarm.environments.tasks.task import Task
from toolfarm.errors import FarmError, ServerError
from toolfarm.evaluation.agents import ReferenceAgent
from toolfarm.evaluation.runner import evaluate
from toolfarm.synth.tasks.synthesis import synthesize

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@pytest.fixture(scope="module")
def cluster():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run test_ray.py, which isolates these tests"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 3}
    head = {"include_dashboard": False, "node_ip_address": "127.0.0.1", "_system_config": quick}
    started = Cluster(initialize_head=True, connect=True, head_node_args=head, enable_token_auth=False)
    yield started
    ray.shutdown()
    started.shutdown()


@pytest.fixture
def lose_node(cluster):
    """Makes sure of a second node, and gives a function that kills it."""
    node = next(iter(cluster.worker_nodes), None) or cluster.add_node(node_ip_address="127.0.0.2")

    def lose():
        if node in cluster.worker_nodes:
            cluster.remove_node(node, allow_graceful=False)

    return lose


@pytest.fixture
def midway(cluster, lose_node, monkeypatch):
    """Loses the second node as soon as the cluster has given a result."""
    original = toolfarm.distributed.cluster.Cluster.map

    def mapped(*arguments, **options):
        with contextlib.closing(original(*arguments, **options)) as results:
            for result in results:
                lose_node()
                yield result

    monkeypatch.setattr(toolfarm.distributed.cluster.Cluster, "map", mapped)
    yield
    assert not cluster.worker_nodes, "the work never reached the cluster"


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    return write_ruled_shop(tmp_path_factory.mktemp("farm"))


def test_work_under_way_on_a_lost_node_is_done_again_from_a_copy_of_the_farm(cluster, lose_node, farm, tmp_path):
    sign = tmp_path / "begun"
    killer = threading.Thread(target=lambda: (pieces.wait_for(sign), lose_node()))
    killer.start()
    with toolfarm.parallel(ray=cluster.address):
        results, paths = zip(*spread(pieces.order_unless_doomed, (farm, cluster.head_node.node_id, sign), range(24)))
    killer.join()
    assert list(results) == [pieces.order(farm, number) for number in range(24)]
    assert farm.path not in paths


def test_an_error_on_a_node_is_raised_as_it_is(cluster):
    with toolfarm.parallel(ray=cluster.address), pytest.raises(FarmError, match=r"^Number 3 is bad\. Try another\.$"):
        list(spread(pieces.failing, 3, range(9)))


def test_a_build_equals_a_local_one(cluster, midway, tmp_path, monkeypatch):
    # Only the search is spread, so this is a service that needs it.
    traces = record(Club, Club.episodes, "learn")
    local = toolfarm.build(traces, tmp_path / "local", forecast=False)
    monkeypatch.setattr("toolfarm.synth.learn.workers._WORTHWHILE", 0)
    with toolfarm.parallel(ray=cluster.address):
        built = toolfarm.build(traces, tmp_path / "farm", forecast=False)
    assert (built.fingerprint, built.graph()) == (local.fingerprint, local.graph())


def test_a_suite_equals_a_local_one(cluster, midway, shop_farm):
    with toolfarm.parallel(ray=cluster.address):
        made = synthesize(shop_farm, 60, seed=3)
    assert len(made.tasks) == 60
    assert made == synthesize(shop_farm, 60, seed=3)


def test_an_evaluation_equals_a_local_one(cluster, midway, farm, tmp_path):
    tasks = [
        Task(
            id=order,
            instruction=f"Cancel {order}.",
            environments=["shop"],
            assertions=[{"kind": "updated", "table": "orders", "key": order, "fields": {"status": "cancelled"}}],
            reference=[{"tool": "cancel_order", "arguments": {"order_id": order}}],
        )
        for order in ("O500", "O501", "O502", "O503")
    ]

    def outcomes(name, **options):
        run = evaluate(farm, tasks, ReferenceAgent(tasks), tmp_path / name, trials=8, faults=0.3, **options)
        return {key: (it.model_dump(exclude={"seconds"}), run.transcript(it)) for key, it in run.trials.items()}

    here = outcomes("here")
    assert outcomes("there", ray=cluster.address) == here
    assert [trial["passed"] for trial, _ in here.values()].count(True) == 24, "O502 is shipped"


def test_placed_workers_carry_their_own_calls_and_a_lost_one_is_placed_again(cluster, lose_node, farm, tmp_path):
    flags = "--ray", cluster.address, "--workers", 3, "--state-dir", tmp_path, "--token", "t"
    with (
        serve_process(farm.path, *flags, stderr=subprocess.PIPE) as server,
        toolfarm.FarmClient(server.url, token="t") as client,
    ):
        logged = (json.loads(line) for line in server.stderr if line.startswith("{"))
        episodes = [client.episode() for _ in range(3)]
        assert len({urlsplit(episode.mcp_url).netloc for episode in episodes}) == 3
        for episode in episodes:
            episode.call("cancel_order", ORDER)
        (far,) = [episode for episode in episodes if urlsplit(episode.mcp_url).hostname == "127.0.0.2"]
        before = far.diff()

        lose_node()
        next(line for line in logged if line["event"] == "worker died")
        with pytest.raises(ServerError, match="does not answer"):
            far.diff()
        assert [status(client.episode()) for _ in range(3)] == ["pending"] * 3

        cluster.add_node(node_ip_address="127.0.0.3")
        next(line for line in logged if line["event"] == "worker placed")
        episodes[episodes.index(far)] = moved = client.attach(far.id)
        assert (urlsplit(moved.mcp_url).hostname, moved.diff()) == ("127.0.0.3", before)
        assert [status(episode) for episode in episodes] == ["cancelled"] * 3
        server.terminate()
        assert server.wait(60) == 0
