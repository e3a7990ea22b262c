import gc
import itertools
import multiprocessing
import os
import shutil

import pytest
from scaling import pieces
from serving.ruled import write_ruled_shop

from toolfarm import parallel
from toolfarm.distributed.cluster import pack, unpack
from toolfarm.distributed.interface import WorkerError
from toolfarm.distributed.pools import spread
from toolfarm.errors import FarmError
from toolfarm.evaluation.agents import ModelAgent
from toolfarm.llm.client import chat_model


@pytest.mark.parametrize("jobs", [1, 2])
def test_results_come_in_order_from_other_processes_only_when_asked(jobs):
    with parallel(jobs):
        values, pids = zip(*spread(pieces.scaled, 3, range(50)))
    assert values == tuple(range(0, 150, 3))
    assert (os.getpid() in pids) == (jobs == 1)
    assert {pid for _, pid in spread(pieces.scaled, 3, range(5))} == {os.getpid()}


def test_the_environment_can_set_the_number_of_jobs(monkeypatch):
    monkeypatch.setenv("TOOLFARM_JOBS", "1")
    with parallel():
        assert {pid for _, pid in spread(pieces.scaled, 3, [1, 2])} == {os.getpid()}
    monkeypatch.setenv("TOOLFARM_JOBS", "2")
    with parallel():
        assert os.getpid() not in {pid for _, pid in spread(pieces.scaled, 3, [1, 2])}
    monkeypatch.setenv("TOOLFARM_JOBS", "many")
    with pytest.raises(WorkerError, match="TOOLFARM_JOBS"), parallel():
        pass


def test_endless_work_ends_with_its_reader():
    before, numbers = set(multiprocessing.active_children()), itertools.count()
    with parallel(2):
        assert next(value for value, _ in spread(pieces.scaled, 2, numbers) if value > 10) == 12
    assert next(numbers) < 20
    assert set(multiprocessing.active_children()) <= before


def test_an_error_in_a_worker_is_raised_as_it_is():
    with parallel(2), pytest.raises(FarmError, match="Number 3") as raised:
        list(spread(pieces.failing, 3, range(9)))
    assert raised.value.hint == "Try another."


def test_a_worker_that_is_killed_names_the_flag_to_lower():
    with parallel(2), pytest.raises(WorkerError, match="--jobs"):
        list(spread(pieces.dying, None, range(3)))


def test_a_worker_starts_no_workers_of_its_own():
    with parallel(2):
        assert all(spread(pieces.nested, 1, range(2)))


@pytest.mark.peers
def test_a_parcel_carries_a_farm_and_a_model_and_its_copy_of_the_farm_is_cleaned_up(tmp_path):
    farm = write_ruled_shop(tmp_path / "farm")
    wanted = pieces.order(farm, 1)
    parcel = pack((farm, ModelAgent(chat_model("openai/small", base_url="http://127.0.0.1:1/v1"))))
    shutil.rmtree(farm.path)
    copy, agent = unpack(parcel)
    assert (pieces.order(copy, 1), agent.name) == (wanted, "openai/small")
    folder = copy.path
    del copy
    unpack.cache_clear()
    gc.collect()
    assert not folder.exists()


@pytest.mark.peers
def test_a_node_with_another_version_refuses_the_work(monkeypatch):
    parcel = pack("work")
    monkeypatch.setattr("toolfarm.distributed.cluster.version", lambda _: "99")
    with pytest.raises(WorkerError, match="has toolfarm 99"):
        unpack(parcel)
